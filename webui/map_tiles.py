"""Drawing Web Mercator tiles of a collection's own imagery, so that the map needs no network."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from retrieval.errors import ImageError
from retrieval.imagery.georeference import Georeference
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.search.snapshot import Snapshot
from retrieval.store.items import FileRecord
from webui.service import Cache

SIDE = 256
MAX_LATITUDE = 85.06
CHUNK = 4096
"""A file without overviews is shrunk by squares of this side, as zoomed-out tiles need them."""
PIXELS_PER_REQUEST = 4 * CHUNK**2
"""How much one request may shrink. What is left is drawn grey, and shrunk when the tile is asked for again."""
PIXELS_PER_OPENING = 2**15
"""What opening a file is counted as."""
MAX_OUTLINES = 5000
PENDING = np.array([128, 128, 128, 255], np.uint8)


class Tile(NamedTuple):
    z: int
    x: int
    y: int

    def degrees(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The longitudes and latitudes of pixels' centres."""
        across, down = (
            (start + (pixels + 0.5) / SIDE) / 2**self.z for start, pixels in zip(self[1:], (columns, rows), strict=True)
        )
        return 360 * across - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * down))))


class MapBoxes:
    """Bounds in degrees, projected once. A box across the antimeridian is held twice, once for each side."""

    def __init__(self, bounds: np.ndarray) -> None:
        west, south, east, north = bounds.reshape(-1, 4).T
        east = east + 360 * (east < west)
        top, bottom = 0.5 - np.arcsinh(np.tan(np.radians(np.clip([north, south], -MAX_LATITUDE, MAX_LATITUDE)))) / (
            2 * np.pi
        )
        boxes = np.array([west / 360 + 0.5, top, east / 360 + 0.5, bottom])
        crossing = np.flatnonzero(east > 180)
        self._rows = np.concatenate([np.arange(len(west)), crossing])
        self._boxes = np.hstack([boxes, boxes[:, crossing] - [[1], [0], [1], [0]]])

    def on(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """The rows [N] of the boxes that touch a tile, and their x0, y0, x1, y1 [N, 4] in its pixels."""
        left, top, right, bottom = np.array([tile.x, tile.y, tile.x + 1, tile.y + 1]) / 2**tile.z
        x0, y0, x1, y1 = self._boxes
        found = np.flatnonzero((x0 <= right) & (x1 >= left) & (y0 <= bottom) & (y1 >= top))
        return self._rows[found], (self._boxes[:, found].T - (left, top, left, top)) * SIDE * 2**tile.z


class PlacedFiles:
    """The files that have a place, bottom first: finer imagery lies on coarser, and newer on older."""

    def __init__(self, files: Sequence[FileRecord]) -> None:
        self.files = sorted(files, key=lambda file: (-_resolution_step(file), file.date or "", file.path))
        self.days = np.array([(file.date or "")[:10] for file in self.files])
        self.boxes = MapBoxes(np.array([file.bounds for file in self.files]))

    def outlines(self) -> list[dict[str, Any]]:
        """The bounds, date and number of files. In a large collection, neighbours of one date share an outline."""
        bounds = np.array([file.bounds for file in self.files]).reshape(-1, 4)
        bounds[:, 2] += 360 * (bounds[:, 2] < bounds[:, 0])
        groups, cell = np.arange(len(bounds)), 2.0**-10
        day_numbers = np.unique(self.days, return_inverse=True)[1]
        while groups.max(initial=0) >= MAX_OUTLINES and cell < 360:
            groups = np.unique(np.column_stack([day_numbers, bounds[:, :2] // cell]), axis=0, return_inverse=True)[1]
            cell *= 4
        order = np.argsort(groups, kind="stable")
        return [
            {
                "bounds": [*bounds[rows, :2].min(0), *bounds[rows, 2:].max(0)],
                "date": self.days[rows[0]] or None,
                "files": len(rows),
            }
            for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
            if len(rows)
        ]


def _resolution_step(file: FileRecord) -> float:
    """Files of nearly one resolution share a step, so that their dates order them."""
    return round(math.log2(file.metres)) if file.metres else math.inf


class DrawnTile(NamedTuple):
    image: Image.Image
    pending: bool
    """Some of its imagery is still to be shrunk."""
    unreadable: bool
    """Some of its files could not be read."""


@dataclass(frozen=True)
class _Header:
    georeference: Georeference | None
    shrink: int
    """How many times smaller the file's cached copy is."""
    chunk: int
    has_overviews: bool

    @classmethod
    def of(cls, image: ImageReader) -> "_Header":
        longest = max(image.width, image.height)
        if image.has_overviews:
            return cls(image.georeference, math.ceil(longest / 32), longest, True)
        return cls(image.georeference, min(16, math.ceil(longest / 16)), CHUNK, False)


class _Sampler:
    """Reads files' colours for one request. Zoomed-out tiles share shrunk copies, so a file is read for them once."""

    def __init__(self, snapshot: Snapshot, cache: Cache) -> None:
        self._snapshot, self._cache, self._budget = snapshot, cache, PIXELS_PER_REQUEST
        self.pending = False

    def sample(self, file: FileRecord, longitudes: np.ndarray, latitudes: np.ndarray, reduction: float) -> np.ndarray:
        """A file's RGBA [N, 4] at places that lie `reduction` of its pixels apart."""
        colours = np.zeros((len(longitudes), 4), np.uint8)
        with ExitStack() as stack:
            image = cache(
                lambda: stack.enter_context(open_image(self._snapshot.path_of(file.path), self._snapshot.bands))
            )
            header = self._cached(file, PIXELS_PER_OPENING, lambda: _Header.of(image()))
            if not header:
                return colours + PENDING
            if not header.georeference:
                return colours
            points = header.georeference.to_pixels(longitudes, latitudes).T
            inside = ((points >= 0) & (points < (file.width, file.height))).all(1)
            points = points[inside]
            if len(points) and reduction >= header.shrink:
                colours[inside] = self._from_shrunk(file, header, image, points)
            elif len(points):
                box = (*points.min(0).astype(int).tolist(), *(points.max(0).astype(int) + 1).tolist())
                colours[inside] = _colours_at(points, box, _read(image(), box, max(1, reduction / 1.5)))
        return colours

    def _from_shrunk(
        self, file: FileRecord, header: _Header, image: Callable[[], ImageReader], points: np.ndarray
    ) -> np.ndarray:
        colours = np.tile(PENDING, (len(points), 1))
        corners = (points // header.chunk).astype(int) * header.chunk
        for x, y in np.unique(corners, axis=0).tolist():
            box = (x, y, min(x + header.chunk, file.width), min(y + header.chunk, file.height))
            cost = 0 if header.has_overviews else (box[2] - x) * (box[3] - y)
            key = (file, box, str(self._snapshot.bands))
            if (shrunk := self._cached(key, cost, lambda box=box: _read(image(), box, header.shrink))) is not None:
                here = (corners == (x, y)).all(1)
                colours[here] = _colours_at(points[here], box, shrunk)
        return colours

    def _cached(self, key: Hashable, cost: int, make: Callable[..., Any]) -> Any:
        """None if it is not in the cache and the budget is spent."""
        if (value := self._cache.get(key)) is None:
            if self._budget <= 0:
                self.pending = True
                return None
            self._budget -= cost
            self._cache.put(key, value := make())
        return value


def _read(image: ImageReader, box: PixelBox, shrink: float) -> np.ndarray:
    width, height = (min(2 * SIDE, math.ceil(side / shrink)) for side in (box[2] - box[0], box[3] - box[1]))
    return np.asarray(image.read(box, (width, height)).convert("RGBA"))


def _colours_at(points: np.ndarray, box: PixelBox, pixels: np.ndarray) -> np.ndarray:
    """Of `pixels`, which show `box` of a file, those at some of the file's points [N, 2]."""
    columns, rows = ((points - box[:2]) / np.subtract(box[2:], box[:2]) * pixels.shape[1::-1]).astype(int).T
    return np.asarray(pixels[rows, columns])


def draw_imagery(placed: PlacedFiles, tile: Tile, day: str | None, snapshot: Snapshot, shrunk: Cache) -> DrawnTile:
    """Files of `day` are lifted above the others."""
    found, boxes = placed.boxes.on(tile)
    spans = np.ceil(boxes - 0.5).clip(0, SIDE).astype(int)  # The pixels whose centres lie in each box.
    order = np.lexsort([found, placed.days[found] == day])[::-1]
    pixels, unreadable = np.zeros((SIDE, SIDE, 4), np.uint8), False
    sampler = _Sampler(snapshot, shrunk)
    for place in order[(spans[order, 2:] > spans[order, :2]).all(1)]:
        file, (x0, y0, x1, y1) = placed.files[found[place]], spans[place]
        rows, columns = np.argwhere(pixels[y0:y1, x0:x1, 3] == 0).T + np.array([[y0], [x0]])
        if not len(rows):
            continue
        reduction = math.sqrt(file.width * file.height / np.prod(boxes[place, 2:] - boxes[place, :2]))
        try:
            colours = sampler.sample(file, *tile.degrees(columns, rows), reduction)
        except ImageError:
            unreadable = True
            continue
        solid = colours[:, 3] > 200
        pixels[rows[solid], columns[solid]] = colours[solid] | np.array([0, 0, 0, 255], np.uint8)
    return DrawnTile(Image.fromarray(pixels), sampler.pending, unreadable)
