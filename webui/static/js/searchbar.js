// The text boxes and the tabs.

import { tabOf } from "./address.js";
import { byId, isPlainKey } from "./dom.js";
import { checkServer } from "./search.js";
import { navigate, state, watch } from "./state.js";

const SEARCH_AFTER_MILLISECONDS = 120;
const NEW_HISTORY_ENTRY_AFTER_MILLISECONDS = 1500;

const boxes = [...byId("search").querySelectorAll("[type=search]")];
const tabs = [...byId("tabs").children];
const typed = () => Object.fromEntries(boxes.map((box) => [box.name, box.value]));

export function setUpSearchBar() {
  setUpBoxes();
  setUpTabs();
  watch(({ query, collection }) => [query.q ?? query.now ?? collection.name], (text) => (document.title = `${text} · skyseek`));
}

function setUpBoxes() {
  let timer, edit;
  for (const box of boxes) {
    box.oninput = () => {
      if (!(performance.now() - edit?.time < NEW_HISTORY_ENTRY_AFTER_MILLISECONDS)) edit = {};
      edit.time = performance.now();
      clearTimeout(timer);
      timer = setTimeout(() => navigate(typed(), { edit }), SEARCH_AFTER_MILLISECONDS);
    };
    box.onkeydown = ({ key, isComposing }) => {
      if (key !== "Enter" || isComposing) return;
      navigate(typed(), { edit });
      edit = null;
      checkServer();
    };
    const early = box.value; // Typed before the page was ready.
    watch(({ query }) => [query[box.name] ?? ""], (text) => text === box.value || (box.value = text));
    if (early) box.oninput((box.value = early));
  }
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || !isPlainKey(event) || event.target.matches("input") || state.query.open) return;
    event.preventDefault();
    const box = boxes.find((one) => !one.hidden);
    box.focus();
    box.select();
  });
}

function setUpTabs() {
  for (const tab of tabs) {
    tab.onclick = () => {
      if (tab.value === tabOf(state.query)) return;
      const wanted = tab.value === "changes" ? { changed: true } : { changed: null, was: null, now: null };
      // A class belongs to one set.
      navigate({ ...typed(), ...wanted, in: ["captions", "regions"].includes(tab.value) ? tab.value : null, label: null });
    };
    tab.onkeydown = (event) => {
      const visible = tabs.filter((one) => !one.hidden);
      const step = isPlainKey(event) && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      const next = visible.at((visible.indexOf(tab) + step) % visible.length);
      next.focus();
      next.click();
    };
  }
  watch(({ query, collection }) => [tabOf(query), collection], (current, collection) => {
    for (const tab of tabs) {
      tab.ariaSelected = tab.value === current;
      tab.tabIndex = tab.value === current ? 0 : -1;
      tab.hidden = tab.value === "changes" && current !== "changes" && !(collection.dates.length > 1 && collection.bounds);
    }
    for (const box of boxes) box.hidden = (box.name === "q") === (current === "changes");
  });
}
