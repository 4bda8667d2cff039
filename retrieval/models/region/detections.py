"""Detected objects: merging duplicates, and the form in which their vectors are stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.models.protocol import unit

DEFAULT_CONFIDENCE = 0.3
SAME_OBJECT_IOU = 0.5
VOTING_IOU = 0.6


class Detections(NamedTuple):
    boxes: np.ndarray
    """[N, 4]: x0, y0, x1, y1 in pixels."""
    confidences: np.ndarray
    """[N]: that the box is an object at all, whatever its class."""
    vectors: np.ndarray
    """[N, D], of unit length."""

    @classmethod
    def empty(cls, dimension: int) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty((0, dimension), np.float32))

    @classmethod
    def merged(cls, parts: "Sequence[Detections]") -> "Detections":
        """Each object once, by descending confidence."""
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return joined.take(_suppress_duplicates(joined.confidences, *_overlapping_pairs(joined.boxes)))

    @property
    def longer_sides(self) -> np.ndarray:
        return np.asarray((self.boxes[:, 2:] - self.boxes[:, :2]).max(1))

    def take(self, rows: np.ndarray) -> "Detections":
        return Detections(*(values[rows] for values in self))

    def voted(self) -> "Detections":
        """Each object once: its best box, averaged with the confident boxes that agree with it."""
        first, second, overlaps = _overlapping_pairs(self.boxes)
        # The voters do not depend on the confidence that was asked for, so neither does an object's box.
        votes = (first == second) | ((overlaps > VOTING_IOU) & (self.confidences[second] >= DEFAULT_CONFIDENCE))
        kept = _suppress_duplicates(self.confidences, first, second, overlaps)
        votes &= np.isin(first, kept)
        weighted = np.hstack([np.ones_like(self.boxes[:, :1]), self.boxes, self.vectors]) * self.confidences[:, None]
        np.add.at(sums := np.zeros_like(weighted), first[votes], weighted[second[votes]])
        return Detections(sums[kept, 1:5] / sums[kept, :1], self.confidences[kept], unit(sums[kept, 5:]))


def area(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[..., 2:] - boxes[..., :2]).clip(0).prod(-1))


def intersection(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that boxes [..., 4] share with others, against which they broadcast."""
    low, high = np.maximum(boxes[..., :2], others[..., :2]), np.minimum(boxes[..., 2:], others[..., 2:])
    return area(np.concatenate([low, high], -1))


def iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = intersection(boxes, others)
    return np.asarray(shared / (area(boxes) + area(others) - shared).clip(1e-9))


def _overlapping_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every two rows that touch, with their IoU. A large scene has too many boxes to compare them all."""
    import shapely

    shapes = shapely.box(*boxes.T)
    first, second = shapely.STRtree(shapes).query(shapes)
    return first, second, iou(boxes[first], boxes[second])


def _suppress_duplicates(
    confidences: np.ndarray, first: np.ndarray, second: np.ndarray, overlaps: np.ndarray
) -> np.ndarray:
    """Greedy non-maximum suppression: the rows to keep, by descending confidence."""
    order = np.argsort(-confidences, kind="stable")
    ranks = order.argsort()
    rivals = (overlaps > SAME_OBJECT_IOU) & (ranks[first] < ranks[second])
    kept = [True] * len(order)
    for better, worse in sorted(zip(ranks[first[rivals]].tolist(), ranks[second[rivals]].tolist(), strict=True)):
        kept[worse] &= not kept[better]
    return np.compress(kept, order)


def as_stored(vectors: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """Fold each confidence w into its vector v, as (w·v, √(1 − w²)).

    Ranking needs both nearness to the query and confidence. A query is (q, 0), so its product with a stored vector is
    w times the cosine. Both have unit length, and regions need no ranking code of their own.
    """
    return np.hstack([vectors * confidences[:, None], np.sqrt(1 - confidences**2)[:, None]])


def as_query(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 1)))


def from_stored(stored: np.ndarray) -> np.ndarray:
    return unit(stored[:, :-1])
