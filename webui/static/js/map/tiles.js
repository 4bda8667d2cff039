// A tile layer that asks again for a tile that failed, or that the server could not finish.

import { request } from "../api.js";
import { element } from "../dom.js";
import { L } from "./geometry.js";

export const MAX_ZOOM = 22;
const SIDE = 256;
const RETRY_SECONDS = 4;
const MAX_ATTEMPTS = 200;

// A browser opens six connections to a server. Tiles take three at most, so that a search never waits for them.
const waiting = [];
let free = 3;

async function inTurn(task) {
  if (free-- <= 0) await new Promise((resolve) => waiting.push(resolve));
  return task().finally(() => {
    free++;
    waiting.shift()?.();
  });
}

/** Draw a tile, and return the seconds after which to ask again, or 0 once it is final. */
async function draw(canvas, path, signal) {
  try {
    const response = await request(path, { signal });
    canvas.getContext("bitmaprenderer").transferFromImageBitmap(await createImageBitmap(await response.blob()));
    return Number(response.headers.get("Retry-After"));
  } catch (error) {
    return error.temporary === false ? 0 : RETRY_SECONDS;
  }
}

const Tiles = L.GridLayer.extend({
  createTile({ z, x, y }, done) {
    const canvas = element("canvas", { width: SIDE, height: SIDE, aborter: new AbortController() });
    const { signal } = canvas.aborter;
    const path = L.Util.template(this.options.path, { z, x, y });
    const attempt = async (number = 1) => {
      const seconds = signal.aborted ? 0 : await inTurn(() => draw(canvas, path, signal));
      if (seconds && number < MAX_ATTEMPTS) setTimeout(attempt, 1000 * seconds, number + 1);
    };
    attempt().then(() => signal.aborted || done(null, canvas));
    return canvas;
  },
});

/** Returns a function that sets the layer's route under /api, with {z}, {x} and {y}, or with null removes the layer. */
export function tileLayer(map, className, zIndex) {
  let layer;
  return (path) => {
    if (layer?.options.path === path) return;
    layer?.remove();
    layer = path && new Tiles({ path, className, zIndex, maxZoom: MAX_ZOOM }).on("tileunload", ({ tile }) => tile.aborter.abort()).addTo(map);
  };
}
