"""Training images, decoded once."""

import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from indexer.building.tiling import WHOLE, count_tiles, is_empty, tiles
from indexer.parallel import ordered_map
from retrieval.imagery.open import open_image
from retrieval.terminal import progress

TILE_SIDES = (256, 512)
MAX_TILES_PER_FILE = 1024


def load_pixels(paths: Sequence[Path], side: int, device: str) -> Tensor:
    """[N, side, side, 3]: each image whole."""

    def read(path: Path) -> list[np.ndarray]:
        with open_image(path) as image:
            return [image.pixels(None, side)]

    return _gathered(ordered_map(read, paths), len(paths), side, device)


def load_tiles(paths: Sequence[Path], side: int, device: str) -> Tensor:
    """[N, side, side, 3]: each image as tiles of two sizes, or whole if it is small. A huge one gives a sample."""

    def read(path: Path) -> list[np.ndarray]:
        with open_image(path) as image:
            size = image.width, image.height
            sides = [tile for tile in TILE_SIDES if tile < min(size)] or [WHOLE]
            boxes = islice(tiles(*size, sides), 0, None, 1 + count_tiles(*size, sides) // MAX_TILES_PER_FILE)
            views = [np.asarray(image.read(box, (side, side))) for box in boxes]
        return [view[..., :3] for view in views if not is_empty(view, tile=True)]

    return _gathered(ordered_map(read, paths), len(paths), side, device)


def pixels_at(pixels: Tensor, rows: Tensor, device: str) -> Tensor:
    return pixels[rows.to(pixels.device)].to(device)


def _gathered(files: Iterable[list[np.ndarray]], count: int, side: int, device: str) -> Tensor:
    """On the GPU if it has room, and otherwise in a temporary file, so that a set may outgrow memory."""
    with tempfile.TemporaryFile() as file, progress("Reading images", count) as advance:
        for views in files:
            file.writelines(view.tobytes() for view in views)
            advance(1)
        file.flush()
        values = np.memmap(file, np.uint8, "r+") if file.tell() else np.empty(0, np.uint8)
    pixels = torch.from_numpy(values).view(-1, side, side, 3)
    return pixels.to(device) if device == "cuda" and pixels.nbytes < torch.cuda.mem_get_info()[0] / 4 else pixels
