"""Between a file's pixels and degrees on the Earth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

Box = tuple[float, float, float, float]

Bounds = tuple[float, float, float, float]
"""West, south, east, north in degrees. West exceeds east across the antimeridian, as in GeoJSON."""

Corners = tuple[tuple[float, float], ...]
"""Longitude and latitude of a box's top left, bottom left, bottom right and top right corners."""

DEGREES = "EPSG:4326"
EARTH_RADIUS = 6_371_008.8
POINTS_PER_SIDE = 8
CONTROL_POINT_PIXELS = 2
"""How far control points may stray from a flat grid before the grid would give wrong places."""


@dataclass(frozen=True)
class Footprint:
    bounds: Bounds
    corners: Corners


@dataclass(frozen=True)
class Position:
    """Where the camera was. Every part of the image has this one point as its footprint."""

    longitude: float
    latitude: float

    @classmethod
    def checked(cls, longitude: float, latitude: float) -> "Position | None":
        """None for numbers that are no position. A camera without a GPS fix writes zeros."""
        is_position = abs(longitude) <= 180 and abs(latitude) <= 90 and (longitude or latitude)
        return cls(longitude, latitude) if is_position else None

    @classmethod
    def from_exif(
        cls, latitude: Sequence[float], north_south: str, longitude: Sequence[float], east_west: str
    ) -> "Position | None":
        """From degrees, minutes and seconds, and the letters of the hemispheres."""
        signs = {"N": 1, "E": 1, "S": -1, "W": -1}
        angles = [
            signs.get(letter.strip()[:1].upper(), math.nan) * sum(abs(part) / 60**n for n, part in enumerate(parts))
            for parts, letter in ((longitude, east_west), (latitude, north_south))
        ]
        return cls.checked(*angles)

    @property
    def footprint(self) -> Footprint:
        point = self.longitude, self.latitude
        return Footprint((*point, *point), (point,) * 4)

    def footprints(self, boxes: Sequence[Box]) -> list[Footprint | None]:
        return [self.footprint] * len(boxes)


@dataclass(frozen=True)
class Georeference:
    crs: str
    transform: tuple[float, ...]

    @classmethod
    def of(cls, crs: Any, transform: Any, control_points: tuple[Sequence[Any], Any]) -> "Georeference | None":
        """From rasterio's transform, or from its control points if they fit a flat grid."""
        from rasterio.transform import from_gcps

        points, points_crs = control_points
        if transform.is_identity and len(points) >= 3 and not (transform := from_gcps(points)).is_degenerate:
            errors = [math.dist(~transform * (point.x, point.y), (point.col, point.row)) for point in points]
            crs = (points_crs or crs) if max(errors) <= CONTROL_POINT_PIXELS else None
        if not crs or transform.is_identity or transform.is_degenerate:
            return None
        return cls(crs.to_wkt(), tuple(transform)[:6])

    def footprints(self, boxes: Sequence[Box]) -> list[Footprint | None]:
        """Where each pixel box lies, or None if some of its outline is off the Earth."""
        rings = np.reshape(boxes, (-1, 4))[:, [[0, 0, 2, 2, 0], [1, 3, 3, 1, 1]]]
        # Points along the sides, since a straight side is a curve in degrees.
        steps = np.diff(rings)[..., None] * np.arange(POINTS_PER_SIDE) / POINTS_PER_SIDE
        points = (rings[..., :4, None] + steps).reshape(len(boxes), 2, 4 * POINTS_PER_SIDE)
        outlines = self.to_degrees(points[:, 0].ravel(), points[:, 1].ravel()) if boxes else None
        if outlines is None:  # PROJ refuses all points if it refuses one.
            return [None] if len(boxes) == 1 else [self.footprints([box])[0] for box in boxes]
        longitudes, latitudes = outlines.reshape(2, len(boxes), -1)
        longitudes = np.unwrap(np.hstack([longitudes, longitudes[:, :1]]), period=360)
        return list(map(_footprint, longitudes.tolist(), latitudes.tolist()))

    def pixel_box(self, bounds: Bounds) -> Box | None:
        """The pixels around an area, or None if the file's projection does not reach all of it."""
        west, south, east, north = bounds
        grid = np.meshgrid(np.linspace(west, east + 360 * (east < west), 17), np.linspace(south, north, 17))
        points = self.to_pixels(grid[0].ravel(), grid[1].ravel())
        return (*points.min(1).tolist(), *points.max(1).tolist()) if np.isfinite(points).all() else None

    def metres_per_pixel(self, x: float, y: float) -> float | None:
        """Measured on the ground at a pixel, since a projection's own metres may be stretched."""
        points = self.to_degrees(np.array([x, x + 1, x]), np.array([y, y, y + 1]))
        if points is None:
            return None
        longitudes, latitudes = np.radians(np.unwrap(points[0], period=360)), np.radians(points[1])
        east, north = (longitudes[1:] - longitudes[0]) * math.cos(latitudes[0]), latitudes[1:] - latitudes[0]
        return EARTH_RADIUS * math.sqrt(abs(east[0] * north[1] - east[1] * north[0])) or None

    def to_degrees(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        """Longitudes and latitudes [2, N], or None if a point is off the Earth."""
        a, b, c, d, e, f = self.transform
        points = _reproject(self.crs, DEGREES, a * columns + b * rows + c, d * columns + e * rows + f)
        return points if np.isfinite(points).all() and np.abs(points[1]).max() <= 90 + 1e-6 else None

    def to_pixels(self, longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
        """Columns and rows [2, N]; not finite where the file's projection does not reach."""
        a, b, c, d, e, f = self.transform
        with np.errstate(invalid="ignore"):
            return np.asarray(
                np.linalg.inv([[a, b], [d, e]]) @ (_reproject(DEGREES, self.crs, longitudes, latitudes) - [[c], [f]])
            )


def _footprint(longitudes: list[float], latitudes: list[float]) -> Footprint:
    """From an outline whose longitudes are unwrapped, and end with the first point again."""
    west, south, east, north = min(longitudes), min(latitudes), max(longitudes), max(latitudes)
    if abs(longitudes[-1] - longitudes[0]) > 180:  # The outline circles a pole.
        south, north = (south, 90.0) if north > -south else (-90.0, north)
    if east - west > 360 - 1e-6:
        west, east = -180, 180
    corners = zip(longitudes[:-1:POINTS_PER_SIDE], latitudes[::POINTS_PER_SIDE], strict=True)
    return Footprint((_wrap(west), south, -_wrap(-east), north), tuple((x + _wrap(west) - west, y) for x, y in corners))


def _reproject(source: str, target: str, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    try:
        return np.array(transform(_parsed(source), _parsed(target), xs, ys))
    except CPLE_BaseError:
        return np.full((2, len(xs)), np.nan)


@lru_cache(maxsize=256)
def _parsed(crs: str) -> Any:
    from rasterio.crs import CRS

    return CRS.from_user_input(crs)


def _wrap(longitude: float) -> float:
    return float(longitude if -180 <= longitude < 180 else (longitude + 180) % 360 - 180)
