// Between the API's degrees and Leaflet's map, on which the world repeats every 360°.

import * as L from "../../../leaflet/leaflet-src.esm.js";

export { L };

/** The whole turns that bring a longitude nearest to another. */
const turnsTo = (target, longitude) => 360 * Math.round((target - longitude) / 360);

/** West, south, east and north as Leaflet's bounds, on the copy of the world that is nearest to a longitude. */
export function boundsNear(longitude, [west, south, east, north]) {
  if (east < west) east += 360;
  const shift = turnsTo(longitude, (west + east) / 2);
  return L.latLngBounds([south, west + shift], [north, east + shift]);
}

export const ringNear = (longitude, ring) => ring.map(([x, y]) => [y, x + turnsTo(longitude, ring[0][0])]);

export const union = (all) => L.latLngBounds(all.flatMap((bounds) => [bounds.getSouthWest(), bounds.getNorthEast()]));

/** The narrowest bounds around things that have `bounds`: across the antimeridian if that is shorter. */
export function around(things) {
  const [usual, pacific] = [0, 180].map((longitude) => union(things.map(({ bounds }) => boundsNear(longitude, bounds))));
  const width = (bounds) => bounds.getEast() - bounds.getWest();
  return width(pacific) < width(usual) - 1 ? pacific : usual;
}

export function asBbox(bounds) {
  const wholeWorld = bounds.getEast() - bounds.getWest() >= 360;
  const [west, east] = wholeWorld ? [-180, 180] : [bounds.getSouthWest().wrap().lng, bounds.getNorthEast().wrap().lng];
  return [west, bounds.getSouth(), east, bounds.getNorth()].map((degrees) => degrees.toFixed(6)).join();
}

export const sizeInPixels = (map, bounds) => map.project(bounds.getSouthWest()).distanceTo(map.project(bounds.getNorthEast()));
