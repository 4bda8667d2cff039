"""mAP and P@k where images of one class are relevant to each other, with ties scored at their expected value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from indexer.evaluation.recall import BLOCK, Estimate, bootstrap

KS = (10, 50)


class Ties(NamedTuple):
    """One query's ranking, as the groups of equal scores that hold a relevant image, best first."""

    above: np.ndarray
    """How many images score higher."""
    size: np.ndarray
    relevant: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_relevant: np.ndarray) -> "Ties":
        ordered, (values, relevant) = np.sort(scores), np.unique(scores[is_relevant], return_counts=True)
        start, end = np.searchsorted(ordered, values, "left"), np.searchsorted(ordered, values, "right")
        return cls((len(scores) - end)[::-1], (end - start)[::-1], relevant[::-1])

    def average_precision(self, harmonic: np.ndarray) -> float:
        """Averaged over every order of each group. `harmonic[n]` is 1 + 1/2 + ... + 1/n.

        A relevant image at place j of its group has `before + 1 + slope * (j - 1)` relevant images at or above it.
        """
        above, size, relevant = self
        before, slope = np.cumsum(relevant) - relevant, (relevant - 1) / np.maximum(size - 1, 1)
        summed = (before + 1 - slope * (above + 1)) * (harmonic[above + size] - harmonic[above]) + slope * size
        return float((relevant / size * summed).sum() / relevant.sum())

    def hits_within(self, ks: np.ndarray) -> np.ndarray:
        """The expected number of relevant images among the first k, for each k."""
        found = np.cumsum(self.relevant)
        ranks = np.column_stack([self.above, self.above + self.size]).ravel()
        return np.asarray(np.interp(ks, ranks, np.column_stack([found - self.relevant, found]).ravel()))


class Retrieval(NamedTuple):
    """The results of one kind of query, in percent."""

    average_precisions: np.ndarray
    """For each query."""
    precisions: np.ndarray
    """The mean P@k, for k from 1."""

    def as_json(self, ks: Sequence[int]) -> dict[str, float]:
        return {"mAP": float(self.average_precisions.mean()), **{f"P@{k}": self.precision_at(k) for k in ks}}

    def precision_at(self, k: int) -> float:
        """With fewer than k images, it is the precision of them all."""
        return float(self.precisions[min(k, len(self.precisions)) - 1])


@dataclass(frozen=True)
class ClassRetrieval:
    names: list[str]
    classes: np.ndarray
    """The position in `names` of each image's class."""
    between_images: Callable[[slice], np.ndarray] | None
    """From a block of images to their scores, [block, images]."""
    of_names: np.ndarray | None
    """Scores, [classes, images]."""

    @cached_property
    def image_to_image(self) -> Retrieval | None:
        """Each image is a query for all the others. One that is alone in its class is not a query."""
        score, classes = self.between_images, self.classes
        if not score or not (asked := np.bincount(classes)[classes] > 1).any():
            return None
        blocks = (score(slice(start, start + BLOCK)) for start in range(0, len(classes), BLOCK))
        rankings = (
            Ties.of(np.delete(scores, image), np.delete(classes == classes[image], image))
            for image, scores in enumerate(row for block in blocks for row in block)
            if asked[image]
        )
        return self._retrieval(rankings, len(classes) - 1)

    @cached_property
    def class_to_image(self) -> Retrieval | None:
        if self.of_names is None:
            return None
        rankings = (Ties.of(scores, self.classes == kind) for kind, scores in enumerate(self.of_names))
        return self._retrieval(rankings, len(self.classes))

    def as_json(self, ks: Sequence[int] = ()) -> dict[str, Any]:
        sides = {"image_to_image": self.image_to_image, "class_to_image": self.class_to_image}
        result: dict[str, Any] = {name: side.as_json(ks or KS) for name, side in sides.items() if side}
        if self.class_to_image:
            result["class_AP"] = dict(zip(self.names, self.class_to_image.average_precisions.tolist(), strict=True))
        return result

    def estimates(self) -> dict[str, Estimate]:
        """Image to image draws the queries. Class to image has few queries, so it draws the images searched."""
        estimates = {}
        if self.image_to_image:
            each = self.image_to_image.average_precisions
            means = [each[draw].mean() for draw in bootstrap(len(each))]
            estimates["image_to_image_mAP"] = Estimate(float(each.mean()), np.array(means))
        if self.class_to_image and (scores := self.of_names) is not None:
            means = [self._name_mean(scores[:, draw], self.classes[draw]) for draw in bootstrap(len(self.classes))]
            value = float(self.class_to_image.average_precisions.mean())
            estimates["class_to_image_mAP"] = Estimate(value, np.array(means))
        return estimates

    def _name_mean(self, scores: np.ndarray, classes: np.ndarray) -> float:
        rankings = (Ties.of(scores[kind], classes == kind) for kind in np.unique(classes))
        return 100 * float(np.mean([ties.average_precision(self._harmonic) for ties in rankings]))

    def _retrieval(self, rankings: Iterable[Ties], gallery: int) -> Retrieval:
        ks, each = np.arange(1, gallery + 1), []
        hits = np.zeros(gallery)
        for ties in rankings:
            each.append(ties.average_precision(self._harmonic))
            hits += ties.hits_within(ks)
        return Retrieval(100 * np.array(each), 100 * hits / ks / len(each))

    @cached_property
    def _harmonic(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(1 / np.arange(1, len(self.classes) + 1))])
