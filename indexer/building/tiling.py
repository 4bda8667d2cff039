"""Which images are cut into tiles, and into which."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from retrieval.errors import DatasetError
from retrieval.imagery.formats import is_video
from retrieval.imagery.reader import PixelBox
from retrieval.imagery.tiling import LARGEST_FRAME, cover, starts

AUTO = "auto"
DEFAULT_SIDE = 256
AUTO_METRES = (64, 640)
"""The sizes of ground that the scene model knows. An automatic tile is DEFAULT_SIDE pixels if it then lies in these."""
AUTO_SIDES = (64, 2048)
MIN_SIDE = 16
OVERLAP = 0.25
MAX_WHOLE_PHOTO = 2048
WHOLE = 0
MIN_DATA_SHARE = 0.1

_SIZE = re.compile(r"(\d{1,9})(?:px)?|(\d{1,9}(?:\.\d+)?)(k?m)")


def parse_tile(given: str | int | Sequence[str | int]) -> list[str]:
    """Sizes in one spelling, such as `["256", "100m"]`."""
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    sizes = set()
    for part in (str(part).replace(" ", "").lower() for part in parts):
        if part == AUTO:
            sizes.add(AUTO)
            continue
        match = _SIZE.fullmatch(part)
        if not match or (0 < int(match[1]) < MIN_SIDE if match[1] else not float(match[2])):
            raise DatasetError(
                f"--tile takes {AUTO}, pixels (256; at least {MIN_SIDE}), metres (100m), "
                f"several (128,512) or 0; not {given!r}."
            )
        sizes.add(str(int(match[1])) if match[1] else f"{float(match[2]) * (1000 if match[3] == 'km' else 1):.10g}m")
    return sorted(sizes)


def tile_sides(
    sizes: Sequence[str], path: str, captioned: bool, width: int, height: int, metres: float | None
) -> list[int]:
    """The side in pixels at each scale, where WHOLE leaves the image uncut. `metres` is None without a georeference."""
    longest, shortest = max(width, height), min(width, height)
    is_camera_frame = longest <= LARGEST_FRAME and 1.75 < longest / shortest < 1.91  # 16:9 to cinema 4K.
    is_photo = metres is None and (longest <= MAX_WHOLE_PHOTO or is_camera_frame)
    if is_photo or is_video(path) or captioned:  # A caption describes a whole image.
        return [WHOLE]
    if list(sizes) == [AUTO] and longest <= DEFAULT_SIDE:  # Someone has cut this chip already.
        return [WHOLE]
    sides = (_in_pixels(size, metres) for size in sizes)
    return sorted({side if longest > 2 * side else WHOLE for side in sides})


def tiles(width: int, height: int, sides: Sequence[int]) -> Iterator[PixelBox | None]:
    return chain.from_iterable(cover(width, height, side, OVERLAP) if side else [None] for side in sides)


def count_tiles(width: int, height: int, sides: Sequence[int]) -> int:
    return sum(len(starts(width, side, OVERLAP)) * len(starts(height, side, OVERLAP)) if side else 1 for side in sides)


def is_empty(pixels: np.ndarray, tile: bool) -> bool:
    """Whether an image has no data. A tile is also empty if it has hardly any, or is a single colour."""
    has_mask = pixels.shape[2] == 4
    if not tile:
        return has_mask and not pixels[..., 3].any()
    if has_mask and np.mean(pixels[..., 3] == 255) < MIN_DATA_SHARE:
        return True
    values = pixels[pixels[..., 3] == 255] if has_mask else pixels.reshape(-1, 3)
    return bool((values[::97] == values[0]).all() and (values == values[0]).all())


def _in_pixels(size: str, metres: float | None) -> int:
    if size == AUTO:
        return _auto_side(metres) if metres else DEFAULT_SIDE
    if not size.endswith("m"):
        return int(size)
    return max(MIN_SIDE, round(float(size[:-1]) / metres)) if metres else DEFAULT_SIDE


def _auto_side(metres: float) -> int:
    """A power of two, so that scenes of nearly the same resolution are cut alike."""
    ground = min(max(DEFAULT_SIDE * metres, AUTO_METRES[0]), AUTO_METRES[1])
    return min(max(1 << max(0, round(math.log2(ground / metres))), AUTO_SIDES[0]), AUTO_SIDES[1])
