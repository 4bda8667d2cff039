"""Which images are cut into tiles, and into which."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from retrieval.errors import DatasetError
from retrieval.imagery.reader import PixelBox
from retrieval.imagery.tiling import cover, starts
from retrieval.imagery.video import is_video

DEFAULT_SIDE = 256
SMALLEST_SIDE = 16
OVERLAP = 0.25
LARGEST_WHOLE = 2048
WHOLE = 0
LEAST_DATA = 0.1

_SIZE = re.compile(r"(\d{1,9})(?:px)?|(\d{1,9}(?:\.\d+)?)(k?m)")


def parse_tile(given: str | int | Sequence[str | int]) -> list[str]:
    """Sizes in one spelling, such as `["256", "100m"]`."""
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    sizes = set()
    for part in parts:
        match = _SIZE.fullmatch(str(part).replace(" ", "").lower())
        if not match or (0 < int(match[1]) < SMALLEST_SIDE if match[1] else not float(match[2])):
            raise DatasetError(
                f"--tile takes pixels (256; at least {SMALLEST_SIDE}), metres (100m), "
                f"several (128,512) or 0; not {given!r}."
            )
        sizes.add(str(int(match[1])) if match[1] else f"{float(match[2]) * (1000 if match[3] == 'km' else 1):.10g}m")
    return sorted(sizes)


def tile_sides(
    sizes: Sequence[str], path: str, captioned: bool, width: int, height: int, metres: float | None
) -> list[int]:
    """The side in pixels at each scale, where WHOLE leaves the image uncut. `metres` is None without a georeference."""
    longest, shortest = max(width, height), min(width, height)
    is_camera_frame = longest <= 4096 and 1.75 < longest / shortest < 1.91  # 16:9 to cinema 4K.
    is_photo = metres is None and (longest <= LARGEST_WHOLE or is_camera_frame)
    if is_photo or is_video(path) or captioned:  # A caption describes a whole image.
        return [WHOLE]
    sides = (_in_pixels(size, metres) for size in sizes)
    return sorted({side if longest > 2 * side else WHOLE for side in sides})


def tiles(width: int, height: int, sides: Sequence[int]) -> Iterator[PixelBox | None]:
    return chain.from_iterable(cover(width, height, side, OVERLAP) if side else [None] for side in sides)


def count_tiles(width: int, height: int, sides: Sequence[int]) -> int:
    return sum(len(starts(width, side, OVERLAP)) * len(starts(height, side, OVERLAP)) if side else 1 for side in sides)


def is_empty(view: np.ndarray, tile: bool) -> bool:
    """Whether a view has no data or, for a tile, hardly any or a single colour."""
    has_mask = view.shape[2] == 4
    if not tile:
        return has_mask and not view[..., 3].any()
    if has_mask and np.mean(view[..., 3] == 255) < LEAST_DATA:
        return True
    values = view[view[..., 3] == 255] if has_mask else view.reshape(-1, 3)
    return bool((values[::97] == values[0]).all() and (values == values[0]).all())


def _in_pixels(size: str, metres: float | None) -> int:
    if not size.endswith("m"):
        return int(size)
    return max(SMALLEST_SIDE, round(float(size[:-1]) / metres)) if metres else DEFAULT_SIDE
