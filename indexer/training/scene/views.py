"""Many fixed views of a few images, for a teacher to describe: turned, zoomed, and some joined with another."""

import hashlib
import math

import torch
from torch import Tensor

from indexer.training.augment import resample
from indexer.training.pixels import pixels_at

SMALLEST_ZOOM = 0.5
JOINED_SHARE = 0.35


class Views:
    def __init__(self, pixels: Tensor, each: int, device: str) -> None:
        """The views do not depend on the run's seed, so that their vectors in the cache serve every run."""
        self._pixels, self._device, count = pixels, device, each * len(pixels)
        rng = torch.Generator().manual_seed(0)
        self._rows = torch.stack([torch.arange(count), torch.randperm(count, generator=rng)]) % len(pixels)
        angle, zoom, x, y = torch.rand(4, 2, count, generator=rng)
        angle, zoom = 2 * math.pi * angle, SMALLEST_ZOOM**zoom
        cos, sin, x, y = zoom * angle.cos(), zoom * angle.sin(), (2 * x - 1) * (1 - zoom), (2 * y - 1) * (1 - zoom)
        self._placements = torch.stack([cos, -sin, x, sin, cos, y], -1).view(2, count, 2, 3)
        seam, joined = torch.rand(2, count, generator=rng)
        self._seams = torch.where(joined < JOINED_SHARE, 0.4 + 0.4 * seam, 1)

    def __len__(self) -> int:
        return len(self._seams)

    def keys(self) -> list[str]:
        """A name for each view, which changes when its pixels would."""
        whole = hashlib.sha256(self._pixels.cpu().numpy().data)
        for part in (self._rows, self._placements, self._seams):
            whole.update(part.numpy().data)
        name = whole.hexdigest()[:24]
        return [f"view {name} {number:09}" for number in range(len(self))]

    def draw(self, numbers: Tensor, side: int) -> Tensor:
        """[N, side, side, 3]"""
        main, other = (
            resample(pixels_at(self._pixels, rows[numbers], self._device), placements[numbers], side)
            for rows, placements in zip(self._rows, self._placements, strict=True)
        )
        beyond = torch.arange(side) >= side * self._seams[numbers, None]
        return torch.where(beyond[:, None, :, None].to(self._device), other, main)
