// An image with things laid over it, all placed in its file's own pixels.

import { element } from "./dom.js";

const SMALLEST_DRAG = 8;

export class Viewer {
  /** `view` is the part of the file that `src` shows; `onSelect` gets a box that the user draws. */
  constructor(src, view, onSelect) {
    const [x0, y0, x1, y1] = view;
    Object.assign(this, { x0, y0, width: x1 - x0, height: y1 - y0 });
    this.image = element("img", { src, alt: "" });
    this.frame = element("div", { className: "frame" }, this.image);
    this.frame.style.setProperty("--shape", this.width / this.height);
    this.frame.onpointerdown = (event) => event.button || this.#drag(event, onSelect);
    this.node = element("div", { className: "stage" }, this.frame);
  }

  place(node, [x0, y0, x1, y1]) {
    const [across, down] = [100 / this.width, 100 / this.height];
    node.style.left = `${(x0 - this.x0) * across}%`;
    node.style.top = `${(y0 - this.y0) * down}%`;
    node.style.width = `${(x1 - x0) * across}%`;
    node.style.height = `${(y1 - y0) * down}%`;
    this.frame.append(node);
    return node;
  }

  /** One canvas pixel to a cell, which the browser stretches smoothly. The best cells are warm; the worst, dark. */
  heat(cells, box) {
    const values = cells.flat();
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const colours = values.flatMap((value) => {
      const share = (value - low) / (high - low || 1);
      return [255 * Math.min(1, 1.6 * share), 210 * share ** 3, 70 * (1 - share), 255 * (0.55 + 0.9 * (share - 0.5) ** 2)];
    });
    const canvas = element("canvas", { width: cells[0].length, height: cells.length });
    canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(colours), canvas.width), 0, 0);
    return this.place(canvas, box);
  }

  #pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    const share = (value) => Math.min(1, Math.max(0, value));
    return [this.x0 + share((clientX - left) / width) * this.width, this.y0 + share((clientY - top) / height) * this.height].map(Math.round);
  }

  #drag(start, onSelect) {
    const outline = element("div", { className: "outline drawn" });
    const [ax, ay] = this.#pixelAt(start);
    const listening = new AbortController();
    let box;
    addEventListener("pointermove", (event) => {
      if (Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < SMALLEST_DRAG && !box) return;
      const [bx, by] = this.#pixelAt(event);
      this.place(outline, (box = [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)]));
    }, listening);
    addEventListener("pointerup", () => {
      listening.abort();
      outline.remove();
      if (box && box[2] > box[0] && box[3] > box[1]) onSelect(box);
    }, listening);
  }
}
