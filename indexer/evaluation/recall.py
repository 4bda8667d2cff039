"""Recall@K by the field's protocol, with ties scored at their expected value, and bootstrap intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

KS = (1, 5, 10)
BLOCK = 1024
RESAMPLES = 1000


class Estimate(NamedTuple):
    """A score, and its value on each bootstrap sample."""

    value: float
    resampled: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        """95%."""
        low, high = np.percentile(self.resampled, [2.5, 97.5])
        return float(low), float(high)

    def minus(self, other: "Estimate") -> "Estimate":
        """The two were scored on the same samples, so this is a paired difference."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)


def bootstrap(count: int) -> Iterator[np.ndarray]:
    """Samples of `count` images with replacement. They are the same for every model."""
    random = np.random.default_rng(0)
    return (random.integers(count, size=count) for _ in range(RESAMPLES))


@dataclass(frozen=True)
class Ranks:
    """For each query, the rank of its best right answer."""

    above: np.ndarray
    """How many wrong answers score higher."""
    tied: np.ndarray
    """How many answers, right or wrong, have exactly its score."""
    tied_right: np.ndarray
    first: np.ndarray
    """The answer that scores highest."""

    def chance_within(self, k: int) -> np.ndarray:
        """The chance, over all orders of the ties, that a right answer is among the first k."""
        room = np.clip(k - self.above, 0, self.tied)
        miss = np.ones(len(room))
        for drawn in range(int(room.max(initial=0))):
            wrong = np.maximum(self.tied - self.tied_right - drawn, 0) / np.maximum(self.tied - drawn, 1)
            miss *= np.where(drawn < room, wrong, 1)
        return 1 - miss


@dataclass(frozen=True)
class Recall:
    image_to_text: Ranks
    text_to_image: Ranks
    owners: np.ndarray
    """The image of each caption."""

    @classmethod
    def of_scores(cls, scores: np.ndarray, owners: np.ndarray) -> "Recall":
        """scores: [images, captions]."""
        images = np.arange(len(scores))
        return cls(
            _ranks(lambda block: scores[block], images, owners),
            _ranks(lambda block: scores[:, block].T, owners, images),
            owners,
        )

    @classmethod
    def of_vectors(
        cls, images: np.ndarray, captions: np.ndarray, owners: np.ndarray, stored: type = np.float16
    ) -> "Recall":
        """The side that is searched is rounded to `stored`, as a collection would hold it."""
        ids = np.arange(len(images))
        to_text, to_image = scorer(images, captions.astype(stored)), scorer(captions, images.astype(stored))
        return cls(_ranks(to_text, ids, owners), _ranks(to_image, owners, ids), owners)

    def percent(self, ks: Sequence[int] = KS) -> dict[str, dict[str, float]]:
        sides = {"image_to_text": self.image_to_text, "text_to_image": self.text_to_image}
        return {name: {f"R@{k}": 100 * float(side.chance_within(k).mean()) for k in ks} for name, side in sides.items()}

    def mean(self) -> float:
        """mR: always the mean of the six recalls at 1, 5 and 10."""
        return float(np.mean([list(side.values()) for side in self.percent().values()]))

    def as_json(self, ks: Sequence[int] = ()) -> dict[str, Any]:
        return self.percent(ks or KS)

    def estimates(self) -> dict[str, Estimate]:
        """An image is drawn with its captions, since they rise and fall together."""
        by_image, by_caption = (
            np.mean([side.chance_within(k) for k in KS], axis=0) for side in (self.image_to_text, self.text_to_image)
        )
        count = len(by_image)
        sums, captions = (np.bincount(self.owners, by_caption, count), np.bincount(self.owners, minlength=count))
        means = [50 * (by_image[draw].mean() + sums[draw].sum() / captions[draw].sum()) for draw in bootstrap(count)]
        return {"mR": Estimate(self.mean(), np.array(means))}


def scorer(queries: np.ndarray, gallery: np.ndarray) -> Callable[[slice], np.ndarray]:
    """A function from a block of queries to their scores, [block, gallery]."""
    # Each distinct vector is scored once, so that equal ones tie exactly whatever order the sums take.
    distinct, places = np.unique(gallery.astype(np.float32), axis=0, return_inverse=True)
    return lambda block: (queries[block].astype(np.float32) @ distinct.T)[:, places]


def _ranks(score: Callable[[slice], np.ndarray], asked: np.ndarray, offered: np.ndarray) -> Ranks:
    """An answer is right when the image that it belongs to is the image that the query belongs to."""
    counts = []
    for start in range(0, len(asked), BLOCK):
        block = slice(start, start + BLOCK)
        scores, right = score(block), asked[block, None] == offered
        best = np.where(right, scores, -np.inf).max(axis=1, keepdims=True)
        counts.append(
            [(scores > best).sum(1), (scores == best).sum(1), (right & (scores == best)).sum(1), scores.argmax(1)]
        )
    return Ranks(*np.concatenate(counts, axis=1))
