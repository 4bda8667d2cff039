// One hit, or one example query, as a card.

import { earlierUrl, imageUrl } from "./api.js";
import { element, iconButton } from "./dom.js";
import { navigate, openItem, state, toggleVote, update } from "./state.js";
import { percent, scoreOf, whenOf } from "./text.js";

const thumbnail = (src) => element("img", { src, alt: "", loading: "lazy" });

function images(hit) {
  if (hit.earlier_id) return element("span", { className: "pair" }, thumbnail(earlierUrl(hit)), thumbnail(imageUrl(hit.id)));
  return !hit.builtin && thumbnail(imageUrl(hit.id));
}

export function hitCard(hit, rank) {
  const source = hit.builtin ? "built-in description" : hit.path;
  const title = hit.confidence == null ? hit.caption : `${hit.label} · ${percent(hit.confidence)}`;
  const note = title ? source : hit.box && `tile at ${hit.box[0]}, ${hit.box[1]}`;
  const vote = (name, picture, label) =>
    iconButton(picture, label, () => toggleVote(name, hit.id), { ariaPressed: state.query[name].includes(String(hit.id)) });
  const card = element("li", { className: "card" },
    element("button", { className: "open", title: source, onclick: () => openItem(hit.id) },
      images(hit),
      element("span", { className: "text" }, title ?? source),
      whenOf(hit) && element("time", {}, whenOf(hit)),
      note && element("small", {}, note)),
    hit.corners && iconButton("pin", "Show on the map", () => update({ located: { hit } }), { className: "plain locate" }),
    element("footer", {},
      element("span", { className: "rank" }, `#${rank}`),
      element("span", { className: "score" }, scoreOf(hit, state.parameters)),
      !hit.earlier_id && [vote("like", "up", "More like this"), vote("unlike", "down", "Less like this")]));
  card.dataset.id = hit.id;
  return card;
}

export const exampleCard = (hit) =>
  element("li", { className: "card" },
    element("button", { className: "open", onclick: () => navigate({ q: hit.caption }) },
      images(hit), element("span", { className: "text" }, hit.caption)));
