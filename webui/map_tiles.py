"""Drawing a collection's own imagery as Web Mercator tiles, so that the map needs no network."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from retrieval.search.reader import Reader
from retrieval.search.snapshot import Snapshot
from retrieval.store import items

SIDE = 256
MOST_FILES_A_TILE = 64


class PlacedFiles(NamedTuple):
    paths: list[str]
    """Coarsest first, so that finer imagery is drawn on top."""
    boxes: np.ndarray
    """[N, 4] in degrees. East passes 180 where a file crosses the antimeridian."""


def placed_files(reader: Reader) -> PlacedFiles:
    files = items.placed_files(reader.catalog)
    boxes = np.array([file.bounds for file in files]).reshape(-1, 4)
    boxes[:, 2] += 360 * (boxes[:, 2] < boxes[:, 0])
    return PlacedFiles([file.path for file in files], boxes)


def render_tile(snapshot: Snapshot, files: PlacedFiles, z: int, x: int, y: int) -> Image.Image:
    centres = (np.arange(SIDE) + 0.5) / SIDE
    longitudes = (x % 2**z + centres) / 2**z * 360 - 180
    latitudes = np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * np.minimum((y + centres) / 2**z, 1)))))
    tile, drawn = np.zeros((SIDE, SIDE, 4), np.uint8), 0
    for place in np.flatnonzero((files.boxes[:, 1] <= latitudes[0]) & (files.boxes[:, 3] >= latitudes[-1])):
        west, south, east, north = files.boxes[place]
        covered = np.outer((latitudes >= south) & (latitudes <= north), (longitudes - west) % 360 <= east - west)
        if covered.any() and (drawn := drawn + 1) <= MOST_FILES_A_TILE:
            rows, columns = np.nonzero(covered)
            with suppress(ImageError), open_image(snapshot.imagery / files.paths[place], snapshot.bands) as picture:
                colours = _sample(picture, longitudes[columns], latitudes[rows])
                solid = colours[:, 3] > 200
                tile[rows[solid], columns[solid]] = colours[solid]
    return Image.fromarray(tile)


def _sample(picture: ImageReader, longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    """The picture's RGBA at each place, [N, 4]."""
    colours = np.zeros((len(longitudes), 4), np.uint8)
    if not picture.georeference:
        return colours
    points = picture.georeference.to_pixels(longitudes, latitudes).T
    inside = ((points >= 0) & (points < (picture.width, picture.height))).all(1)
    if inside.any():
        low, high = points[inside].min(0).astype(int), points[inside].max(0).astype(int) + 1
        side = int(np.clip(1.5 * np.sqrt(inside.sum()), 2, 2 * SIDE))
        source = np.asarray(picture.read((*low.tolist(), *high.tolist()), (side, side)).convert("RGBA"))
        columns, rows = ((points[inside] - low) * side / (high - low)).astype(int).T
        colours[inside] = source[rows, columns]
    return colours
