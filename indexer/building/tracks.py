"""Following objects through a video, so that one vehicle is one region.

The matching is ByteTrack's (Zhang et al., 2022): predicted boxes are assigned to confident detections first, and then
to weak ones, which may continue a track but never start one. A last round widens the boxes, as C-BIoU does (Yang et
al., 2023), since at a few frames a second a vehicle whose speed is not yet known may not overlap its previous box.
"""

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

from retrieval.models.protocol import unit
from retrieval.models.region.detections import Detections, area, intersection, iou

MIN_CONFIDENCE, HIGH_CONFIDENCE, SURE_CONFIDENCE = 0.1, 0.3, 0.6
MIN_IOU, MIN_WEAK_IOU, MIN_WIDENED_IOU, SAME_PLACE_IOU = 0.2, 0.4, 0.1, 0.6
MIN_WIDENING, MAX_WIDENING = 0.15, 0.75
"""Added on each side of a box, as a share of its size: more for a track that is fast or new."""
MAX_AREA_RATIO = 4
MIN_SIMILARITY = 0.6
"""Of a detection's vector to a track's. It is asked for wherever position alone is weak evidence."""
MAX_PREDICTED_SECONDS = 1.5
"""Beyond this, motion says nothing, and only an object that stood still is recognised again."""
STILL_SECONDS, MAX_HIDDEN_SECONDS = 2, 120
"""An object that has stood still for the first is waited for during the second, since traffic may hide it."""
NESTED_SHARE = 0.7
FITTED_DETECTIONS = 4


@dataclass
class Track:
    times: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    _vector_sum: np.ndarray | float = 0.0
    _recent_vector: np.ndarray | float = 0.0
    _resting_box: np.ndarray | None = None
    """Where it stands, if it has not moved lately."""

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
        return self._resting_box is not None

    def predict(self, time: float) -> np.ndarray:
        """[2, 4]: its box at `time` if it moves steadily across the frame, and if it does so along a road in depth.

        For an object at rest the second is where it stands, and the first follows it when it pulls away.
        """
        if len(self.times) == 1 or time - self.times[-1] > MAX_PREDICTED_SECONDS:
            return np.array([self.boxes[-1] if self._resting_box is None else self._resting_box] * 2)
        times, boxes = np.array(self.times[-FITTED_DETECTIONS:]) - time, np.array(self.boxes[-FITTED_DETECTIONS:])
        # In perspective, what changes steadily is the distance, which is 1 / size, and the box times that distance.
        distances = 1 / np.sqrt(area(boxes)).clip(1)[:, None]
        values, centred = np.hstack([boxes, boxes * distances, distances]), times - times.mean()
        ahead = values[-1] - times[-1] * (centred @ values) / (centred @ centred)
        in_depth = ahead[4:8] / ahead[8] if ahead[8] > 0 else ahead[:4]
        return np.array([ahead[:4], in_depth if self._resting_box is None else self._resting_box])

    def add(self, time: float, box: np.ndarray, confidence: float, vector: np.ndarray) -> None:
        self._vector_sum = self._vector_sum + vector * confidence**2 * float(np.sqrt(area(box)))
        self._recent_vector = 0.7 * self._recent_vector + vector * confidence
        self.times.append(time)
        self.boxes.append(box)
        self.confidences.append(confidence)
        self._resting_box = self._find_resting_box()

    def widening(self, predicted: np.ndarray) -> float:
        if len(self.times) < FITTED_DETECTIONS:
            return MAX_WIDENING
        travel = np.abs(predicted - self.boxes[-1]).max() / max(1, np.sqrt(area(self.boxes[-1])))
        return float(np.clip(travel, MIN_WIDENING, MAX_WIDENING))

    def is_credible(self, detections_needed: int) -> bool:
        """Over many frames, some background is confident now and then. An object is so mostly, or is sure at times."""
        high, sure = (sum(value >= bar for value in self.confidences) for bar in (HIGH_CONFIDENCE, SURE_CONFIDENCE))
        return sure >= detections_needed or high >= max(2 * detections_needed - 1, len(self.times) / 2)

    def _find_resting_box(self) -> np.ndarray | None:
        """Medians are compared, so that one stray box does not count as motion."""
        if (start := bisect_right(self.times, self.times[-1] - STILL_SECONDS) - 1) < 0:
            return None
        boxes = np.array(self.boxes[start:])
        third = max(1, len(boxes) // 3)
        earlier, later = np.median(boxes[:third], 0), np.median(boxes[-third:], 0)
        return later if iou(earlier, later) >= SAME_PLACE_IOU else None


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
        # One detection is noise, unless the frames are too few or too far apart to expect a second.
        is_dense = len(self._times) > 2 and np.median(np.diff(self._times)) <= MAX_PREDICTED_SECONDS / 2
        return [track for track in self._tracks if track.is_credible(2 if is_dense else 1)]

    def _may_reappear(self, track: Track, time: float) -> bool:
        patience = MAX_HIDDEN_SECONDS if track.is_still else MAX_PREDICTED_SECONDS
        return time - track.times[-1] <= patience or track.times[-1] == self._times[-1]

    def _match(self, time: float, detections: Detections) -> dict[int, Track]:
        """The track that each detection continues, by the detection's row."""
        from scipy.optimize import linear_sum_assignment

        tracks, (boxes, confidences, vectors) = self._live, detections
        predicted = np.array([track.predict(time) for track in tracks])[:, :, None]
        widening = np.reshape(list(map(Track.widening, tracks, predicted)), (-1, 1, 1, 1))
        # Each of the rest is [tracks, detections], or broadcasts to that.
        last_seen = np.array([track.times[-1] for track in tracks])[:, None]
        similarity = np.array([track.recent_vector for track in tracks]) @ vectors.T
        overlap, widened = (
            iou(predicted, boxes).max(1),
            iou(_widened(predicted, widening), _widened(boxes, widening)).max(1),
        )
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
        growth = np.log(area(boxes).clip(1) / area(predicted).clip(1))
        owners, is_free = {}, np.abs(growth).min(1) <= np.log(MAX_AREA_RATIO)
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


def _widened(boxes: np.ndarray, share: np.ndarray) -> np.ndarray:
    margin = share * (boxes[..., 2:] - boxes[..., :2])
    return np.concatenate([boxes[..., :2] - margin, boxes[..., 2:] + margin], -1)
