"""Turning 16-bit and floating-point values into bytes, by one rule for a whole scene."""

import math
import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

CLIPPED = 1
"""The percentage of values beyond each end of the range."""
DARKEST_MEDIAN, LIFTED_MEDIAN = 0.12, 0.25

_known: "LRUCache[Hashable, Stretch]" = LRUCache(1024)
_lock = threading.Lock()


@dataclass(frozen=True)
class Stretch:
    """One range for all bands, which keeps their colour balance."""

    low: float
    high: float
    gamma: float = 1

    @classmethod
    def fitted(cls, values: np.ndarray) -> "Stretch":
        if not values.size:
            return cls(0, 1)
        least, low, median, high, most = np.percentile(values, [0, CLIPPED, 50, 100 - CLIPPED, 100]).tolist()
        if high == low:
            return cls(least, most) if most > least else cls(least - 1, least + 1)
        share = (median - low) / (high - low)
        # Clouds set the top of the range, and would leave the ground black.
        return cls(low, high, math.log(LIFTED_MEDIAN) / math.log(max(share, 0.02)) if share < DARKEST_MEDIAN else 1)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # Nodata is often NaN or the largest float.
            shares = np.nan_to_num((values.astype(np.float32) - self.low) / (self.high - self.low)).clip(0, 1)
        return np.asarray(255 * shares**self.gamma + 0.5, np.uint8)


def scene_stretch(identity: Hashable, samples: Iterable[np.ndarray]) -> Stretch:
    """The stretch for a scene's valid values. Each of its tiles asks, so it is kept under `identity`, if any."""
    with _lock:
        if identity in _known:
            return _known[identity]
    stretch = Stretch.fitted(np.concatenate([sample.ravel() for sample in samples]).astype(np.float64))
    if identity:
        with _lock:
            _known[identity] = stretch
    return stretch
