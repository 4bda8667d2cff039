// The grid of hits, which grows on scrolling, and the start screen's examples.

import { tabOf } from "./address.js";
import { exampleCard, hitCard } from "./cards.js";
import { byId, element, fill, isPlainKey } from "./dom.js";
import { showMessages } from "./messages.js";
import { isLoading, loadMore } from "./search.js";
import { state, watch } from "./state.js";
import { NOUNS, counted } from "./text.js";

const [pane, grid] = [byId("results"), byId("grid")];
const bottom = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && loadMore(), { root: pane, rootMargin: "600px" });

/** The results whose cards are in the grid. They stay, dimmed, until the next search has answered. */
let shown = null;

export function setUpResults() {
  watch((now) => [now.results, isLoading(now), tabOf(now.query)], draw);
  grid.onkeydown = moveFocus;
  // The first click of a double click may reorder the grid, and the second would land on another card.
  grid.addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
}

function draw(results, loading, tab) {
  bottom.disconnect();
  const continued = shown?.key === results.key && shown.hits.length > 0;
  pane.ariaBusy = loading && !continued;
  if (loading && !continued) {
    if (shown?.hits.length) return;
    shown = null;
    showMessages(null);
    return replaceCards(Array.from({ length: 12 }, () => element("li", { className: "skeleton" })), tab);
  }
  const cardsFrom = (start) => results.hits.slice(start).map((hit, place) => hitCard(hit, start + place + 1));
  if (shown) shown.place.scroll = pane.scrollTop;
  showMessages(state);
  if (!state.parameters) replaceCards(tab === "regions" ? [] : state.collection.examples.map(exampleCard), "examples");
  else if (continued) grid.append(...cardsFrom(shown.hits.length));
  else replaceCards(cardsFrom(0), tab);
  if (!continued) pane.scrollTop = results.place.scroll;
  shown = results;

  const { hits, more, error, answer } = results;
  const number = `${more ? "First " : ""}${counted(hits.length, NOUNS[tab])}`;
  byId("status").textContent = hits.length ? `${number} in ${answer.milliseconds.toFixed(1)} ms` : "";
  if (more && !loading && !error) bottom.observe(byId("more"));
}

function replaceCards(cards, className) {
  const focused = [...grid.children].indexOf(document.activeElement.closest(".card"));
  grid.className = className;
  fill(grid, cards);
  grid.children[focused]?.querySelector(".open")?.focus({ preventScroll: true });
}

function moveFocus(event) {
  const cards = [...grid.children];
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step || !isPlainKey(event)) return;
  event.preventDefault();
  cards[cards.indexOf(event.target.closest(".card")) + step]?.querySelector(".open").focus();
}
