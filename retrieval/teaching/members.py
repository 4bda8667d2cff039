"""Which items belong to a taught class: the user's verdict where there is one, and otherwise the classifier's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from retrieval.imagery.reader import PixelBox
from retrieval.models.protocol import unit
from retrieval.store.catalog import Catalog
from retrieval.store.items import read_file, read_hits, regions_in
from retrieval.store.judgements import Judgement, Place, StoredClass, file_digests, image_at, paths_by_digest

if TYPE_CHECKING:
    from retrieval.search.snapshot import Snapshot

SAME_PIXELS = 0.98
"""The cosine above which two vectors of one place show the same thing."""
SAME_VECTOR = 0.9999
"""The same, where the place is not known."""
SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Members:
    """A taught class over every item of its set."""

    ids: np.ndarray
    """[N], ascending."""
    logits: np.ndarray
    """[N], by the classifier alone."""
    verdicts: dict[int, bool]
    """The latest for each judged item, by id."""
    trained: frozenset[int]
    """The judged items that the classifier has learnt from."""

    @cached_property
    def member_ids(self) -> np.ndarray:
        belongs = self.logits >= 0
        belongs[self.rows_of(list(self.verdicts))] = list(self.verdicts.values())
        return np.asarray(self.ids[belongs])

    def probabilities(self, ids: np.ndarray) -> np.ndarray:
        probabilities = sigmoid(self.logits[self.rows_of(ids)].astype(float))
        probabilities[np.isin(ids, list(self.verdicts))] = 0
        probabilities[np.isin(ids, [id for id, verdict in self.verdicts.items() if verdict])] = 1
        return probabilities.round(6)

    def rows_of(self, ids: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.searchsorted(self.ids, ids)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def members_of(snapshot: "Snapshot", catalog: Catalog, taught: StoredClass) -> Members:
    key = ("logits", taught.target, taught.weights.tobytes())
    logits = snapshot.cached(key, lambda: _logits(snapshot, taught), of_commit=True)
    ids = locate(snapshot, catalog, taught.target, taught.judgements)
    verdicts = {id: judgement.verdict for id, judgement in zip(ids, taught.judgements, strict=True) if id}
    return Members(live_ids(snapshot, taught.target), logits, verdicts, frozenset(filter(None, ids[: taught.trained])))


def probabilities_of(taught: StoredClass, vectors: np.ndarray) -> np.ndarray:
    """For vectors [N, D] that are not in the collection. One that is a judged item over again gets its verdict."""
    probabilities = sigmoid(vectors @ taught.weights[:-1] + taught.weights[-1])
    for judgement in taught.judgements:
        probabilities[vectors @ judgement.vector >= SAME_VECTOR] = judgement.verdict
    return probabilities


def live_ids(snapshot: "Snapshot", target: str) -> np.ndarray:
    vectors = snapshot.sets[target]
    return snapshot.cached(("live ids", target), lambda: vectors.ids(vectors.live), of_commit=True)


def features(snapshot: "Snapshot", target: str, ids: np.ndarray | Sequence[int]) -> np.ndarray:
    """What the classifier sees of each item. A region's vector comes without its confidence."""
    stored = snapshot.sets[target].vectors(ids)
    return unit(stored[:, :-1]) if target == "regions" else stored


def locate(
    snapshot: "Snapshot", catalog: Catalog, target: str, judgements: Sequence[Judgement], same_model: bool = True
) -> list[int | None]:
    """The id that each judged item has now, or None if it is gone or its pixels have changed.

    An item gets a new id when its file is moved or encoded again.
    """
    hits = read_hits(catalog, [(one.place.item, 0.0) for one in judgements if one.place.item])
    present = {(hit.id, hit.path, hit.time, hit.box) for hit in hits if hit.target == target}
    lost = {one.place: one for one in judgements if (*one.place[:2], *one.place[3:]) not in present}

    def find_lost() -> dict[Place, int | None]:
        digests = file_digests(catalog, {place.path for place in lost})
        changed = {place.digest for place in lost if place.digest and place.digest != digests.get(place.path)}
        moved = paths_by_digest(catalog, changed) if changed else {}
        found = {}
        for place, judgement in lost.items():
            path = moved.get(place.digest or "", place.path)
            id = _item_at(catalog, target, path, place)
            if same_model:
                unchanged = id and features(snapshot, target, [id])[0] @ judgement.vector >= SAME_PIXELS
            else:
                unchanged = place.digest in moved or not (
                    place.digest and digests.get(path) and place.digest in changed
                )
            found[place] = id if unchanged else None
        return found

    found = snapshot.cached(("lost", target, same_model, *lost), find_lost, of_commit=True) if lost else {}
    return [found.get(one.place, one.place.item) for one in judgements]


def _item_at(catalog: Catalog, target: str, path: str, place: Place) -> int | None:
    if not (file := read_file(catalog, path)):
        return None
    if target == "images" or not place.box:
        return image_at(catalog, file.id, place.time, place.box)
    # Another model, or another chip, draws a slightly different box around the same object.
    overlaps = {hit.id: _iou(place.box, hit.box) for hit in regions_in(catalog, file, place.time, place.box, 1000)}
    return max((id for id in overlaps if overlaps[id] >= SAME_OBJECT_IOU), key=overlaps.__getitem__, default=None)


def _iou(one: PixelBox, other: PixelBox | None) -> float:
    boxes = np.array([one, other])
    shared = (boxes[:, 2:].min(0) - boxes[:, :2].max(0)).clip(0).prod()
    return float(shared / max(1, (boxes[:, 2:] - boxes[:, :2]).prod(1).sum() - shared))


def _logits(snapshot: "Snapshot", taught: StoredClass) -> np.ndarray:
    vectors, weights, bias = snapshot.sets[taught.target], taught.weights[:-1], taught.weights[-1]
    length = max(float(np.linalg.norm(weights)), 1e-9)  # The engine takes only unit vectors.
    if taught.target != "regions":
        return np.asarray(length * vectors.scores(weights / length, vectors.live) + bias)

    def confidences() -> np.ndarray:
        """A region is stored as (w·v, √(1 − w²)), with w its confidence."""
        last_axis = np.eye(1, len(weights) + 1, len(weights), np.float32)[0]
        return np.asarray(np.sqrt((1 - vectors.scores(last_axis, vectors.live) ** 2).clip(1e-4)))

    scale = length / snapshot.cached("confidences", confidences, of_commit=True)
    return np.asarray(scale * vectors.scores(np.pad(weights / length, (0, 1)), vectors.live) + bias)
