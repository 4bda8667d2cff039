"""Covering an image with overlapping tiles."""

import math
from collections.abc import Iterator

from retrieval.imagery.reader import PixelBox

LARGEST_FRAME = 4096
"""An image with no georeference that is longer than this is a scene, and not a camera's frame."""


def starts(length: int, side: int, overlap: float) -> list[int]:
    """Evenly spread, from one edge exactly to the other, overlapping by at least `overlap` of a side."""
    if length <= side:
        return [0]
    gaps = math.ceil((length - side) / max(1, side * (1 - overlap)))
    return [round(gap * (length - side) / gaps) for gap in range(gaps + 1)]


def cover(width: int, height: int, side: int, overlap: float) -> Iterator[PixelBox]:
    columns = starts(width, side, overlap)
    for y in starts(height, side, overlap):
        for x in columns:
            yield x, y, min(x + side, width), min(y + side, height)
