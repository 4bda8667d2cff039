"""Reading each file's header, to know the work before doing it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from indexer.building.options import BuildOptions
from indexer.building.tiling import WHOLE, count_tiles, tile_sides
from retrieval.errors import ImageError
from retrieval.imagery.georeference import Bounds
from retrieval.imagery.open import open_image
from retrieval.imagery.photo import Photo
from retrieval.imagery.video import duration, frame_at, is_video

TILES_A_PART = 256
LARGEST_ON_A_CARD = 4096
"""A longer JPEG is better shrunk while it is decoded, which only Pillow does."""


class Survey(NamedTuple):
    path: str
    width: int
    height: int
    metres: float | None = None
    bounds: Bounds | None = None
    acquired: str | None = None
    sides: Sequence[int] = (WHOLE,)
    views: int = 1
    parts: int = 1
    """A raster's tiles are encoded, and committed, in parts of TILES_A_PART. Other files are one part."""
    jpeg_bytes: int = 0
    """The size of a whole JPEG that a card can decode."""


class Part(NamedTuple):
    file: Survey
    number: int = 0

    @property
    def is_last(self) -> bool:
        return self.number == self.file.parts - 1

    @property
    def first_view(self) -> int:
        return self.number * TILES_A_PART

    @property
    def planned_views(self) -> int:
        return self.file.views - self.first_view if self.is_last else TILES_A_PART


def survey(root: Path, path: str, captioned: bool, options: BuildOptions) -> Survey | ImageError:
    try:
        if is_video(path):
            frame, views = frame_at(root / path, 0), math.ceil(duration(root / path) / options.every)
            return Survey(path, frame.width, frame.height, views=max(1, views))
        with open_image(root / path, options.bands) as picture:
            width, height, place = picture.width, picture.height, picture.georeference
            metres = (place.metres_per_pixel(width / 2, height / 2) or 0.0) if place else None
            bounds = footprint.bounds if (footprint := picture.footprint()) else None
            sides = tile_sides(options.tile, path, captioned, width, height, metres)
            views = count_tiles(width, height, sides)
            parts, jpeg_bytes = math.ceil(views / TILES_A_PART), 0
            if isinstance(picture, Photo):
                suits_a_card = sides == [WHOLE] and max(width, height) <= LARGEST_ON_A_CARD
                parts, jpeg_bytes = 1, picture.plain_jpeg_bytes if suits_a_card else 0
            acquired = picture.acquired.isoformat() if picture.acquired else None
            return Survey(path, width, height, metres, bounds, acquired, sides, views, parts, jpeg_bytes)
    except ImageError as error:
        return error
