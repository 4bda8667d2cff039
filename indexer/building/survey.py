"""Reading each file's header, to know the work before doing it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from indexer.building.options import BuildOptions
from indexer.building.tiling import WHOLE, count_tiles, tile_sides
from retrieval.errors import ImageError
from retrieval.imagery.georeference import Bounds
from retrieval.imagery.opening import open_picture
from retrieval.imagery.photo import Photo
from retrieval.imagery.video import duration, frame_at, is_video

TILES_A_PART = 256


@dataclass(frozen=True, slots=True)
class Survey:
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


def survey(root: Path, path: str, captioned: bool, options: BuildOptions) -> Survey | ImageError:
    try:
        if is_video(path):
            frame, views = frame_at(root / path, 0), math.ceil(duration(root / path) / options.every)
            return Survey(path, frame.width, frame.height, views=max(1, views))
        with open_picture(root / path, options.bands) as picture:
            width, height, place = picture.width, picture.height, picture.georeference
            metres = (place.metres_per_pixel(width / 2, height / 2) or 0.0) if place else None
            bounds = footprint.bounds if (footprint := picture.footprint()) else None
            sides = tile_sides(options.tile, path, captioned, width, height, metres)
            views = count_tiles(width, height, sides)
            parts = 1 if isinstance(picture, Photo) else math.ceil(views / TILES_A_PART)
            acquired = picture.acquired.isoformat() if picture.acquired else None
            return Survey(path, width, height, metres, bounds, acquired, sides, views, parts)
    except ImageError as error:
        return error
