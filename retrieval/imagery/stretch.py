"""Turning 16-bit and floating-point values into bytes, by one rule for a whole scene."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

PERCENTILES = (1, 99)

_known: "LRUCache[Hashable, Stretch]" = LRUCache(1024)
_lock = threading.Lock()


@dataclass(frozen=True)
class Stretch:
    """One range for all bands, which keeps their colour balance."""

    low: float
    high: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # Nodata is often NaN or the largest float.
            scaled = (values.astype(np.float32) - self.low) * (255 / (self.high - self.low)) + 0.5
        return np.asarray(np.nan_to_num(scaled).clip(0, 255), np.uint8)


def scene_stretch(identity: Hashable, samples: Iterable[np.ndarray]) -> Stretch:
    """The stretch for a scene's valid values. Each of its tiles asks, so it is kept under `identity`, if any."""
    with _lock:
        if identity in _known:
            return _known[identity]
    values = np.concatenate([sample.ravel() for sample in samples]).astype(np.float64)
    ranges = np.percentile(values, [PERCENTILES, (0, 100)]).tolist() if values.size else []
    stretch = next((Stretch(low, high) for low, high in ranges if high > low), Stretch(0, 2 * values.max(initial=0.5)))
    if identity:
        with _lock:
            _known[identity] = stretch
    return stretch
