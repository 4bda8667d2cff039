// Running the search that the address holds, and showing more of it on scrolling.

import * as api from "./api.js";
import { exampleCard, hitCard } from "./cards.js";
import { byId, counted, element } from "./dom.js";
import { showMessage, showNotices, showProblem } from "./notices.js";
import * as state from "./state.js";

const PAGE = 48;
const MOST = 9600;
const NOUNS = { images: "image", captions: "caption", regions: "object" };

export const hits = [];
const listeners = [];
export const onHits = (listener) => listeners.push(listener);

let current = {};
const bottom = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && loadPage(current), {
  root: byId("results"),
  rootMargin: "600px",
});

export function setUpResults() {
  state.onChange(refresh);
  byId("grid").onkeydown = moveFocus;
  byId("export").onclick = ({ target }) => target.value && download(target.value);
}

function refresh() {
  const [parameters, upload] = [state.search(), state.upload()];
  const key = `${state.target()} ${parameters} ${upload?.key}`;
  if (key === current.key) return;
  current.aborter?.abort();
  bottom.disconnect();
  current = { key, parameters, file: upload?.file, aborter: new AbortController(), offset: 0 };
  if (state.target() === "regions" && !api.collection.regions) {
    showNothing("No objects are indexed", "Run skyseek index again with --regions to search for vehicles, ships and aircraft.");
  } else if (parameters) {
    if (!hits.length) showGrid(Array.from({ length: 12 }, () => element("li", { className: "skeleton" })));
    showMessage();
    loadPage(current);
  } else {
    showWelcome();
  }
}

async function loadPage(search) {
  const { parameters, offset, file, aborter: { signal } } = search;
  bottom.disconnect();
  byId("results").ariaBusy = !offset;
  try {
    const answer = await api.search(parameters, { k: PAGE, offset }, { file, signal });
    if (signal.aborted) return;
    if (offset || answer.hits.length) showHits(answer, offset);
    else showNothing("Nothing found", byId("chips").children.length ? "Try other words, or remove a filter." : "Try other words.");
    showNotices(answer);
    search.offset += PAGE;
    if (answer.hits.length === PAGE && search.offset < MOST) bottom.observe(byId("more"));
  } catch (error) {
    if (signal.aborted) return;
    const retry = element("button", { onclick: () => ((current = {}), refresh()) }, "Try again");
    offset ? showProblem(error.message) : showNothing("That did not work", error.message, retry);
  }
}

function showHits(answer, offset) {
  const cards = answer.hits.map((hit, place) => hitCard(hit, offset + place + 1));
  offset ? byId("grid").append(...cards) : showGrid(cards);
  setHits([...hits.slice(0, offset), ...answer.hits]);
  byId("status").textContent = `Best ${counted(hits.length, NOUNS[state.target()])} in ${answer.milliseconds.toFixed(1)} ms`;
}

function showGrid(cards, className = state.target()) {
  const hadFocus = byId("grid").contains(document.activeElement);
  byId("grid").className = className;
  byId("grid").replaceChildren(...cards);
  byId("results").scrollTop = 0;
  if (hadFocus) byId("grid").querySelector(".open")?.focus({ preventScroll: true });
}

function setHits(all) {
  hits.splice(0, Infinity, ...all);
  byId("results").ariaBusy = false;
  byId("export").inert = !hits.length;
  listeners.forEach((listener) => listener());
}

function showNothing(...message) {
  showGrid([]);
  setHits([]);
  showNotices();
  showMessage(...message);
  byId("status").textContent = "";
}

function showWelcome() {
  const { name, examples, classes } = api.collection;
  const holds = Object.entries(NOUNS).filter(([key]) => api.collection[key]).map(([key, noun]) => counted(api.collection[key], noun));
  const objects = state.target() === "regions";
  const names = classes.flatMap((q) => [element("button", { onclick: () => state.update({ q }) }, q), " "]);
  const advice = objects ? "Name an object, with a colour if you like." : "Type what you want to see, drop in an image, or try an example.";
  showNothing(`Search ${name}`, `${holds.join(", ")}. ${advice}`, ...(objects ? names : []));
  if (!objects) showGrid(examples.map(exampleCard), "examples");
}

function moveFocus(event) {
  const cards = [...byId("grid").children];
  const columns = getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  cards[cards.indexOf(event.target.closest(".card")) + step]?.querySelector(".open").focus();
}

async function download(format) {
  byId("export").open = false;
  try {
    const href = URL.createObjectURL(await api.exported(current.parameters, { format, k: hits.length }, current.file));
    element("a", { href, download: `skyseek-hits.${format}` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    showProblem(error.message);
  }
}
