"""Indexing a COG from a disk, and from a server on loopback that delays every request. The goal is half the speed.

python -m benchmarks.remote [SIDE_IN_PIXELS] [LATENCY_MS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import row, skyseek
from tests.generated_data import bands_of, scene, write_raster
from tests.web_server import WebServer


def drawn_pixels(side):
    """Drawn scenes under noise, which compress about as badly as real imagery does."""
    scenes, random = [bands_of(scene(seed, size=256)) for seed in range(8)], np.random.default_rng(0)
    cells = random.integers(len(scenes), size=(-(-side // 256),) * 2)
    pixels = np.block([[scenes[cell] for cell in cells_across] for cells_across in cells])[:, :side, :side]
    return pixels.clip(1, 239) + random.integers(16, size=pixels.shape, dtype=np.uint8)


def compare(side=6144, latency_ms=50):
    with tempfile.TemporaryDirectory() as scratch, WebServer(folder := Path(scratch), latency_ms / 1000) as server:
        path = write_raster(folder / "a.tif", drawn_pixels(side), driver="COG", compress="deflate", level=1)
        start_up = skyseek("index", write_raster(folder / "b.tif", drawn_pixels(64)), "-o", folder / "b.sky").seconds
        local = skyseek("index", path, "-o", folder / "local.sky").seconds
        remote = skyseek("index", f"{server.url}/a.tif", "-o", folder / "remote.sky").seconds
        row(f"{side:,} px, {latency_ms} ms", "seconds", "requests", "share of the file fetched")
        row("local", local, "", "")
        row("remote", remote, len(server.requests), server.bytes_sent() / path.stat().st_size)
        row("remote speed / local speed", local / remote, "", "")
        row(f"the same without {start_up:.1f} s of start-up", (local - start_up) / (remote - start_up), "", "")


if __name__ == "__main__":
    compare(*map(int, sys.argv[1:]))
