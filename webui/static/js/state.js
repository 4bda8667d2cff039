// All of the page's state, as one frozen object. Views draw it with `watch`, and change it with `navigate`.
//
//   collection  the answer of /api/collection
//   query       the address, parsed
//   parameters  the query string that the API is asked, or null on the start screen
//   results     what has been loaded of that search, from that generation of the collection
//   toast       a message that stays in view, or null
//   located     { hit } for the hit that the user last asked to see on the map
//
// `update` swaps the results in the same step as the query, so no view can pair one search with another's hits.

import { format, parse, searchParameters } from "./address.js";

export const PAGE = 48;
const REMEMBERED_SEARCHES = 30;

export let state = Object.freeze({ collection: null, query: parse(location.search), toast: null, located: null });

const watchers = [];
const recent = new Map();
let lastEdit = null;

/** Call `render` with the values that `select` lists: now, and whenever one of them changes. */
export function watch(select, render) {
  let seen;
  function check() {
    const values = select(state);
    if (!seen || values.some((value, place) => value !== seen[place])) render(...(seen = values));
  }
  watchers.push(check);
  check();
}

/** With `keepPlace`, a new search loads as many hits as the last one had, and stays scrolled to the same place. */
export function update(changes, { keepPlace = false } = {}) {
  const next = { ...state, ...changes };
  next.parameters = searchParameters(next.query);
  const key = `${next.collection.generation} ${next.parameters}`;
  if (next.results?.key !== key) {
    const found = recent.get(key) ?? { key, hits: [], more: next.parameters !== null, wanted: PAGE, place: { scroll: 0 } };
    const kept = keepPlace && state.results && { wanted: state.results.wanted, place: state.results.place };
    next.results = { ...found, error: null, ...kept };
    next.toast = changes.toast ?? null;
  }
  recent.delete(key);
  recent.set(key, next.results);
  if (recent.size > REMEMBERED_SEARCHES) recent.delete(recent.keys().next().value);
  state = Object.freeze(next);
  watchers.forEach((check) => check());
}

/**
 * Change parameters of the address. This adds a history entry, unless it is told to `replace` the present one or
 * has the same `edit` as the call before: any object that stands for one spell of typing.
 */
export function navigate(changes, { replace = false, edit = null, keepPlace = false } = {}) {
  const search = format(parse(format({ ...state.query, ...changes })));
  if (search === format(state.query)) return;
  const address = search ? `?${search}` : location.pathname;
  if (replace || (edit && edit === lastEdit)) history.replaceState(history.state, "", address);
  else history.pushState({ from: format(state.query) }, "", address);
  lastEdit = edit;
  update({ query: parse(search) }, { keepPlace });
}

addEventListener("popstate", () => {
  lastEdit = null;
  if (state.collection) update({ query: parse(location.search) });
});

export const showToast = (text) => update({ toast: text });

/** Start from one example alone, keeping the filters. */
export function searchAfresh(changes) {
  const cleared = ["q", "like", "unlike", "not", "upload", "box", "changed", "was", "now", "open", "rank"];
  navigate({ ...Object.fromEntries(cleared.map((name) => [name, null])), ...changes });
}

/** Add an id to `like` or `unlike`, or take it out. */
export function toggleVote(name, id) {
  const { like, unlike, upload, box } = state.query;
  const changes = { like: like.filter((one) => one !== String(id)), unlike: unlike.filter((one) => one !== String(id)) };
  if (!state.query[name].includes(String(id))) changes[name].push(id);
  // Without an upload, the box is a part of the first liked image.
  navigate({ ...changes, box: upload || changes.like[0] === like[0] ? box : null }, { keepPlace: true });
}

/** The rank goes in the address too, so that a link loads the search as far as its hit. */
export function openItem(id) {
  const rank = state.results.hits.findIndex((hit) => String(hit.id) === String(id)) + 1;
  navigate({ open: id, rank: rank || null }, { replace: Boolean(state.query.open) });
}

/** Closing undoes the history entry that opening made, if it made one. */
export function closeItem() {
  if (!state.query.open) return;
  const closed = format({ ...state.query, open: null, rank: null });
  if (history.state?.from !== closed) return navigate({ open: null, rank: null }, { replace: true });
  update({ query: parse(closed) });
  history.back();
}
