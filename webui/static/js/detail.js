// The detail view of an item, or of the uploaded image.

import { isBySimilarity } from "./address.js";
import * as api from "./api.js";
import { button, byId, element, fill, isPlainKey, link } from "./dom.js";
import { player } from "./player.js";
import { isLoading } from "./search.js";
import { closeItem, navigate, openItem, searchAfresh, showToast, state, watch } from "./state.js";
import { clock, dateText, dayOf, percent, scoreOf } from "./text.js";
import { Viewer } from "./viewer.js";

const dialog = byId("detail");
const STEPS = { previous: -1, next: 1 };
const layers = { heat: false, objects: true };
const hint = () => element("p", { className: "hint" }, "Drag on the image to search for that part of it.");
const placeOf = ({ query, results }) => results.hits.findIndex((hit) => String(hit.id) === query.open);
const hitOf = (now) => now.results.hits[placeOf(now)];
const neighbour = (step) => (placeOf(state) < 0 ? null : state.results.hits[placeOf(state) + step]);

/** The step that the user asked for before its hit had loaded. */
let pendingStep = 0;

export function setUpDetail() {
  dialog.onclose = () => dialog.open || closeItem();
  dialog.oncancel = byId("close").onclick = closeItem;
  // The second click of a double click on a card lands on the backdrop.
  dialog.onmousedown = ({ target, detail }) => target === dialog && detail === 1 && closeItem();
  for (const [id, step] of Object.entries(STEPS)) byId(id).onclick = () => stepBy(step);
  addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && dialog.open && isPlainKey(event) && !event.target.matches("input")) stepBy(step);
  });
  let latest;
  watch((now) => [now.query.open, now.results.key, hitOf(now)?.earlier_id && hitOf(now)], async (id, _, change) => {
    const mine = (latest = {});
    pendingStep = 0;
    if (!id) return hide();
    dialog.ariaBusy = true;
    try {
      const view = await (id === "upload" ? uploadView(state.query) : itemView(id, change));
      if (mine === latest) show(view);
    } catch (error) {
      if (mine !== latest) return;
      closeItem();
      showToast(error.status === 404 && id !== "upload" ? "That item is no longer in the collection." : error.message);
    }
  });
  watch((now) => [now.query.open, now.results], drawPosition);
}

function show({ title, stages, sections }) {
  byId("detail-title").textContent = title;
  fill(byId("stages"), stages);
  fill(byId("detail-body"), sections);
  dialog.ariaBusy = false;
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement)) byId("close").focus();
}

function hide() {
  dialog.close();
  fill(byId("detail-body")); // This also stops a video.
}

function stepBy(step) {
  pendingStep = !neighbour(step) && isLoading(state) ? step : 0;
  if (neighbour(step)) openItem(neighbour(step).id);
}

/** The arrows are never `disabled`, since that would take the focus from them. */
function drawPosition() {
  const hit = hitOf(state);
  fill(byId("position"), hit && [element("span", { className: "rank" }, `#${placeOf(state) + 1}`), element("span", { className: "score" }, scoreOf(hit, state.parameters))]);
  for (const [id, step] of Object.entries(STEPS)) byId(id).ariaDisabled = !neighbour(step) && !isLoading(state);
  if (pendingStep) stepBy(pendingStep);
}

async function uploadView({ upload, box }) {
  const { width, height } = await api.json(`uploads/${encodeURIComponent(upload)}`);
  const viewer = new Viewer(api.uploadUrl(upload), [0, 0, width, height], (part) => navigate({ box: part.join(), open: null }));
  if (box) viewer.place(element("div", { className: "outline" }), box.split(",").map(Number));
  return { title: "The uploaded image", stages: [viewer.node], sections: [hint()] };
}

async function itemView(id, change) {
  const details = await api.details(id);
  const { item, view, captions, matching_captions: matching, objects } = details;
  // Without its video, a hit still has its facts to show.
  const video = item.time != null && (await api.json(`items/${item.id}/video`).catch(() => null));
  const viewers = viewersOf(details, change);
  const viewer = viewers.at(-1);
  const more = () => searchAfresh({ like: item.id, in: item.target === "regions" ? "regions" : null });
  const row = (text, note, changes) => element("li", {}, link(text, () => searchAfresh(changes)), note && element("small", {}, note));
  return {
    title: item.path ?? item.caption,
    stages: viewers.map(({ node }) => node),
    sections: [
      video && player(viewer, item, video.duration),
      element("div", { className: "actions" },
        button("More like this", more, { className: "primary" }), view && heatSwitch(viewer, details), !change && objectSwitch(viewer, details)),
      view && hint(),
      table(details),
      section("Its captions", captions.map((q) => row(q, null, { q, in: null }))),
      section(matching[0]?.builtin ? "Best built-in descriptions" : "Best matching captions",
        matching.map((hit) => row(hit.caption, hit.score.toFixed(3), { q: hit.caption, in: null }))),
      section("Objects in view", Object.entries(Object.groupBy(objects, (hit) => hit.label)).map(([label, all]) =>
        row(label, String(all.length), { label, in: "regions" }))),
    ],
  };
}

function viewerOf(src, view, id) {
  const select = (box) => id && searchAfresh({ like: id, box: box.join(), in: state.query.in === "regions" ? "regions" : null });
  return new Viewer(src, view, select);
}

/** A change shows its tile alone, on both dates. Any other item is outlined in its surroundings. */
function viewersOf({ item, view }, change) {
  if (change) {
    const pair = [viewerOf(api.earlierUrl(change), item.box ?? view), viewerOf(api.imageUrl(item.id), item.box ?? view, item.id)];
    [change.earlier_date, change.date].forEach((date, side) => pair[side].frame.append(element("time", {}, dayOf(date))));
    return pair;
  }
  const viewer = viewerOf(api.imageUrl(item.id, "image"), view ?? [0, 0, 1, 1], view && item.id);
  if (item.box) viewer.place(element("div", { className: "outline" }), item.box);
  return [viewer];
}

const section = (title, rows) => rows.length && element("section", {}, element("h3", {}, title), element("ul", {}, rows));

function table({ item, width, height, split }) {
  const time = (seconds) => seconds != null && clock(seconds);
  const rows = {
    Id: item.id,
    Class: item.confidence && `${item.label}, ${percent(item.confidence)} confidence`,
    Date: dateText(item.date),
    Time: time(item.time),
    "First seen": time(item.first_seen),
    "Last seen": time(item.last_seen),
    File: width && `${width} × ${height} px`,
    Box: item.box?.join(", "),
    "W, S, E, N": item.bounds?.map((degrees) => degrees.toFixed(5)).join(", "),
    Split: split,
  };
  return element("dl", {}, Object.entries(rows).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, String(value))] : [])));
}

/** A button for a layer, which is drawn when first shown. The choice carries over to the next hit. */
function layerSwitch(name, label, draw) {
  let nodes;
  const toggle = button(label, () => reveal(!layers[name]));
  async function reveal(visible) {
    toggle.ariaPressed = layers[name] = visible;
    if (visible) nodes ??= draw();
    for (const node of (await nodes) ?? []) node.hidden = !layers[name];
  }
  reveal(layers[name]);
  return toggle;
}

function heatSwitch(viewer, { item, view }) {
  const { parameters } = state;
  if (item.target === "regions" || !isBySimilarity(parameters) || hitOf(state)?.count != null) return null;
  return layerSwitch("heat", "Heat map", async () => {
    try {
      return [viewer.heat(await api.heat(item.id, parameters), item.box ?? view)];
    } catch (error) {
      return [viewer.frame.appendChild(element("p", { role: "alert" }, `No heat map. ${error.message}`))];
    }
  });
}

function objectSwitch(viewer, { item, objects }) {
  const others = objects.filter((hit) => hit.id !== item.id);
  const boxed = (hit) => element("button", { className: "object", tabIndex: -1, ariaLabel: hit.label, onclick: () => openItem(hit.id) },
    element("span", {}, `${hit.label} ${percent(hit.confidence)}`));
  return others.length && layerSwitch("objects", "Objects", () => others.map((hit) => viewer.place(boxed(hit), hit.box)));
}
