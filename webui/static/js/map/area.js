// The area filter on the map: showing it, and drawing a box or a polygon.

import { json } from "../api.js";
import { byId, element } from "../dom.js";
import { navigate, state, watch } from "../state.js";
import { uploadArea } from "../upload.js";
import { L, around, asBbox, boundsNear, ringNear } from "./geometry.js";
import { goTo } from "./shapes.js";

const NEAR_PIXELS = 8;
const MAX_CORNERS_IN_ADDRESS = 60;
const STYLE = { className: "area", fill: false, interactive: false };

export function setUpArea(map) {
  const shown = L.featureGroup().addTo(map);
  let drawn;
  setUpDrawing(map, (changes) => navigate({ bbox: null, within: null, ...(drawn = changes) }));
  watch(({ query }) => [query.bbox, query.within], async (bbox, within) => {
    // The search itself reports an area that is malformed or has expired.
    const rings = await ringsOf(bbox, within).catch(() => []);
    if (state.query.bbox !== bbox || state.query.within !== within) return;
    shown.clearLayers();
    if (!rings.length) return;
    const extent = around(rings.map((ring) => ({ bounds: asBbox(L.latLngBounds(ringNear(0, ring))).split(",").map(Number) })));
    if (drawn?.bbox !== bbox || drawn?.within !== within) goTo(map, extent);
    shown.addLayer(L.polyline(rings.map((ring) => ringNear(map.getCenter().lng, ring)), STYLE));
  });
}

/** The outlines of the filter's areas, as lists of longitude and latitude. */
async function ringsOf(bbox, within) {
  const rings = bbox ? L.rectangle(boundsNear(0, bbox.split(",").map(Number))).toGeoJSON().geometry.coordinates : [];
  if (!within) return rings;
  const { type, coordinates } = within.startsWith("{") ? JSON.parse(within) : await json(`area/${encodeURIComponent(within)}`);
  return [...rings, ...(type === "Polygon" ? coordinates : type === "MultiPolygon" ? coordinates.flat() : [])];
}

function setUpDrawing(map, onDrawn) {
  // While it is there, this sheet takes the mouse from the map and its shapes, but not from the zoom buttons.
  const sheet = element("div", { className: "drawing-sheet", tabIndex: -1 });
  L.DomEvent.disableClickPropagation(sheet);
  const sketch = L.polygon([], STYLE);
  const offset = (place, event) => map.latLngToContainerPoint(place).subtract(map.mouseEventToContainerPoint(event));
  const isNear = (place, event) => place && offset(place, event).distanceTo([0, 0]) < NEAR_PIXELS;
  let [tool, corners] = [null, []];

  function choose(wanted) {
    [tool, corners] = [wanted, []];
    for (const name of ["box", "polygon"]) byId(`draw-${name}`).ariaPressed = name === tool;
    byId("drawing-hint").textContent = tool ? `${byId(`draw-${tool}`).title}. Escape cancels.` : "";
    tool ? map.getContainer().append(sheet) : sheet.remove();
    tool ? sketch.setLatLngs([]).addTo(map) : sketch.remove();
  }

  function endBox(event) {
    const { x, y } = offset(corners[0], event);
    const bbox = asBbox(L.latLngBounds(corners[0], map.mouseEventToLatLng(event)));
    if (Math.min(Math.abs(x), Math.abs(y)) < NEAR_PIXELS) return choose("box");
    choose(null);
    onDrawn({ bbox });
  }

  function endPolygon() {
    if (corners.length < 3) return;
    const turns = corners[0].wrap().lng - corners[0].lng;
    const within = JSON.stringify(L.polygon(corners.map(({ lat, lng }) => [lat, lng + turns])).toGeoJSON().geometry);
    if (corners.length <= MAX_CORNERS_IN_ADDRESS) onDrawn({ within });
    else uploadArea(new File([within], "polygon.geojson"));
    choose(null);
  }

  for (const name of ["box", "polygon"]) byId(`draw-${name}`).onclick = () => choose(name === tool ? null : name);
  addEventListener("keydown", ({ key }) => (key === "Escape" ? choose(null) : key === "Enter" && endPolygon()));
  sheet.onpointerdown = (event) => {
    sheet.setPointerCapture(event.pointerId);
    if (tool === "box") corners = [map.mouseEventToLatLng(event)];
  };
  sheet.onpointermove = (event) => {
    const places = [...corners, map.mouseEventToLatLng(event)];
    if (corners.length) sketch.setLatLngs(tool === "box" ? L.rectangle(places).getLatLngs() : places);
  };
  sheet.onpointerup = (event) => {
    if (tool === "box") return corners.length && endBox(event);
    // A click on the first corner ends a polygon, and so does a double click.
    if (isNear(corners[0], event) || isNear(corners.at(-1), event)) return endPolygon();
    corners.push(map.mouseEventToLatLng(event));
    sketch.setLatLngs(corners);
  };
}
