"""Turning 16-bit and floating-point values into bytes, by one rule for a whole scene."""

import math
from dataclasses import dataclass, replace

import numpy as np

CLIPPED_PERCENT = 1
"""The percentage of values beyond each end of the range."""
DARKEST_MEDIAN, LIFTED_MEDIAN = 0.12, 0.25
DARKEST_QUARTILE, LIFTED_QUARTILE, CLOUD_GREYNESS = 0.08, 0.2, 0.85
HUGE = 1e30
"""No measurement is this large, and the extremes of floating-point types are common fill values."""

_NEGATIVE_FILLS = (-999, -9999, -28672, -32767, -32768, -99999, -999999, -(2**31) + 1, -(2**31))
_OTHER_FILLS = (0, 9999, 32767, 65535, 99999, 1e20, 2**31 - 1, 2**32 - 1)
_MIN_DISTINCT_VALUES = 16
"""With fewer, the raster is a mask or a map of classes, whose values may lie far apart."""


@dataclass(frozen=True)
class Stretch:
    """A scene normally has one for all its bands, which keeps their colour balance."""

    low: float
    high: float
    gamma: float = 1

    @classmethod
    def fitted(cls, values: np.ndarray) -> "Stretch":
        if not values.size:
            return cls(0, 1)
        percents = [0, CLIPPED_PERCENT, 50, 100 - CLIPPED_PERCENT, 100]
        least, low, median, high, most = np.percentile(values.astype(np.float64), percents).tolist()
        if high == low:
            return cls(least, most) if most > least else cls(least - 1, least + 1)
        share = (median - low) / (high - low)
        # Clouds set the top of the range, and would leave the ground black.
        return cls(low, high, math.log(LIFTED_MEDIAN) / math.log(max(share, 0.02)) if share < DARKEST_MEDIAN else 1)

    def lifted_under_clouds(self, pixels: np.ndarray) -> "Stretch":
        """Where clouds cover half of a scene, its median is cloud too. Then the darkest quarter stands for the ground.

        `pixels` are [3, N]. Clouds are told from bright land beside dark water by being grey.
        """
        shares = ((pixels.astype(np.float64) - self.low) / (self.high - self.low)).clip(1e-3, 1)
        dark, bright = np.percentile(brightness := shares.mean(0), [25, 75])
        brightest = shares[:, brightness >= bright]
        if dark >= DARKEST_QUARTILE or np.median(brightest.min(0) / brightest.max(0)) < CLOUD_GREYNESS:
            return self
        return replace(self, gamma=min(self.gamma, math.log(LIFTED_QUARTILE) / math.log(max(dark, 0.02))))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # Nodata is often NaN or the largest float.
            shares = np.nan_to_num((values.astype(np.float32) - self.low) / (self.high - self.low)).clip(0, 1)
        return np.asarray(255 * shares**self.gamma + 0.5, np.uint8)


def find_fill_values(values: np.ndarray) -> tuple[float, ...]:
    """The values that stand for missing data in a sample [bands, N], although no tag says so.

    Such a value is repeated, and lies outside the range of the others. It is a customary one, such as -9999, or it is
    the smallest value, far below the rest and the same in all bands.
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_customary = np.isin(
        distinct, np.array(_NEGATIVE_FILLS + _OTHER_FILLS, values.dtype if values.dtype.kind == "f" else float)
    )
    repeated = counts > max(len(values), values.size // 1000)
    candidates = repeated & is_customary
    if not candidates.all() and repeated[least := int(np.argmin(candidates & (distinct < 0)))]:
        candidates[least] |= (values == distinct[least]).all(0).sum() * len(values) > counts[least] / 2
    if not candidates.any():
        return ()
    if (~candidates).sum() < _MIN_DISTINCT_VALUES:
        return tuple(distinct[candidates & is_customary & (distinct < 0)].tolist())
    low, high = np.percentile(values[~np.isin(values, distinct[candidates])].astype(float), [0.5, 99.5])
    gaps = np.maximum(low - distinct, distinct - high) / max(high - low, 1e-30)
    return tuple(distinct[candidates & (gaps > np.where(is_customary, 0.1, 1))].tolist())
