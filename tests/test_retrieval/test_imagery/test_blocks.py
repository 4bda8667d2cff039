import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery import blocks
from retrieval.imagery.open import open_image
from tests.generated_data import write_raster
from tests.generated_imagery import (
    RGB,
)


@pytest.fixture(autouse=True)
def _small_thresholds(monkeypatch):
    monkeypatch.setattr(blocks, "MIN_COPIED_BYTES", 1000)
    monkeypatch.setattr(blocks, "LARGE_BLOCK_BYTES", 100_000)


TALL = np.tile(RGB, (1, 22, 1))  # GDAL presents a strip as rows only if it has over 2,000 of them.


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        (TALL, {}),
        (TALL, {"interleave": "band", "nodata": 40}),
        (TALL.astype(np.uint16) * 9, {}),
        (np.concatenate([TALL, np.where(TALL[:1] > 60, 255, 0).astype(np.uint8)]), {"alpha": "yes"}),
    ],
    ids=["bytes", "planar with nodata", "16 bits", "alpha"],
)
def test_a_tiff_of_one_strip_is_decoded_once_and_reads_like_a_tiled_one(tmp_path, monkeypatch, values, layout):
    copies, write_tiled = [], blocks._write_tiled
    monkeypatch.setattr(blocks, "_write_tiled", lambda *given: (copies.append(given[1]), write_tiled(*given)))
    strip = write_raster(tmp_path / "strip.tif", values, compress="deflate", blockysize=values.shape[1], **layout)
    tiled = write_raster(tmp_path / "tiled.tif", values, tiled=True, blockxsize=32, blockysize=32, **layout)

    def tile(path, row):
        with open_image(path) as image:
            return np.asarray(image.read((10, row, 74, row + 64), (64, 64)))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda row: np.array_equal(tile(strip, row), tile(tiled, row)), [2000, 0, 900]))
    assert len(copies) == 1
    assert not os.path.exists(copies[0])


@pytest.mark.parametrize(("dtype", "limit"), [("uint8", "SEQUENTIAL_BYTES"), ("uint16", "BLOCK_BYTES")])
def test_a_strip_over_the_limit_is_refused_from_the_header(tmp_path, monkeypatch, dtype, limit):
    monkeypatch.setattr(limits, limit, 100_000)
    path = write_raster(tmp_path / "a.tif", TALL.astype(dtype), compress="deflate", blockysize=TALL.shape[1])
    with pytest.raises(ImageError, match="over the limit"):
        open_image(path)


def test_a_large_block_is_decoded_once_for_all_openings_and_gives_the_same_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "SHARED_BLOCK_SIDE", 32)
    values = np.random.default_rng(0).integers(1, 255, (3, 70, 90), np.uint8)
    path = write_raster(tmp_path / "a.tif", values, tiled=True, blockxsize=32, blockysize=32)
    cached = len(blocks._shared_block.cache)
    for x0, y0, x1, y1 in [(0, 0, 32, 32), (20, 25, 45, 50), (60, 40, 90, 70), (31, 31, 33, 33)] * 2:
        with open_image(path) as image:
            pixels = np.asarray(image.read((x0, y0, x1, y1), (x1 - x0, y1 - y0)))
        assert np.array_equal(pixels, values[:, y0:y1, x0:x1].transpose(1, 2, 0))
    assert len(blocks._shared_block.cache) - cached == 7
