// The filter panel, and a chip for each part of the query that the box does not show.

import { collection, pictureUrl } from "./api.js";
import { byId, element, iconButton, link } from "./dom.js";
import * as state from "./state.js";

const CHIP_NAMES = {
  bbox: () => "in the drawn area",
  path: (value) => `path ${value}`,
  split: (value) => `split ${value}`,
  after: (value) => `from ${value}`,
  before: (value) => `until ${value}`,
  label: (value) => `class ${value}`,
  min_confidence: (value) => `confidence ≥ ${value}`,
  min_size: (value) => `size ≥ ${value} px`,
  max_size: (value) => `size ≤ ${value} px`,
  at_least: (value) => `at least ${value.replace(/([^:,]+):(\d+)/g, "$2 × $1")}`,
};
const applies = (name) => (state.ONLY_IN[name] ?? state.target()) === state.target();

export function setUpFilters() {
  const [form, toggle, fewest, counted] = ["filters", "show-filters", "fewest", "counted"].map(byId);
  const options = (names) => names.map((name) => new Option(name));
  form.elements.split.append(new Option("any", ""), ...options(collection.splits));
  form.elements.label.append(new Option("any", ""), ...options(collection.classes));
  counted.append(...options(collection.classes));

  toggle.onclick = () => (toggle.ariaExpanded = !(form.hidden = !form.hidden));
  form.onsubmit = (event) => event.preventDefault();
  form.onchange = ({ target: field }) => {
    if (field.name) state.update({ [field.name]: field.value });
    else if (field.id !== "not") state.update({ at_least: fewest.value && `${counted.value}:${fewest.value}` });
    else if (field.value.trim()) state.update({ not: [...state.params().getAll("not"), field.value.trim()] });
  };

  state.onChange(() => {
    const now = state.params();
    for (const field of form.elements) field.value = field === counted ? field.value : (now.get(field.name) ?? "");
    if (now.has("at_least")) [counted.value, fewest.value] = now.get("at_least").split(/[:,]/);
    for (const label of form.children) {
      const needed = collection[label.dataset.needs] ?? true;
      label.hidden = !(needed.length ?? needed) || (label.dataset.in ?? state.target()) !== state.target();
    }
    byId("chips").replaceChildren(...chips(now));
  });
}

function chips(now) {
  const upload = state.upload();
  const part = now.has("box") ? "part of " : "";
  const others = (name, value) => ({ [name]: now.getAll(name).filter((one) => one !== value) });
  const opener = (text, id) => link(text, () => state.update({ open: id }));
  return [
    upload && chip(opener(part + upload.file.name, "upload"), () => state.update({ image: null, box: null }), upload.url),
    ...now.getAll("like").map((id, place) =>
      chip(opener(`like ${upload || place ? "" : part}this`, id), () => state.toggle("like", id), pictureUrl(id))),
    ...now.getAll("unlike").map((id) => chip(opener("unlike this", id), () => state.toggle("unlike", id), pictureUrl(id), "against")),
    ...now.getAll("not").map((text) => chip(`not ${text}`, () => state.update(others("not", text)), null, "against")),
    ...Object.entries(CHIP_NAMES)
      .filter(([name]) => now.has(name) && applies(name))
      .map(([name, describe]) => chip(describe(now.get(name)), () => state.update({ [name]: null }))),
  ].filter(Boolean);
}

function chip(content, remove, src, className = "") {
  const text = element("span", {}, content);
  return element("li", { className }, src && element("img", { src, alt: "" }), text, iconButton("close", `Remove: ${text.textContent}`, remove));
}
