// Judging a class's items one at a time, by key or by button. Each verdict is saved as it is given.

import { details, imageUrl } from "./api.js";
import { button, element, fill } from "./dom.js";
import { whenOf } from "./text.js";

const ROUND = 10;
const MAX_SKIPPED = 190;

export class Judging {
  #queue = [];
  #done = [];
  #skipped = new Set();
  #loading = true;
  #shown;
  #stage = element("div", { className: "judged-item", ariaLive: "polite" });
  #strip = element("ol", { className: "strip", ariaHidden: true });
  #buttons;

  /** `send` posts options to the class and resolves to the answer, or to null on failure. Calls answer in order. */
  constructor(send, sample) {
    this.send = (options) => send({ ...options, sample });
    const key = (text, letter, onclick, className = "") =>
      button([text, element("kbd", { ariaHidden: true }, letter)], onclick, { className, ariaKeyShortcuts: letter });
    this.#buttons = {
      y: key("Yes", "Y", () => this.#judge("yes"), "primary"),
      n: key("No", "N", () => this.#judge("no")),
      // To skip the hard ones would bias a sample.
      ...(!sample && { s: key("Skip", "S", () => this.#judge(null)) }),
      u: key("Undo", "U", () => this.#undo()),
    };
    const verdicts = element("div", { className: "verdicts" }, Object.values(this.#buttons));
    this.node = element("div", { className: "judging", tabIndex: -1 }, this.#stage, verdicts, this.#strip);
    this.#load({});
  }

  /** Returns whether the key was one of its own. */
  press(key) {
    const pressed = this.#buttons[key.toLowerCase()];
    pressed?.click();
    return Boolean(pressed);
  }

  async #load(options) {
    this.#loading = true;
    this.#draw();
    const answer = await this.send({ ...options, k: ROUND + Math.min(this.#skipped.size, MAX_SKIPPED) });
    this.#queue = answer?.hits.filter((hit) => !this.#skipped.has(hit.id)).slice(0, ROUND) ?? null;
    this.#loading = false;
    this.#draw();
    return answer;
  }

  async #judge(verdict) {
    const hit = !this.#loading && this.#queue?.shift();
    if (!hit) return;
    const [options, entry] = [verdict ? { [verdict]: [hit.id] } : {}, { hit, verdict }];
    if (verdict) this.#done.push(entry);
    else this.#skipped.add(hit.id);
    const sending = this.#queue.length ? verdict && this.send({ ...options, k: 0 }) : this.#load(options);
    this.#draw();
    if (!verdict || (await sending)) return;
    // It was not saved, so it is asked again.
    this.#done = this.#done.filter((one) => one !== entry);
    this.#queue = [hit, ...(this.#queue ?? [])];
    this.#draw();
  }

  async #undo() {
    if (this.#loading) return;
    const last = this.#done.pop();
    if (!last) return confirm("Take back the last round of judgements, made before this panel was opened?") && this.#load({ undo: true });
    this.#loading = true;
    if (await this.send({ undo: true, k: 0 })) this.#queue = [last.hit, ...(this.#queue ?? [])];
    else this.#done.push(last);
    this.#loading = false;
    this.#draw();
  }

  #draw() {
    const hit = this.#loading ? null : this.#queue?.[0];
    const thumbnail = (one, className = "") => element("li", { className }, element("img", { src: imageUrl(one.id), alt: "" }));
    this.node.ariaBusy = this.#loading;
    this.node.dataset.id = hit?.id ?? "";
    for (const letter of "yns") if (this.#buttons[letter]) this.#buttons[letter].ariaDisabled = !hit;
    fill(this.#strip,
      this.#done.slice(-3).map((one) => thumbnail(one.hit, one.verdict)),
      (this.#loading ? [] : this.#queue ?? []).map((one) => thumbnail(one, one === hit ? "current" : "")));
    if (hit && hit === this.#shown) return;
    this.#shown = hit;
    if (hit) return this.#show(hit);
    fill(this.#stage, !this.#loading && (this.#queue ? element("p", {}, "Nothing is left to judge.") : button("Try again", () => this.#load({}))));
  }

  /** An object or a tile is shown beside its surroundings. */
  async #show(hit) {
    const caption = [hit.path, whenOf(hit)].filter(Boolean).join(" · ");
    fill(this.#stage, element("img", { src: imageUrl(hit.id), alt: "The item to judge" }), element("small", {}, caption));
    const view = hit.box && (await details(hit.id).catch(() => null))?.view;
    if (!view || hit !== this.#shown) return;
    const [[left, top, right, bottom], [x0, y0, x1, y1]] = [view, hit.box];
    const [across, down] = [right - left, bottom - top].map((side) => (length) => `${(100 * length) / side}%`);
    const outline = element("div", { className: "outline" });
    Object.assign(outline.style, { left: across(x0 - left), top: down(y0 - top), width: across(x1 - x0), height: down(y1 - y0) });
    const frame = element("div", { className: "frame" }, element("img", { src: imageUrl(hit.id, "image"), alt: "Its surroundings" }), outline);
    frame.style.setProperty("--shape", (right - left) / (bottom - top));
    this.#stage.firstChild.after(element("div", { className: "stage" }, frame));
  }
}
