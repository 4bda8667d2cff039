// The query box, the tabs and the theme switch.

import { collection } from "./api.js";
import { byId } from "./dom.js";
import * as state from "./state.js";

const TYPING_PAUSE = 120;
const NEW_ENTRY_PAUSE = 1500;

export function setUpSearchBar() {
  const [query, tabs] = [byId("query"), [...byId("tabs").children]];
  let timer, lastTyped = -Infinity;

  function submit() {
    clearTimeout(timer);
    if (query.value === (state.params().get("q") ?? "")) return;
    // One burst of typing is one step in the history.
    state.update({ q: query.value }, { replace: performance.now() - lastTyped < NEW_ENTRY_PAUSE });
    lastTyped = performance.now();
  }
  query.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(submit, TYPING_PAUSE);
  };
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    submit();
    lastTyped = -Infinity;
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input") || byId("detail").open) return;
    event.preventDefault();
    query.focus();
    query.select();
  });

  tabs.forEach((tab, place) => {
    tab.onclick = () => {
      submit();
      state.update({ in: tab.value === "images" ? null : tab.value });
    };
    tab.onkeydown = ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const next = step && tabs.at((place + step) % tabs.length);
      next?.focus();
      next?.click();
    };
  });

  // Someone quick may have typed before the page was ready.
  let shown = "";
  if (query.value) query.oninput();
  state.onChange(() => {
    const text = state.params().get("q") ?? "";
    if (text !== shown && text !== query.value) {
      query.value = text;
      lastTyped = -Infinity;
    }
    shown = text;
    document.title = `${text || collection.name} · skyseek`;
    for (const tab of tabs) {
      tab.ariaSelected = tab.value === state.target();
      tab.tabIndex = tab.value === state.target() ? 0 : -1;
    }
  });
}

export function setUpTheme() {
  const root = document.documentElement;
  root.dataset.theme = localStorage.theme ?? "";
  byId("theme").onclick = () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  };
}
