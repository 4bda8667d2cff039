"""Following objects through a recording, so that one vehicle is one result."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from retrieval.models.region.model import Detections

LEAST_LIKENESS = 0.6
FARTHEST = 2.0
"""In box sides, from where the object was expected."""
MISSED_FRAMES = 1


@dataclass
class Track:
    """An object, as its surest sighting."""

    box: np.ndarray
    confidence: float
    vector: np.ndarray
    time: float
    since: float
    until: float
    last_box: np.ndarray
    velocity: np.ndarray
    missed: int = 0

    def cost(self, time: float, box: np.ndarray, vector: np.ndarray) -> float:
        """Under 1 if the sighting can be this object."""
        expected = self.last_box + self.velocity * (time - self.until)
        side = max(*(self.last_box[2:] - self.last_box[:2]), *(box[2:] - box[:2]))
        distance, unlikeness = (
            np.abs(box - expected).mean() * 2 / side / FARTHEST,
            (1 - vector @ self.vector) / (1 - LEAST_LIKENESS),
        )
        return float((distance + unlikeness) / 2 if max(distance, unlikeness) < 1 else 10)

    def extend(self, time: float, box: np.ndarray, confidence: float, vector: np.ndarray) -> None:
        self.velocity = (box - self.last_box) / (time - self.until)
        self.last_box, self.until, self.missed = box, time, 0
        if confidence > self.confidence:
            self.box, self.confidence, self.vector, self.time = box, confidence, vector, time


def follow(sightings: Iterable[tuple[float, Detections]], dimension: int) -> tuple[Detections, np.ndarray]:
    """Each object's surest sighting, and its times [N, 3]: of that sighting, the first and the last."""
    tracks: list[Track] = []
    active: list[Track] = []
    for time, (boxes, confidences, vectors) in sightings:
        costs = np.array([[track.cost(time, *seen) for seen in zip(boxes, vectors, strict=True)] for track in active])
        costs = costs.reshape(len(active), len(boxes))
        owners = {
            seen: active[row] for row, seen in zip(*linear_sum_assignment(costs), strict=True) if costs[row, seen] < 1
        }
        for track in active:
            track.missed += 1
        for seen, (box, confidence, vector) in enumerate(zip(boxes, confidences.tolist(), vectors, strict=True)):
            if seen in owners:
                owners[seen].extend(time, box, confidence, vector)
            else:
                tracks.append(Track(box, confidence, vector, time, time, time, box, np.zeros(4)))
                active.append(tracks[-1])
        active = [track for track in active if track.missed <= MISSED_FRAMES]
    boxes, vectors = (
        np.reshape([t.box for t in tracks], (-1, 4)),
        np.reshape([t.vector for t in tracks], (-1, dimension)),
    )
    times = np.reshape([(t.time, t.since, t.until) for t in tracks], (-1, 3))
    return Detections(boxes, np.array([track.confidence for track in tracks]), vectors), times
