"""How a raster's pixels lie in its file: which bytes a window needs, and what to do when it needs all of them."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import rasterio
from cachetools import LRUCache, cached
from rasterio.enums import Interleaving
from rasterio.windows import Window

MIN_COPIED_BYTES = 64 * 2**20
"""A smaller raster fits in GDAL's cache, and is decoded in a moment."""
LARGE_BLOCK_BYTES = 32 * 2**20
COPY_TILE = 256
SHARED_BLOCK_SIDE, SHARED_BYTES = 1024, 160 * 2**20
"""Room for two rows of a Sentinel-2 tile's blocks, in three bands of 16 bits."""
_LEADER_BYTES = 4
"""A COG has this many bytes before and after each block, and GDAL reads them with it."""


def decoded_bytes(dataset: Any) -> int:
    return int(dataset.width * dataset.height * dataset.count * _sample_bytes(dataset))


def block_bytes(dataset: Any) -> int:
    """The memory that GDAL needs to decode one strip or tile."""
    bands = dataset.count if dataset.interleaving == Interleaving.pixel else 1
    return int(math.prod(dataset.block_shapes[0]) * bands * _sample_bytes(dataset))


def needs_decoded_copy(dataset: Any) -> bool:
    """Whether the raster is large, and reading a window means decoding all that comes before it or around it."""
    if decoded_bytes(dataset) < MIN_COPIED_BYTES:
        return False
    if dataset.driver == "GTiff" and dataset.compression and dataset.block_shapes[0][0] == 1:
        # GDAL presents one compressed strip as rows. Only the first of them has an offset in the file.
        return _block_range(dataset, 1, 0, 0) is not None and _block_range(dataset, 1, 0, 1) is None
    return dataset.driver in ("JPEG", "PNG", "GIF") or block_bytes(dataset) > LARGE_BLOCK_BYTES


class DecodedCopy:
    """A raster decoded once, in order, into a tiled temporary file that all threads read."""

    def __init__(self, original: Any) -> None:
        descriptor, path = tempfile.mkstemp(prefix="skyseek-", suffix=".tif")
        os.close(descriptor)
        try:
            _write_tiled(original, path)
            self._dataset = rasterio.open(path, driver="GTiff")
            self.mask_flags = self._dataset.mask_flag_enums
            weakref.finalize(self, _discard, self._dataset, path)
        finally:
            with suppress(OSError):  # Except on Windows, an open file outlives its name, so a kill leaves nothing.
                os.unlink(path)
        self._lock = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[Any]:
        with self._lock:
            yield self._dataset


@cached(LRUCache(2), key=lambda identity, dataset: identity, condition=threading.Condition())
def decoded_copy(identity: Hashable, dataset: Any) -> DecodedCopy:
    return DecodedCopy(dataset)


def fits_shared_blocks(dataset: Any, window: Window, shape: tuple[int, int]) -> bool:
    """Whether a window is of whole pixels at full resolution, and small beside the blocks that it must decode."""
    is_exact = (window.height, window.width) == shape and not window.col_off % 1 and not window.row_off % 1
    has_large_blocks = min(dataset.block_shapes[0]) >= SHARED_BLOCK_SIDE and block_bytes(dataset) <= LARGE_BLOCK_BYTES
    return bool(is_exact and has_large_blocks and max(shape) <= SHARED_BLOCK_SIDE)


def read_shared_blocks(identity: Hashable, dataset: Any, bands: list[int], window: Window) -> np.ndarray:
    """GDAL's cache lasts for one opening of a file, so each row of tiles would decode its blocks again."""
    (top, bottom), (left, right) = np.array(window.toranges(), int).tolist()
    height, width = dataset.block_shapes[0]

    def part(y: int, x: int) -> np.ndarray:
        block = _shared_block(identity, tuple(bands), y // height, x // width, dataset)
        return block[:, max(0, top - y) : bottom - y, max(0, left - x) : right - x]

    columns = range(left - left % width, right, width)
    return np.block([[part(y, x) for x in columns] for y in range(top - top % height, bottom, height)])


@cached(LRUCache(SHARED_BYTES, lambda block: block.nbytes), key=lambda *all: all[:-1], condition=threading.Condition())
def _shared_block(identity: Hashable, bands: tuple[int, ...], row: int, column: int, dataset: Any) -> np.ndarray:
    return np.asarray(dataset.read(bands, window=dataset.block_window(1, row, column)))


def byte_ranges(
    dataset: Any, bands: list[int], windows: Iterable[tuple[Window, tuple[int, int]]]
) -> list[tuple[int, int]]:
    """Where in a TIFF the blocks lie that GDAL will read for each window at its shape, first windows first."""
    height, width = dataset.block_shapes[0]
    factors = dataset.overviews(bands[0])
    planes = bands[:1] if dataset.interleaving == Interleaving.pixel else bands
    blocks: dict[tuple[int, int, int, int | None], None] = {}
    for window, (rows, columns) in windows:
        reduction = min(window.width / columns, window.height / rows)
        usable = [(factor, level) for level, factor in enumerate(factors) if factor <= reduction * 1.01]
        factor, level = max(usable, default=(1, None))
        xs = range(int(window.col_off / factor // width), math.ceil((window.col_off + window.width) / factor / width))
        ys = range(
            int(window.row_off / factor // height), math.ceil((window.row_off + window.height) / factor / height)
        )
        blocks.update(((band, x, y, level), None) for y in ys for x in xs for band in planes)
    return [found for block in blocks if (found := _block_range(dataset, *block))]


def _block_range(dataset: Any, band: int, x: int, y: int, overview: int | None = None) -> tuple[int, int] | None:
    offset, size = (
        dataset.get_tag_item(f"BLOCK_{item}_{x}_{y}", "TIFF", band, overview) for item in ("OFFSET", "SIZE")
    )
    return (max(0, int(offset) - _LEADER_BYTES), int(offset) + int(size) + _LEADER_BYTES) if offset and size else None


def _write_tiled(original: Any, path: str) -> None:
    block_height = original.block_shapes[0][0]
    step = block_height if block_height > COPY_TILE else COPY_TILE
    # Bands that share their compressed rows must be read together, and bands that do not, one after the other.
    together = original.interleaving != Interleaving.band and block_bytes(original) <= LARGE_BLOCK_BYTES
    layout = {"tiled": True, "blockxsize": COPY_TILE, "blockysize": COPY_TILE, "interleave": "band", "bigtiff": "yes"}
    size = {"width": original.width, "height": original.height, "count": original.count}
    with rasterio.open(path, "w", "GTiff", dtype=original.dtypes[0], nodata=original.nodata, **size, **layout) as copy:
        copy.colorinterp = [
            tag if tag.name == "alpha" else rasterio.enums.ColorInterp.undefined for tag in original.colorinterp
        ]
        for bands in [original.indexes] if together else [[band] for band in original.indexes]:
            for row in range(0, original.height, step):
                window = Window(0, row, original.width, min(step, original.height - row))
                copy.write(original.read(bands, window=window), bands, window=window)


def _discard(dataset: Any, path: str) -> None:
    dataset.close()
    with suppress(OSError):
        os.unlink(path)


def _sample_bytes(dataset: Any) -> int:
    return 4 if dataset.dtypes[0] == "complex_int16" else np.dtype(dataset.dtypes[0]).itemsize
