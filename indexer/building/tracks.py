"""Following objects through a video, so that one vehicle is one region.

The matching is ByteTrack's (Zhang et al., 2022): predicted boxes are assigned to confident detections first, and then
to weak ones, which may continue a track but never start one. A last round widens the boxes, as C-BIoU does (Yang et
al., 2023), since at a few frames a second a vehicle whose speed is not yet known may not overlap its previous box.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from retrieval.models.region.model import Detections

MIN_CONFIDENCE = 0.1
HIGH_CONFIDENCE = 0.3
MIN_IOU, MIN_WEAK_IOU, MIN_WIDENED_IOU = 0.2, 0.5, 0.1
WIDENING = 0.5
"""Added on each side, as a share of the box's size."""
MIN_SIMILARITY = 0.6
LOST_SECONDS = 1.5


@dataclass
class Track:
    vector: np.ndarray
    """Of its highest-confidence detection."""
    times: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    best: int = 0
    """The place of its highest-confidence detection in the three lists."""
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(4))

    def predict(self, time: float) -> np.ndarray:
        return np.asarray(self.boxes[-1] + self.velocity * (time - self.times[-1]))

    def add(self, time: float, box: np.ndarray, confidence: float, vector: np.ndarray) -> None:
        if self.times:
            self.velocity = (box - self.boxes[-1]) / (time - self.times[-1])
            if confidence > self.confidences[self.best]:
                self.best, self.vector = len(self.times), vector.copy()
        self.times.append(time)
        self.boxes.append(box)
        self.confidences.append(confidence)


class Tracker:
    def __init__(self) -> None:
        self._all: list[Track] = []
        self._live: list[Track] = []

    def update(self, time: float, detections: "Detections", is_repeat: bool = False) -> None:
        from scipy.optimize import linear_sum_assignment

        boxes, confidences, vectors = detections
        self._live = [track for track in self._live if time - track.times[-1] <= LOST_SECONDS]
        predicted = np.reshape([track.predict(time) for track in self._live], (-1, 4))
        free_tracks, free = np.ones(len(self._live), bool), np.ones(len(boxes), bool)
        high, overlap = confidences >= HIGH_CONFIDENCE, _iou(predicted, boxes)
        for scores, wanted, least in (
            (overlap, high, MIN_IOU),
            (overlap, ~high, MIN_WEAK_IOU),
            (_iou(_widened(predicted), _widened(boxes)), high, MIN_WIDENED_IOU),
        ):
            allowed = scores * (scores >= least) * free_tracks[:, None] * (free & wanted)
            for row, column in zip(*linear_sum_assignment(allowed, maximize=True), strict=True):
                if allowed[row, column]:
                    self._live[row].add(time, boxes[column], float(confidences[column]), vectors[column])
                    free_tracks[row] = free[column] = False
        for column in np.flatnonzero(free & high):
            track = Track(vectors[column].copy())
            track.add(time, boxes[column], float(confidences[column]), vectors[column])
            self._all.append(track)
            self._live.append(track)

    def tracks(self) -> list[Track]:
        return self._all


def _iou(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """[N, M] for boxes [N, 4] and [M, 4]."""
    sides = np.minimum(one[:, None, 2:], other[:, 2:]) - np.maximum(one[:, None, :2], other[:, :2])
    shared = sides.clip(0).prod(2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1) for boxes in (one, other)]
    return np.asarray(shared / (areas[0][:, None] + areas[1] - shared).clip(1e-9))


def _widened(boxes: np.ndarray) -> np.ndarray:
    margin = WIDENING * (boxes[:, 2:] - boxes[:, :2])
    return np.hstack([boxes[:, :2] - margin, boxes[:, 2:] + margin])
