// One hit, or one example query, as a card.

import { pictureUrl } from "./api.js";
import { clock, element, iconButton } from "./dom.js";
import * as state from "./state.js";

const thumbnail = (hit) => !hit.builtin && element("img", { src: pictureUrl(hit.id), alt: "", loading: "lazy" });

export function hitCard(hit, rank) {
  const source = hit.builtin ? "built-in description" : hit.path + (hit.time == null ? "" : ` at ${clock(hit.time)}`);
  const [text, note] = hit.label ? [`${hit.label} · ${Math.round(100 * hit.confidence)}%`, source]
    : hit.caption ? [hit.caption, source]
    : [source, hit.box && `tile at ${hit.box[0]}, ${hit.box[1]}`];
  const vote = (name, picture, label) =>
    iconButton(picture, label, () => state.toggle(name, hit.id), { ariaPressed: state.params().has(name, hit.id) });
  const card = element("li", { className: "card" },
    element("button", { className: "open", title: source, onclick: () => state.update({ open: hit.id }) },
      thumbnail(hit), element("span", { className: "text" }, text), note && element("small", {}, note)),
    element("footer", {},
      element("span", { className: "rank" }, `#${rank}`),
      element("span", { className: "score" }, hit.score > 1.001 ? `${hit.score} objects` : hit.score.toFixed(3)),
      vote("like", "up", "More like this"), vote("unlike", "down", "Less like this")));
  card.dataset.id = hit.id;
  return card;
}

export const exampleCard = (hit) =>
  element("li", { className: "card" },
    element("button", { className: "open", onclick: () => state.update({ q: hit.caption }) },
      thumbnail(hit), element("span", { className: "text" }, hit.caption)));
