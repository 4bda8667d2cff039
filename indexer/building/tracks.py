"""Following objects through a video, so that one vehicle is one region.

The matching is ByteTrack's (Zhang et al., 2022): predicted boxes are assigned to confident detections first, and then
to weak ones, which may continue a track but never start one. A last round widens the boxes, as C-BIoU does (Yang et
al., 2023), since at a few frames a second a vehicle whose speed is not yet known may not overlap its previous box.
"""

from dataclasses import dataclass, field

import numpy as np

from retrieval.models.protocol import unit
from retrieval.models.region.detections import Detections, area, intersection, iou

MIN_CONFIDENCE, HIGH_CONFIDENCE = 0.1, 0.3
MIN_IOU, MIN_WEAK_IOU, MIN_WIDENED_IOU, SAME_PLACE_IOU = 0.2, 0.4, 0.1, 0.6
WIDENING = 0.75
"""Added on each side of a box, as a share of its size."""
MIN_SIMILARITY = 0.6
"""Of a detection's vector to a track's. It is asked for wherever position alone is weak evidence."""
MAX_PREDICTED_SECONDS = 1.5
"""Beyond this, motion says nothing, and only an object that stood still is recognised again."""
STILL_SECONDS, MAX_HIDDEN_SECONDS = 2, 120
"""An object that has stood still for the first is waited for during the second, since traffic may hide it."""
MIN_DETECTIONS = 2
"""A track with fewer confident detections is noise, unless the frames are too far apart to expect more."""
NESTED_SHARE = 0.7
FITTED_DETECTIONS = 4


@dataclass
class Track:
    times: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    _vector_sum: np.ndarray | float = 0.0
    _recent_vector: np.ndarray | float = 0.0
    _still_from: int = 0
    """The first of the latest detections that are all in one place."""

    @property
    def best(self) -> int:
        """The position of its highest-confidence detection."""
        return int(np.argmax(self.confidences))

    @property
    def vector(self) -> np.ndarray:
        """The mean of its detections' vectors, in which large and confident ones count most."""
        return unit(np.asarray(self._vector_sum))

    @property
    def recent_vector(self) -> np.ndarray:
        return unit(np.asarray(self._recent_vector))

    @property
    def is_still(self) -> bool:
        return self.times[-1] - self.times[self._still_from] >= STILL_SECONDS

    def predict(self, time: float) -> np.ndarray:
        """[2, 4]: its box at `time` if it moves steadily across the frame, and if it does so along a road in depth."""
        if self.is_still or len(self.times) == 1 or time - self.times[-1] > MAX_PREDICTED_SECONDS:
            return np.array([self.boxes[-1]] * 2)
        times, boxes = np.array(self.times[-FITTED_DETECTIONS:]) - time, np.array(self.boxes[-FITTED_DETECTIONS:])
        # In perspective, what changes steadily is the distance, which is 1 / size, and the box times that distance.
        distances = 1 / np.sqrt(area(boxes)).clip(1)[:, None]
        values, centred = np.hstack([boxes, boxes * distances, distances]), times - times.mean()
        ahead = values[-1] - times[-1] * (centred @ values) / (centred @ centred)
        return np.array([ahead[:4], ahead[4:8] / ahead[8] if ahead[8] > 0 else ahead[:4]])

    def add(self, time: float, box: np.ndarray, confidence: float, vector: np.ndarray) -> None:
        if self.times and iou(box, self.boxes[self._still_from]) < SAME_PLACE_IOU:
            self._still_from = len(self.times)
        self._vector_sum = self._vector_sum + vector * confidence**2 * float(np.sqrt(area(box)))
        self._recent_vector = 0.7 * self._recent_vector + vector * confidence
        self.times.append(time)
        self.boxes.append(box)
        self.confidences.append(confidence)


class Tracker:
    """Give `update` each frame's detections in order, down to MIN_CONFIDENCE."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._live: list[Track] = []
        self._times: list[float] = []

    def update(self, time: float, detections: Detections) -> None:
        boxes, confidences, vectors = detections
        self._live = [track for track in self._live if self._may_reappear(track, time)]
        owners = self._match(time, detections) if self._live and len(boxes) else {}
        for column in np.argsort(-confidences, kind="stable").tolist():
            is_new = column not in owners and confidences[column] >= HIGH_CONFIDENCE
            if is_new and not _is_duplicate(detections, column, list(owners)):
                owners[column] = Track()
                self._tracks.append(owners[column])
                self._live.append(owners[column])
        for column, track in owners.items():
            track.add(time, boxes[column], float(confidences[column]), vectors[column])
        self._times.append(time)

    def tracks(self) -> list[Track]:
        """The objects so far, in the order in which they appeared."""
        is_dense = len(self._times) > MIN_DETECTIONS and np.median(np.diff(self._times)) <= MAX_PREDICTED_SECONDS / 2
        needed = MIN_DETECTIONS if is_dense else 1
        return [track for track in self._tracks if sum(c >= HIGH_CONFIDENCE for c in track.confidences) >= needed]

    def _may_reappear(self, track: Track, time: float) -> bool:
        patience = MAX_HIDDEN_SECONDS if track.is_still else MAX_PREDICTED_SECONDS
        return time - track.times[-1] <= patience or track.times[-1] == self._times[-1]

    def _match(self, time: float, detections: Detections) -> dict[int, Track]:
        """The track that each detection continues, by the detection's row."""
        from scipy.optimize import linear_sum_assignment

        tracks, (boxes, confidences, vectors) = self._live, detections
        predicted = np.array([track.predict(time) for track in tracks])[:, :, None]
        # Each of the rest is [tracks, detections], or broadcasts to that.
        last_seen = np.array([track.times[-1] for track in tracks])[:, None]
        similarity = np.array([track.recent_vector for track in tracks]) @ vectors.T
        overlap, widened = iou(predicted, boxes).max(1), iou(_widened(predicted), _widened(boxes)).max(1)
        is_high, is_alike = confidences >= HIGH_CONFIDENCE, similarity >= MIN_SIMILARITY
        is_recent = time - last_seen <= MAX_PREDICTED_SECONDS
        is_active = is_recent & (last_seen == self._times[-1])
        is_moving = np.array([not track.is_still for track in tracks])[:, None]
        rounds = (
            (overlap, is_high & is_active & (overlap >= np.where(is_alike, MIN_IOU, SAME_PLACE_IOU))),
            (overlap, is_high & is_alike & (overlap >= np.where(is_recent & is_moving, MIN_IOU, SAME_PLACE_IOU))),
            (overlap, ~is_high & is_recent & (overlap >= MIN_WEAK_IOU)),
            (widened, is_high & is_alike & is_recent & is_moving & (widened >= MIN_WIDENED_IOU)),
        )
        owners, is_free = {}, np.ones(overlap.shape, bool)
        for closeness, allowed in rounds:
            scores = closeness * (1 + similarity) * (allowed & is_free)
            for row, column in zip(*linear_sum_assignment(scores, maximize=True), strict=True):
                if scores[row, column] > 0:
                    owners[int(column)] = tracks[row]
                    is_free[row] = is_free[:, column] = False
        return owners


def _is_duplicate(detections: Detections, row: int, tracked: list[int]) -> bool:
    """Whether a box is a part or a second outline of a tracked object, as a truck's cab is."""
    box, others = detections.boxes[row], detections.boxes[tracked]
    is_nested = intersection(box, others) >= NESTED_SHARE * np.minimum(area(box), area(others))
    return bool((is_nested & (detections.vectors[tracked] @ detections.vectors[row] >= MIN_SIMILARITY)).any())


def _widened(boxes: np.ndarray) -> np.ndarray:
    margin = WIDENING * (boxes[..., 2:] - boxes[..., :2])
    return np.concatenate([boxes[..., :2] - margin, boxes[..., 2:] + margin], -1)
