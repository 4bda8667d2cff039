"""Finding the ground that was seen on two dates, and screening it for change by the stored vectors alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from retrieval.search.engine import VectorSet

REACH = 0.71
"""A tile covers what lies within this many of its sides from its centre."""
SIZE_WEIGHT = 0.25
"""How much a difference in size counts against a distance, so that a tile is paired with one of its own scale."""
SCREENING_DIMENSIONS = 64
SAMPLE, BLOCK, RIDGE = 8192, 1024, 0.005


class Pairs(NamedTuple):
    """Ids of tiles, [N] each."""

    earlier: np.ndarray
    later: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Pairs":
        return Pairs(self.earlier[rows], self.later[rows])


class DatedTiles:
    """The tiles of one day."""

    def __init__(self, ids: np.ndarray, corners: np.ndarray) -> None:
        across, down = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
        longitude, latitude = np.radians(corners[:, 0] + across / 2).T
        scale = np.cos(latitude)
        sides = np.radians(np.sqrt(np.abs(across[:, 0] * down[:, 1] - across[:, 1] * down[:, 0]) * scale / 2))
        points = np.column_stack(
            [scale * np.cos(longitude), scale * np.sin(longitude), np.sin(latitude), SIZE_WEIGHT * sides]
        )
        has_extent = sides > 0  # A photo's GPS position has none.
        self.ids: np.ndarray = ids[has_extent]
        self.points: np.ndarray = points.compress(has_extent, 0)
        """Each tile's centre on the unit sphere, which has no seam or pole, and its weighted side."""

    def covering(self, other: "DatedTiles", rows: np.ndarray) -> np.ndarray:
        """For each of these rows of another day's tiles, the id of the tile that covers its centre, or 0."""
        if not len(rows) or (self._bounds[0] > other._bounds[1]).any() or (self._bounds[1] < other._bounds[0]).any():
            return np.zeros(len(rows), np.int64)
        points = other.points.take(rows, 0)
        distances, nearest = self._tree.query(points, workers=-1)
        sizes = self.points[:, 3].take(nearest)
        covered = distances**2 - (sizes - points[:, 3]) ** 2 <= (REACH / SIZE_WEIGHT * sizes) ** 2
        return np.where(covered, self.ids[nearest], 0)

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        margin, axes = self.points[:, 3].max() / SIZE_WEIGHT, self.points.T[:3]
        return np.array([axis.min() for axis in axes]) - margin, np.array([axis.max() for axis in axes]) + margin

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, balanced_tree=False)


def pair_tiles(days: Sequence[DatedTiles]) -> Pairs:
    """Pair the last tile of each piece of ground with the first. `days` are in order of date."""
    days, pairs = [day for day in days if len(day.ids)], [np.empty((2, 0), np.int64)]
    for number, day in enumerate(days[1:], 1):
        rows = np.arange(len(day.ids))
        for later in days[:number:-1]:
            rows = rows[later.covering(day, rows) == 0]
        for earlier in days[:number]:
            partners = earlier.covering(day, rows)
            pairs.append(np.stack([partners, day.ids[rows]])[:, partners > 0])
            rows = rows[partners == 0]
    return Pairs(*np.hstack(pairs))


def anomaly(vectors: VectorSet, pairs: Pairs) -> np.ndarray:
    """How unusual each pair's difference of vectors is: its Mahalanobis distance, as in the RX detector.

    Other light and a shifted grid move all pairs in much the same directions, which therefore count for little.
    """
    sample = _differences(vectors, pairs.take(slice(None, None, len(pairs.later) // SAMPLE + 1)), SCREENING_DIMENSIONS)
    mean = sample.mean(0)
    variances, directions = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
    whitening = directions / np.sqrt(variances.clip(0) + RIDGE * variances.sum() + 1e-9)
    blocks = ((_differences(vectors, block, SCREENING_DIMENSIONS) - mean) @ whitening for block in _blocks(pairs))
    return np.concatenate([np.sqrt(np.einsum("ij,ij->i", block, block)) for block in blocks])


def text_shifts(vectors: VectorSet, pairs: Pairs, directions: np.ndarray) -> np.ndarray:
    """How far each pair's vector moved along each of the directions [T, D]: [N, T]."""
    return np.concatenate([_differences(vectors, block) @ directions.T for block in _blocks(pairs)])


def _differences(vectors: VectorSet, pairs: Pairs, dimensions: int | None = None) -> np.ndarray:
    return np.asarray(vectors.vectors(pairs.later, dimensions) - vectors.vectors(pairs.earlier, dimensions))


def _blocks(pairs: Pairs) -> Iterator[Pairs]:
    return (pairs.take(slice(start, start + BLOCK)) for start in range(0, len(pairs.later), BLOCK))
