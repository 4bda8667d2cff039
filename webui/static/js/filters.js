// The filter panel, and a chip for each part of the query that the text box does not show.

import { FILTERS, filtersOf, tabOf, targetOf } from "./address.js";
import { imageUrl, uploadUrl } from "./api.js";
import { byId, element, fill, iconButton, link } from "./dom.js";
import { navigate, openItem, state, toggleVote, watch } from "./state.js";
import { periodText } from "./text.js";

const form = byId("filters");
const asPercent = (share) => share && String(Number((100 * share).toFixed(4)));
const countsText = (counts) => counts.replace(/([^:,]+):(\d+)/g, "$2 × $1");

const CHIP_TEXTS = {
  bbox: () => "in the drawn area",
  within: () => "in the chosen area",
  path: (value) => `path ${value}`,
  split: (value) => `split ${value}`,
  after: (value) => `from ${value}`,
  before: (value) => `until ${value}`,
  during: (value) => `during ${periodText(value)}`,
  label: (value) => `class ${value}`,
  min_confidence: (value) => `confidence ≥ ${asPercent(value)}%`,
  min_size: (value) => `size ≥ ${value} px`,
  max_size: (value) => `size ≤ ${value} px`,
  at_least: (value) => `at least ${countsText(value)}`,
  at_most: (value) => `at most ${countsText(value)}`,
};

export function setUpFilters() {
  const toggle = byId("show-filters");
  let edit = {};
  toggle.onclick = () => (toggle.ariaExpanded = !(form.hidden = !form.hidden));
  // A half-typed date is not valid, and leaves the filter as it was.
  form.onchange = ({ target: field }) => (field.validity.valid ? navigate(changesFrom(field), { edit }) : field.type === "date" || field.reportValidity());
  form.addEventListener("focusout", ({ target: field }) => {
    edit = {};
    if (field.type === "date") field.value = valueOf(field, state.query);
  });
  form.onsubmit = (event) => event.preventDefault();
  watch(({ collection, query }) => [collection, targetOf(query)], offerFields);
  watch(({ query, collection }) => [query, collection], (query) => {
    for (const field of form.elements) {
      // Setting a date field, even to its own value, would restart the part of it that is being typed.
      if (field.value !== valueOf(field, query) && !field.matches("[type=date]:focus:invalid")) field.value = valueOf(field, query);
    }
  });
  watch(({ query, results }) => [query, results.answer], (query, answer) => fill(byId("chips"), chips(query, answer)));
}

function changesFrom(field) {
  const { fewest, counted } = form.elements;
  if (field === fewest || field === counted) return { at_least: fewest.value && `${counted.value}:${fewest.value}` };
  if (field.name === "not") return { not: [...state.query.not, field.value.trim()] };
  if (field.name === "min_confidence") return { min_confidence: field.value && Number((field.value / 100).toFixed(6)) };
  return { [field.name]: field.value.trim() };
}

function valueOf(field, query) {
  const [counted = field.value, fewest] = query.at_least?.split(/[:,]/) ?? [];
  const special = { counted, fewest, not: "", min_confidence: asPercent(query.min_confidence) };
  const value = (field.name in special ? special[field.name] : query[field.name]) ?? "";
  return field.type === "date" ? value.slice(0, 10) : value;
}

/** Show only the fields and choices that this set of this collection has a use for. */
function offerFields(collection, target) {
  const { split, label, counted } = form.elements;
  const options = (names) => names.map((name) => new Option(name));
  const classes = collection.classes.filter((name) => collection.class_counts[name]);
  const taught = (collection.taught ?? []).filter((one) => one.target === target && !classes.includes(one.name)).map((one) => one.name);
  fill(split, new Option("any", ""), options(collection.splits));
  fill(label, new Option("any", ""), options([...(target === "regions" ? classes : []), ...taught]));
  fill(counted, options(classes));
  const counts = target === "images" && classes.length;
  const useful = { split: split.length > 1, label: label.length > 1, after: collection.dated, before: collection.dated, fewest: counts, counted: counts };
  for (const field of form.elements) {
    field.parentElement.hidden = !(useful[field.name] ?? (FILTERS[field.name]?.only ?? target) === target);
  }
}

function chips(query, answer) {
  const filters = Object.entries(filtersOf(query)).map(([name, value]) => chip(CHIP_TEXTS[name](value), () => navigate({ [name]: null })));
  if (tabOf(query) === "changes") return filters;
  const { upload, like, unlike, not } = query;
  const part = query.box ? "part of " : "";
  const opener = (text, id) => link(text, () => openItem(id));
  return [
    upload && chip(opener(`${part}the uploaded image`, "upload"), () => navigate({ upload: null, box: null }), uploadUrl(upload)),
    ...like.map((id, place) => chip(opener(`like ${upload || place ? "" : part}this`, id), () => toggleVote("like", id), imageUrl(id))),
    ...unlike.map((id) => chip(opener("unlike this", id), () => toggleVote("unlike", id), imageUrl(id), "against")),
    ...not.map((text) => chip(`not ${text}`, () => navigate({ not: not.filter((one) => one !== text) }), null, "against")),
    ...(answer?.counts ?? []).map(({ description, phrase }) => chip(description, () => navigate({ q: query.q.replace(phrase, "").trim() }))),
    ...filters,
  ];
}

function chip(content, remove, src, className = "") {
  const text = element("span", {}, content);
  const image = src && element("img", { src, alt: "", onerror: () => image.remove() });
  return element("li", { className }, image, text, iconButton("close", `Remove: ${text.textContent}`, remove));
}
