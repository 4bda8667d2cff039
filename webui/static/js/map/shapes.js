// The outlines of files and hits. Those too small to see are gathered under numbered markers that lead to them.

import { element } from "../dom.js";
import { openItem } from "../state.js";
import { counted } from "../text.js";
import { L, boundsNear, ringNear, sizeInPixels, union } from "./geometry.js";
import { MAX_ZOOM } from "./tiles.js";

export const MIN_PIXELS = { file: 24, hit: 8 };
const CLUSTER_PIXELS = 44;
const MANY_OUTLINES = 50;
const POINT_ZOOM = 18;

export function goTo(map, bounds) {
  const isPoint = bounds.getSouthWest().equals(bounds.getNorthEast());
  map.fitBounds(bounds, { padding: [40, 40], animate: false, maxZoom: isPoint ? POINT_ZOOM : MAX_ZOOM });
}

/** Show a hit with some ground around it. */
export const goToHit = (map, hit) => goTo(map, boundsNear(map.getCenter().lng, hit.bounds).pad(hit.target === "regions" ? 4 : 0.7));

/** Of the things in view: those large enough to draw, and the others in clusters. */
function sortOut(map, things, noun) {
  const [view, large, clusters] = [map.getBounds().pad(0.5), [], []];
  for (const thing of things) {
    const bounds = boundsNear(map.getCenter().lng, thing.bounds);
    if (!view.intersects(bounds)) continue;
    if (sizeInPixels(map, bounds) >= MIN_PIXELS[noun]) {
      large.push({ thing, bounds });
      continue;
    }
    const point = map.project(bounds.getCenter());
    const near = clusters.find((cluster) => cluster.point.distanceTo(point) < CLUSTER_PIXELS);
    if (near) near.members.push({ thing, bounds });
    else clusters.push({ point, members: [{ thing, bounds }] });
  }
  return { large, clusters };
}

function marker(map, { point, members }, noun, onclick) {
  const count = members.reduce((sum, { thing }) => sum + (noun === "file" ? thing.files : 1), 0);
  const html = element("span", {}, count.toLocaleString("en", { notation: "compact" }));
  const icon = L.divIcon({ html, className: `cluster of-${noun}s`, iconSize: [28, 28], iconAnchor: noun === "hit" ? [14, 14] : [20, 20] });
  const choose = onclick ?? (() => goTo(map, union(members.map(({ bounds }) => bounds))));
  return L.marker(map.unproject(point), { icon, title: counted(count, noun), zIndexOffset: noun === "hit" ? 1000 : 0 })
    .on("click", choose)
    .on("keypress", ({ originalEvent }) => originalEvent.key === "Enter" && choose());
}

export function fileShapes(map, files) {
  const { large, clusters } = sortOut(map, files, "file");
  // Small files side by side can be seen as they are, and a marker would only hide them.
  const isMosaic = ({ members }) => {
    const all = members.map(({ bounds }) => bounds);
    return Math.min(Math.hypot(...all.map((bounds) => sizeInPixels(map, bounds))), sizeInPixels(map, union(all))) >= MIN_PIXELS.file;
  };
  const outlined = [...large, ...clusters.filter(isMosaic).flatMap(({ members }) => members)];
  const style = { className: "file-outline", opacity: outlined.length > MANY_OUTLINES ? 0.15 : 0.8, fill: false, interactive: false };
  const markers = clusters.filter((cluster) => !isMosaic(cluster)).map((cluster) => marker(map, cluster, "file"));
  return [...outlined.map(({ bounds }) => L.rectangle(bounds, style)), ...markers];
}

/** `hits` come best first. Each shape is coloured by its place among them, and lists its hits' `ids`. */
export function hitShapes(map, hits) {
  const shares = new Map(hits.map((hit, place) => [hit, 1 - place / hits.length]));
  const { large, clusters } = sortOut(map, hits, "hit");
  const footprints = large.reverse().map(({ thing: hit }) => {
    const share = shares.get(hit) ** 3;
    const style = { color: `hsl(${260 + 150 * share} 95% 58%)`, weight: 1 + 2 * share, opacity: 0.35 + 0.65 * share, fillOpacity: 0.1 * share };
    const shape = L.polygon(ringNear(map.getCenter().lng, hit.corners), { ...style, className: "footprint", bubblingMouseEvents: false });
    return Object.assign(shape.on("click", () => openItem(hit.id)), { ids: [hit.id] });
  });
  const markers = clusters.map((cluster) => {
    const members = cluster.members.map(({ thing }) => thing);
    const [best] = members;
    // A photo's place is a point, which no zoom makes larger.
    const choose = map.getZoom() >= POINT_ZOOM ? () => openItem(best.id) : members.length === 1 ? () => goToHit(map, best) : null;
    return Object.assign(marker(map, cluster, "hit", choose), { ids: members.map((hit) => hit.id) });
  });
  return [...footprints, ...markers];
}
