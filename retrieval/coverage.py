"""How much ground a set of footprints covers, with overlaps counted once.

A polygon union of 100,000 tiles takes many seconds. So the footprints' own areas are summed exactly, and the sum is
scaled by the share of it that is not overlap. That share is measured along lines of latitude, where a union takes
one sort.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from retrieval.areas import touching, wrapped

EQUATOR_KM = 6378.137
ECCENTRICITY_SQUARED = 0.00669438
MIN_CROSSINGS = 50_000
MAX_CROSSINGS = 4_000_000
"""How many times the lines cross a footprint in all."""
BLOCK = 4096
"""Outlines to convert at once, so that the work stays in the CPU's cache."""
_IRRATIONAL = 0.9**0.5  # Keeps the lines from falling in step with rows of tiles.


class Edges(NamedTuple):
    """The sides of anticlockwise rings. x is longitude, and y is such that the map is equal-area, in km²."""

    x0: np.ndarray
    y0: np.ndarray
    x1: np.ndarray
    y1: np.ndarray
    group: np.ndarray


def edges_of(outlines: np.ndarray, groups: np.ndarray, clip: Geometry | None = None) -> list[Edges]:
    """`outlines` is [N, 4, 2] in degrees. With `clip`, which they must all touch, only what lies in it is kept."""
    cut = outlines[..., 0].max(1) > 180 if outlines.max(initial=0) > 180 else np.zeros(len(outlines), bool)
    if clip is not None:
        cut |= touching(shapely.boundary(shapely.multipolygons(_polygons_in([clip])[0])), outlines)
    parts = [_ring_edges(shapes_of(outlines[cut], clip), groups[cut])] if cut.any() else []
    if parts:
        outlines, groups = outlines[~cut], groups[~cut]
    x, y = points = np.empty((2, 4, len(outlines)))
    for start in range(0, len(outlines), BLOCK):
        across, up = block = points[..., start : start + BLOCK]
        block[:] = outlines[start : start + BLOCK].T
        up[:] = _equal_area(up)
        clockwise = (across[2] - across[0]) * (up[3] - up[1]) < (across[3] - across[1]) * (up[2] - up[0])
        block[..., clockwise] = block[:, ::-1, clockwise]
    return [*parts, *(Edges(x[side - 1], y[side - 1], x[side], y[side], groups) for side in range(4))]


def merged_km2(edges: Sequence[Edges], groups: int) -> np.ndarray:
    """The area of the union of each group's rings, on the WGS 84 ellipsoid."""
    area, height, sides = np.zeros((3, groups))
    low, high = np.full(groups, np.inf), np.full(groups, -np.inf)
    for x0, y0, x1, y1, group in edges:
        rise = y1 - y0
        area += np.bincount(group, (x0 + x1) * rise, groups) / 2
        height += np.bincount(group, np.abs(rise), groups) / 2
        sides += np.bincount(group, minlength=groups)
        np.minimum.at(low, group, y0)
        np.maximum.at(high, group, y0)
    if not (several := (sides > 4) & (height > 0)).any():
        return np.asarray(area.clip(0))
    rings = np.where(several, sides / 4, 0)
    crossings = np.maximum.reduce([rings / 2, 200 * np.sqrt(rings), several * MIN_CROSSINGS / several.sum()])
    crossings *= min(1, MAX_CROSSINGS / crossings.sum()) * _IRRATIONAL
    low, extent = np.where(several, low, 0), np.where(several, high - low, 1)
    lines_per_y = np.minimum(crossings / np.where(several, height, 1), 2**30 / groups / extent)
    first_lines = np.concatenate([[0], np.cumsum(np.ceil(extent * lines_per_y) + 2)])

    events = np.concatenate([_crossings(part, low, lines_per_y, first_lines) for part in edges])
    events.sort()
    depth = np.cumsum(1 - 2 * (events[:-1] & 1))
    lengths = np.diff(events >> 1) * (depth > 0)
    group = np.searchsorted(first_lines, events[:-1] >> 32, "right") - 1
    merged, summed = np.bincount(group, lengths, groups), np.bincount(group, lengths * depth, groups)
    return np.asarray(area.clip(0) * np.divide(merged, summed, out=np.ones(groups), where=summed > 0))


def shapes_of(outlines: np.ndarray, clip: Geometry | None = None) -> np.ndarray:
    """Each outline as a geometry, cut in two at the antimeridian."""
    shapes: np.ndarray = shapely.polygons(outlines)
    for row in np.flatnonzero(outlines[..., 0].max(1, initial=0) > 180):
        shapes[row] = wrapped(shapes[row])
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid])
    return shapes if clip is None else np.asarray(shapely.intersection(shapes, clip))


def _crossings(edges: Edges, low: np.ndarray, lines_per_y: np.ndarray, first_lines: np.ndarray) -> np.ndarray:
    """Each crossing as one integer that sorts by line, then by longitude. Its last bit is 1 on the way out."""
    x0, y0, x1, y1, group = edges
    bottom, scale = low[group], lines_per_y[group]
    start, end = (y0 - bottom) * scale + 0.5, (y1 - bottom) * scale + 0.5
    first = np.ceil(np.minimum(start, end))
    counts = (np.ceil(np.maximum(start, end)) - first).astype(np.intp)
    crossing = np.flatnonzero(counts)
    counts = counts[crossing]
    edge = np.repeat(crossing, counts)
    line = first[edge] + np.arange(len(edge)) - np.repeat(np.cumsum(counts) - counts, counts)
    start, end, x0 = start[edge], end[edge], x0[edge]
    x = x0 + (line - start) / (end - start) * (x1[edge] - x0)
    place = ((x + 180) * ((2**31 - 1) / 360)).clip(0, 2**31 - 1).astype(np.int64)
    return np.asarray((line + first_lines[group[edge]]).astype(np.int64) << 32 | place << 1 | (end > start))


def _ring_edges(shapes: np.ndarray, groups: np.ndarray) -> Edges:
    polygons, owner = _polygons_in(shapes)
    rings, polygon = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y, side = points[:, 0], _equal_area(points[:, 1]), np.flatnonzero(ring[:-1] == ring[1:])
    return Edges(x[side], y[side], x[side + 1], y[side + 1], groups[owner[polygon[ring[side]]]])


def _polygons_in(shapes: np.ndarray | list[Geometry]) -> tuple[np.ndarray, np.ndarray]:
    """The polygons among the parts of these shapes, and the position of the shape that each is from."""
    parts, outer = shapely.get_parts(shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)  # A collection can hold a multipolygon.
    polygonal = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    return parts[polygonal], outer[inner[polygonal]]


def _equal_area(latitude: np.ndarray) -> np.ndarray:
    """The km² between the equator and a latitude, for one degree of longitude."""
    sine = np.sin(np.radians(latitude))
    flattening = ECCENTRICITY_SQUARED * sine * sine
    scale = np.radians(1) * EQUATOR_KM**2 * (1 - ECCENTRICITY_SQUARED)
    return np.asarray(scale * sine * (1 + flattening * (2 / 3 + 3 / 5 * flattening)))
