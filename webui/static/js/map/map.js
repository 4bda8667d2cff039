// The map: the collection's own imagery, with the outlines of its files and the hits.

import { format, tabOf } from "../address.js";
import { commitOf, json, search } from "../api.js";
import { byId, fill } from "../dom.js";
import { isLoading } from "../search.js";
import { navigate, searchAfresh, showToast, state, watch } from "../state.js";
import { counted, dayOf } from "../text.js";
import { setUpArea } from "./area.js";
import { L, around, asBbox, boundsNear, sizeInPixels } from "./geometry.js";
import { MIN_PIXELS, fileShapes, goTo, goToHit, hitShapes } from "./shapes.js";
import { MAX_ZOOM, tileLayer } from "./tiles.js";

const WORLD_UP_TO_ZOOM = 9;
const DOUBLE_CLICK_MILLISECONDS = 300;
const report = (error) => showToast(`Map: ${error.message}`);

let map, shapes, showImagery, showMatches;
/** The files' outlines, bottom first; and the date whose files are lifted above the others. */
let [files, date] = [[], undefined];

export async function setUpMap() {
  map = L.map("map", { attributionControl: false, maxZoom: MAX_ZOOM, zoomSnap: 0.25, trackResize: false }).fitWorld();
  new ResizeObserver(() => byId("map").clientWidth && map.invalidateSize()).observe(byId("map"));
  shapes = L.featureGroup().addTo(map);
  [showImagery, showMatches] = [tileLayer(map, "imagery", 2), tileLayer(map, "matches", 3)];
  addBackground(state.collection.basemap).catch(report);
  await loadFiles();
  if (files.length) goTo(map, around(files));

  const commit = commitOf(state.collection);
  watch(({ collection }) => [commitOf(collection)], (latest) => latest === commit || loadFiles().then(draw));
  setUpArea(map);
  followHits();
  watch(({ results, query }) => [results.key, results.hits, query.match], draw);
  map.on("moveend", draw);
  byId("map-date").onchange = ({ target }) => {
    date = target.value;
    draw();
  };
  byId("show-matches").onclick = () => navigate({ match: state.query.match ? null : "on" }, { replace: true });
  linkShapesAndCards();
  searchOnClick();
}

const inView = ({ bounds }) => map.getBounds().intersects(boundsNear(map.getCenter().lng, bounds));
const isVisible = (thing) => inView(thing) && sizeInPixels(map, boundsNear(0, thing.bounds)) >= MIN_PIXELS.hit;
const loadFiles = () => json("map/files").then((answer) => (files = answer.files), report);

async function addBackground(basemap) {
  if (basemap) return L.tileLayer(basemap, { maxZoom: MAX_ZOOM, maxNativeZoom: 19 }).addTo(map);
  const countries = await json("map/world");
  const pane = map.createPane("world");
  for (const turn of [-360, 0, 360]) {
    L.geoJSON(countries, { pane: "world", interactive: false, className: "land", coordsToLatLng: ([x, y]) => [y, x + turn] }).addTo(map);
  }
  // Close up, so coarse a coast would put a port at sea.
  map.on("zoomend", () => (pane.hidden = map.getZoom() > WORLD_UP_TO_ZOOM)).fire("zoomend");
}

/** Go to the best hits of a new search, and to a hit that is opened or located, with its date's imagery. */
function followHits() {
  watch(({ results }) => [results.hits.find((hit) => hit.bounds)], (best) => {
    if (!best) return;
    date = dayOf(best.date);
    if (!inView(best) && !state.query.bbox && !state.query.within) goTo(map, around(state.results.hits.filter((hit) => hit.bounds).slice(0, 10)));
  });
  watch(({ query, results }) => [results.hits.find((hit) => hit.bounds && String(hit.id) === query.open)], (hit) => hit && reveal(hit, !isVisible(hit)));
  watch(({ located }) => [located], (located) => located && reveal(located.hit, true));
}

function reveal(hit, move) {
  date = dayOf(hit.date) ?? date;
  if (move) goToHit(map, hit);
  draw();
}

/** The date of the file that is on top at a place. The server stacks files in the same way. */
function dateAt(place, among) {
  const here = among.filter(({ bounds }) => boundsNear(place.lng, bounds).contains(place));
  return (here.find((file) => file.date && file.date === date) ?? here.at(-1))?.date;
}

function draw() {
  const visibleFiles = files.filter(isVisible);
  drawLayers([...new Set(visibleFiles.map((file) => file.date))].filter(Boolean).sort());
  if (!isLoading(state) || state.results.hits.length) drawShapes(state.results.hits, visibleFiles);
}

function drawLayers(dates) {
  const { collection, parameters, query } = state;
  fill(byId("map-date"), dates.map((day) => new Option(day)));
  Object.assign(byId("map-date"), { value: dates.includes(date) ? date : dates.at(-1), hidden: dates.length < 2 });
  const layer = format({ date: dates.length > 1 ? date : null, v: commitOf(collection) });
  const canMatch = Boolean(parameters) && tabOf(query) !== "changes";
  const matching = canMatch && Boolean(query.match);
  showImagery(`map/{z}/{x}/{y}?${layer}`);
  showMatches(matching ? `map/matches/{z}/{x}/{y}?${parameters}&${layer}` : null);
  Object.assign(byId("show-matches"), { ariaPressed: matching, hidden: !canMatch });
}

function drawShapes(hits, visibleFiles) {
  function isUnderOtherDate(hit) {
    const shown = hit.date && isVisible(hit) && dateAt(boundsNear(0, hit.bounds).getCenter(), visibleFiles);
    return shown && shown !== dayOf(hit.date);
  }
  const placed = hits.filter((hit) => hit.corners);
  const drawn = placed.filter((hit) => !isUnderOtherDate(hit));
  shapes.clearLayers();
  for (const shape of [...fileShapes(map, files), ...hitShapes(map, drawn)]) shapes.addLayer(shape);
  const leftOut = { "with no place": hits.length - placed.length, "of other dates": placed.length - drawn.length };
  const reasons = Object.entries(leftOut).filter(([, count]) => count).map(([reason, count]) => `${counted(count, "hit")} ${reason}`);
  byId("not-shown").textContent = reasons.length ? `Not shown: ${reasons.join(", ")}` : "";
}

function linkShapesAndCards() {
  shapes.on("mouseover mouseout", ({ type, propagatedFrom: { ids = [] } }) => {
    for (const card of byId("grid").children) card.classList.toggle("pointed", type === "mouseover" && ids.includes(Number(card.dataset.id)));
  });
  byId("results").onpointerover = ({ target }) => {
    const id = Number(target.closest(".card")?.dataset.id);
    shapes.eachLayer((shape) => shape.getElement().classList.toggle("pointed", Boolean(shape.ids?.includes(id))));
  };
}

function searchOnClick() {
  let timer;
  map.on("click dblclick", ({ type, latlng }) => {
    clearTimeout(timer);
    if (type === "click") timer = setTimeout(() => searchLike(latlng).catch(report), DOUBLE_CLICK_MILLISECONDS);
  });
}

/** Search for the tile that is most nearly centred on a place. */
async function searchLike(place) {
  const day = dateAt(place, files);
  const { hits } = await search(format({ bbox: asBbox(L.latLngBounds(place, place)), after: day, before: day }), { k: 1000 });
  const reach = ({ bounds }) => Math.max(...["getSouthWest", "getNorthEast"].map((corner) => place.distanceTo(boundsNear(place.lng, bounds)[corner]())));
  const [nearest] = hits.toSorted((one, other) => reach(one) - reach(other));
  if (nearest) searchAfresh({ like: nearest.id, in: tabOf(state.query) === "captions" ? "captions" : null, label: null });
  else showToast("There is no indexed imagery at that place.");
}
