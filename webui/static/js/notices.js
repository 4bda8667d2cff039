// What the page says in place of results, or beside them.

import { byId, element, link } from "./dom.js";
import * as state from "./state.js";

export function showMessage(title, text, ...more) {
  byId("message").hidden = !title;
  byId("message").replaceChildren(element("h1", {}, title), element("p", {}, text), ...more);
}

export const showProblem = (text) => byId("notices").replaceChildren(element("p", {}, text));

export function showNotices({ unknown_words: unknown = {}, notices = [] } = {}) {
  byId("notices").replaceChildren(...Object.entries(unknown).map(unknownWord), ...notices.map((text) => element("p", {}, text)));
}

function unknownWord([word, near]) {
  const respelt = (spelling) => (text) => text.replace(/[\p{L}\p{N}]+/gu, (one) => (one.toLowerCase() === word ? spelling : one));
  const choose = (spelling) => {
    const now = state.params();
    state.update({ q: now.getAll("q").map(respelt(spelling)), not: now.getAll("not").map(respelt(spelling)) });
  };
  const suggestions = near.map((spelling) => link(spelling, () => choose(spelling)));
  return element("p", {}, "The model does not know ", element("mark", {}, word), near.length ? ". Did you mean" : ".", suggestions);
}
