// What the page says in place of hits, above them, and in a toast that stays in view.

import { FILTERS, filtersOf, tabOf } from "./address.js";
import { button, byId, element, fill, iconButton, link } from "./dom.js";
import { retry } from "./search.js";
import { navigate, showToast, state, watch } from "./state.js";
import { NOUNS, counted } from "./text.js";

/** The parts of a query that the server can find fault with, beside the filters. */
const EXAMPLES = { upload: "the image", like: "the liked hits", unlike: "the disliked hits", box: "the selected part" };

export function showMessage(title, text, ...buttons) {
  byId("message").hidden = !title;
  fill(byId("message"), element("h1", {}, title), element("p", {}, text), ...buttons);
}

/** Show what goes with a state's results, or with null nothing. */
export function showMessages(now) {
  const { unknown_words: unknown = {}, notices = [] } = now?.results.answer ?? {};
  fill(byId("notices"), Object.entries(unknown).map(unknownWord), notices.map((text) => element("p", {}, text)));
  showMessage(...(!now || now.results.hits.length ? [] : insteadOfHits(now)));
}

export function setUpToast() {
  watch(({ toast, results }) => [toast, results.hits.length > 0 && results.error], (toast, error) => {
    const content = error ? [`No more hits could be loaded. ${error.message}`, button("Try again", retry)]
      : toast && [toast, iconButton("close", "Dismiss", () => showToast(null))];
    fill(byId("toast"), content);
  });
}

function insteadOfHits({ collection, query, parameters, results: { error } }) {
  if (tabOf(query) === "regions" && !collection.regions) {
    return ["No objects are indexed", "Run skyseek index again with --regions to search for vehicles, ships and aircraft."];
  }
  if (!parameters) return welcome(collection, tabOf(query));
  if (query.after > query.before) {
    const swap = button("Swap the dates", () => navigate({ after: query.before, before: query.after }));
    return ["The dates are reversed", `The first date, ${query.after}, is later than the last, ${query.before}.`, swap];
  }
  return error ? failure(error) : nothingFound(query);
}

function welcome(collection, tab) {
  const holds = Object.keys(NOUNS).filter((name) => collection[name]).map((name) => counted(collection[name], NOUNS[name])).join(", ");
  const title = `Search ${collection.name}`;
  if (tab !== "regions") return [title, `${holds}. Type what you want to see, drop in an image, or try an example.`];
  const classes = Object.entries(collection.class_counts).filter(([, count]) => count).map(([label, count]) =>
    element("button", { onclick: () => navigate({ label }) }, label, element("small", {}, count.toLocaleString("en"))));
  return [title, `${holds}. Name an object, with a colour if you like, or list a class.`, classes];
}

function failure({ field, message, status }) {
  const part = state.query[field] && (FILTERS[field]?.title ?? EXAMPLES[field]);
  const remove = () => navigate({ [field]: null, ...(["upload", "like"].includes(field) && { box: null }) });
  const expired = status === 404 && { upload: "The uploaded image has expired", within: "The uploaded area has expired" }[field];
  return [expired || "That did not work", message, part ? button(`Search without ${part}`, remove) : button("Try again", retry)];
}

function nothingFound(query) {
  if (query.path && !query.path.includes("*")) {
    const path = `*${query.path}*`;
    const hint = "The path filter matches the whole name of a file or folder. A * stands for any text.";
    return ["Nothing found", hint, button(`Try ${path}`, () => navigate({ path }))];
  }
  return ["Nothing found", Object.keys(filtersOf(query)).length ? "Try other words, or remove a filter." : "Try other words."];
}

function unknownWord([word, near]) {
  function choose(spelling) {
    const respell = (text) => text?.replace(/[\p{L}\p{N}]+/gu, (one) => (one.toLowerCase() === word ? spelling : one));
    const { q, not, was, now } = state.query;
    navigate({ q: respell(q), not: not.map(respell), was: respell(was), now: respell(now) });
  }
  const suggestions = near.map((spelling) => link(spelling, () => choose(spelling)));
  return element("p", {}, "The model does not know ", element("mark", {}, word), near.length ? ". Did you mean" : ".", suggestions);
}
