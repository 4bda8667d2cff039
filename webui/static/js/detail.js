// The detail view of a hit, or of the uploaded image.

import * as api from "./api.js";
import { byId, clock, element, iconButton, link } from "./dom.js";
import { showProblem } from "./notices.js";
import { hits } from "./results.js";
import * as state from "./state.js";
import { Viewer } from "./viewer.js";

const dialog = byId("detail");
const layers = { heat: false, objects: true };
const opened = () => state.params().get("open");
const close = () => opened() && state.update({ open: null });
const hint = () => element("p", { className: "hint" }, "Drag on the picture to search for that part of it.");

export function setUpDetail() {
  let shown = null;
  dialog.onclose = () => dialog.open || close();
  dialog.onpointerdown = ({ target }) => target === dialog && close();
  addEventListener("keydown", ({ key }) => dialog.open && neighbour({ ArrowLeft: -1, ArrowRight: 1 }[key])?.());
  state.onChange(async () => {
    if (shown === opened()) return;
    const id = (shown = opened());
    if (!id || (id === "upload" && !state.upload())) return dialog.close();
    try {
      const parts = id === "upload" ? uploadView(state.upload()) : itemView(await api.details(id));
      if (id !== shown) return;
      dialog.replaceChildren(...parts);
      if (!dialog.open) dialog.showModal();
      dialog.querySelector(".top button:last-child").focus();
    } catch (error) {
      state.update({ open: null }, { replace: true });
      showProblem(error.message);
    }
  });
}

/** A function that opens the hit `step` places on, if there is one. */
function neighbour(step) {
  const place = hits.findIndex((hit) => String(hit.id) === opened());
  const next = place >= 0 && hits[place + step];
  return next ? () => state.update({ open: next.id }, { replace: true }) : undefined;
}

function facts(title, ...sections) {
  const stepper = (name, label, step) => iconButton(name, label, neighbour(step), { disabled: !neighbour(step) });
  const top = element("div", { className: "top" }, element("h2", { id: "detail-title" }, title),
    stepper("left", "Previous", -1), stepper("right", "Next", 1), iconButton("close", "Close", close));
  return element("div", { className: "facts" }, top, sections);
}

function uploadView({ file, url, width, height }) {
  const viewer = new Viewer(url, [0, 0, width, height], (box) => state.update({ box: box.join(), open: null }));
  const box = state.params().get("box");
  if (box) viewer.place(element("div", { className: "outline" }), box.split(",").map(Number));
  return [viewer.node, facts(file.name, hint())];
}

function itemView(details) {
  const { item, view } = details;
  const home = item.target === "regions" ? "regions" : null;
  const select = (box) => state.searchAfresh({ like: item.id, box: box.join(), in: state.target() === "regions" ? "regions" : null });
  const viewer = new Viewer(api.pictureUrl(item.id, "image"), view ?? [0, 0, 1, 1], view ? select : () => {});
  if (item.box) viewer.place(element("div", { className: "outline" }), item.box);
  const more = element("button", { className: "primary", onclick: () => state.searchAfresh({ like: item.id, in: home }) }, "More like this");
  const caption = (text, note) => element("li", {}, link(text, () => state.searchAfresh({ q: text, in: null })), note && element("small", {}, note));
  const builtin = details.matching_captions[0]?.builtin;
  return [viewer.node, facts(item.path ?? item.caption,
    element("div", { className: "actions" }, more, view && heatSwitch(viewer, details), objectSwitch(viewer, details.objects)),
    view && hint(),
    table(details),
    section("Its captions", details.captions.map((text) => caption(text))),
    section(builtin ? "Best built-in descriptions" : "Best matching captions", details.matching_captions.map((hit) => caption(hit.caption, hit.score.toFixed(3)))),
    section("Objects in view", Object.entries(Object.groupBy(details.objects, (hit) => hit.label)).map(([label, all]) =>
      element("li", {}, link(label, () => state.searchAfresh({ q: label, in: "regions" })), element("small", {}, String(all.length))))))];
}

const section = (title, rows) => rows.length && element("section", {}, element("h3", {}, title), element("ul", {}, rows));

function table({ item, width, height, split, acquired }) {
  const rows = {
    Id: item.id,
    Score: hits.find((hit) => hit.id === item.id)?.score.toFixed(3),
    Class: item.label && `${item.label}, ${Math.round(100 * item.confidence)}% sure to be an object`,
    File: width && `${width} × ${height} px`,
    Box: item.box?.join(", "),
    Time: item.time == null ? null : clock(item.time),
    "W, S, E, N": item.bounds?.map((degrees) => degrees.toFixed(5)).join(", "),
    Split: split,
    Acquired: acquired,
  };
  return element("dl", {}, Object.entries(rows).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, String(value))] : [])));
}

/** A button for a layer, which is drawn when first shown. The choice carries over to the next hit. */
function layerSwitch(name, label, draw) {
  let nodes;
  const button = element("button", { onclick: () => show(!layers[name]) }, label);
  async function show(visible) {
    button.ariaPressed = layers[name] = visible;
    if (visible) nodes ??= draw();
    for (const node of (await nodes) ?? []) node.hidden = !layers[name];
  }
  show(layers[name]);
  return button;
}

function heatSwitch(viewer, { item, view }) {
  const query = state.search();
  if (item.target === "regions" || state.upload() || !(query?.get("q") || query?.has("like"))) return null;
  const failed = (error) => (viewer.node.nextSibling.querySelector(".hint").textContent = `No heat map. ${error.message}`) && [];
  return layerSwitch("heat", "Heat map", () => api.heat(item.id, query).then((cells) => [viewer.heat(cells, item.box ?? view)], failed));
}

function objectSwitch(viewer, objects) {
  const boxed = (hit) => element("button", { className: "object", tabIndex: -1, ariaLabel: hit.label, onclick: () => state.update({ open: hit.id }) },
    element("span", {}, `${hit.label} ${Math.round(100 * hit.confidence)}%`));
  return objects.length && layerSwitch("objects", "Objects", () => objects.map((hit) => viewer.place(boxed(hit), hit.box)));
}
