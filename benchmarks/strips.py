"""Reading every tile of a TIFF that is stored as one deflate strip, beside the same pixels stored in tiles.

The ratio of the two times must not grow with the size.

python -m benchmarks.strips [SIDE_IN_PIXELS]...
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import row
from benchmarks.remote import drawn_pixels
from indexer.building.sources import TILES_PER_CHUNK
from indexer.building.tiling import tiles
from retrieval.imagery.open import open_image
from tests.generated_data import write_raster


def cpu_seconds_to_read(path, side):
    """As a build reads it, opening the file again for each chunk."""
    boxes, start = list(tiles(side, side, [256])), time.process_time()
    for first in range(0, len(boxes), TILES_PER_CHUNK):
        with open_image(path) as image:
            for box in boxes[first : first + TILES_PER_CHUNK]:
                image.pixels(box, 256)
    return time.process_time() - start


def compare(sides):
    row("side", "one strip, CPU s", "tiled, CPU s", "ratio")
    for side in sides:
        with tempfile.TemporaryDirectory() as scratch:
            pixels, seconds = drawn_pixels(side), []
            for layout in ({"blockysize": side}, {"tiled": True}):
                path = write_raster(
                    Path(scratch, f"{len(seconds)}.tif"), pixels, compress="deflate", zlevel=1, **layout
                )
                seconds.append(cpu_seconds_to_read(path, side))
        row(f"{side:,}", *seconds, seconds[0] / seconds[1])


if __name__ == "__main__":
    compare([*map(int, sys.argv[1:])] or [5000, 10_000])
