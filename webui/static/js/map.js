// The map: the collection's own imagery, the hits as footprints, and a drawn box as a filter.

import { collection, mapTileUrl } from "./api.js";
import { byId } from "./dom.js";
import { hits, onHits } from "./results.js";
import * as state from "./state.js";

const MAX_ZOOM = 22;
const SMALLEST_FOOTPRINT = 6;
const corners = ([west, south, east, north]) => [[south, west], [north, east < west ? east + 360 : east]];

export function setUpMap() {
  if (!collection.bounds) return;
  const [button, pane] = [byId("show-map"), byId("map-pane")];
  let started;
  button.hidden = false;
  button.onclick = () => state.update({ map: pane.hidden ? "on" : "off" }, { replace: true });
  // Unless the address says otherwise, the map shows where most of the collection has a place and there is room.
  const byDefault = innerWidth > 800 && collection.examples.filter((hit) => hit.bounds).length > collection.examples.length / 2;
  state.onChange(async () => {
    const wanted = state.params().get("map");
    pane.hidden = wanted ? wanted === "off" : !byDefault;
    button.ariaPressed = !pane.hidden;
    if (!pane.hidden) (await (started ??= start())).invalidateSize();
  });
}

async function start() {
  const L = await import("../../leaflet/leaflet-src.esm.js");
  const map = L.map("map", { attributionControl: false, maxZoom: MAX_ZOOM, zoomSnap: 0.25 }).fitBounds(corners(collection.bounds));
  if (collection.basemap) L.tileLayer(collection.basemap, { maxZoom: MAX_ZOOM, maxNativeZoom: 19 }).addTo(map);
  L.tileLayer(mapTileUrl(), { maxZoom: MAX_ZOOM }).addTo(map);
  showFootprints(L, map);
  allowDrawing(L, map);
  return map;
}

/** A dot stands in for a footprint too small to see. */
function footprint(L, map, hit, style) {
  const [one, other] = corners(hit.bounds).map((corner) => map.project(corner));
  if (one.distanceTo(other) < SMALLEST_FOOTPRINT) return L.circleMarker(map.unproject(one), { ...style, radius: 5, fillOpacity: 0.6 });
  return L.polygon(hit.corners.map(([longitude, latitude]) => [latitude, longitude]), style);
}

function showFootprints(L, map) {
  const layer = L.featureGroup().addTo(map);
  const shapes = new Map();
  function draw() {
    const placed = hits.filter((hit) => hit.corners);
    const [high, low] = [Math.max, Math.min].map((end) => end(...placed.map((hit) => hit.score)));
    const isNewSearch = !shapes.has(String(placed[0]?.id));
    layer.clearLayers();
    shapes.clear();
    for (const hit of placed.toSorted((one, other) => one.score - other.score)) {
      const share = high > low ? (hit.score - low) / (high - low) : 1;
      const style = { color: `hsl(${260 + 150 * share} 95% 58%)`, weight: 1 + 2 * share, opacity: 0.25 + 0.75 * share, fillOpacity: 0.25 * share ** 3 };
      const shape = footprint(L, map, hit, { ...style, className: "footprint" });
      shape.on("click", () => state.update({ open: hit.id }));
      shape.on("mouseover mouseout", ({ type }) => document.querySelector(`.card[data-id="${hit.id}"]`)?.classList.toggle("pointed", type === "mouseover"));
      shapes.set(String(hit.id), shape.addTo(layer));
    }
    const best = L.latLngBounds(placed.slice(0, 10).flatMap((hit) => corners(hit.bounds)));
    if (isNewSearch && placed.length && !map.getBounds().intersects(corners(placed[0].bounds))) map.fitBounds(best, { padding: [30, 30], animate: false });
  }
  for (const [name, dashArray] of [["pointerover", "6 6"], ["pointerout", null]]) {
    byId("grid").addEventListener(name, ({ target }) => shapes.get(target.closest(".card")?.dataset.id)?.setStyle({ dashArray }).bringToFront());
  }
  onHits(draw);
  map.on("zoomend", draw);
  draw();
}

function allowDrawing(L, map) {
  const [button, surface] = [byId("draw"), map.getContainer()];
  const area = L.rectangle([[0, 0], [0, 0]], { color: "#fff", weight: 2, dashArray: "6 5", fill: false, interactive: false });
  let anchor;
  function arm(armed) {
    button.ariaPressed = surface.classList.toggle("drawing", armed);
    map.dragging[armed ? "disable" : "enable"]();
    anchor = null;
  }
  function showArea() {
    const bbox = state.params().get("bbox")?.split(",").map(Number);
    bbox?.length === 4 && bbox.every(Number.isFinite) ? area.setBounds(corners(bbox)).addTo(map) : area.remove();
  }
  button.onclick = () => arm(button.ariaPressed !== "true");
  surface.onpointerdown = (event) => (anchor = button.ariaPressed === "true" && map.mouseEventToLatLng(event));
  surface.onpointermove = (event) => anchor && area.setBounds([anchor, map.mouseEventToLatLng(event)]).addTo(map);
  surface.onpointerup = (event) => {
    if (!anchor) return;
    const drawn = L.latLngBounds(anchor, map.mouseEventToLatLng(event));
    const [southWest, northEast] = [drawn.getSouthWest().wrap(), drawn.getNorthEast().wrap()];
    const [west, east] = drawn.getEast() - drawn.getWest() >= 360 ? [-180, 180] : [southWest.lng, northEast.lng];
    arm(false);
    state.update({ bbox: [west, southWest.lat, east, northEast.lat].map((degrees) => degrees.toFixed(6)).join() });
  };
  state.onChange(showArea);
  showArea();
}
