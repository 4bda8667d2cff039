// Keeping the state's results and collection up to date with the server.

import { tabOf } from "./address.js";
import * as api from "./api.js";
import { PAGE, state, update, watch } from "./state.js";

const maxHits = (query) => PAGE * (tabOf(query) === "changes" ? 20 : 200); // Within the API's limits.
const POLL_MILLISECONDS = 4000;

const updateResults = (changes) => update({ results: { ...state.results, ...changes } });

/** An open hit needs the one after it, for Next. */
const needed = ({ results, query }) => Math.min(maxHits(query), Math.max(results.wanted, (Number(query.rank) || 0) + 1));

export const isLoading = (now) => now.results.more && !now.results.error && now.results.hits.length < needed(now);
export const loadMore = () => updateResults({ wanted: state.results.hits.length + PAGE });
export const retry = () => state.results.error && updateResults({ error: null });

export function setUpSearch() {
  let aborter;
  watch((now) => [isLoading(now), now.results.key, now.results.hits], (loading) => {
    aborter?.abort();
    if (loading) loadHits((aborter = new AbortController()).signal);
  });
  setInterval(() => document.hidden || checkServer(), POLL_MILLISECONDS);
  addEventListener("visibilitychange", () => document.hidden || checkServer());
}

async function loadHits(signal) {
  const { parameters, results: { hits }, collection } = state;
  const k = Math.ceil((needed(state) - hits.length) / PAGE) * PAGE;
  try {
    const answer = await api.search(parameters, { k, offset: hits.length }, signal);
    // Pages of two generations must not be joined.
    if (answer.generation !== collection.generation) await reloadCollection();
    if (signal.aborted) return;
    const all = [...hits, ...answer.hits];
    updateResults({ hits: all, answer, more: answer.hits.length === k && all.length < maxHits(state.query) });
  } catch (error) {
    if (!signal.aborted) updateResults({ error });
  }
}

/** Read the collection's overview again. If it has a new generation, the search runs again in place. */
export async function reloadCollection(toast = "The collection has changed, and this page has been refreshed.") {
  const collection = await api.overview();
  if (collection.generation !== state.collection.generation) update({ collection, toast }, { keepPlace: true });
}

/** Notice a new commit, and try a search again that failed for want of a server. */
export async function checkServer() {
  try {
    if ((await api.generation()) !== state.collection.generation) await reloadCollection();
    if (state.results.error?.temporary) retry();
  } catch {
    // The server is away. The next request that the user makes will say so.
  }
}
