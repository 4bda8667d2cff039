"""Recall@K by the field's protocol, with ties scored at their expected value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

KS = (1, 5, 10)
BLOCK = 1024


@dataclass(frozen=True)
class Standing:
    """For each query, where its best right answer stands."""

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
    image_to_text: Standing
    text_to_image: Standing
    owners: np.ndarray
    """The image of each caption."""

    @classmethod
    def of_scores(cls, scores: np.ndarray, owners: np.ndarray) -> "Recall":
        """scores: [images, captions]."""
        images = np.arange(len(scores))
        return cls(
            _standing(lambda block: scores[block], images, owners),
            _standing(lambda block: scores[:, block].T, owners, images),
            owners,
        )

    @classmethod
    def of_vectors(
        cls, images: np.ndarray, captions: np.ndarray, owners: np.ndarray, stored: type = np.float16
    ) -> "Recall":
        """The side that is searched is rounded to `stored`, as a collection would hold it."""
        ids = np.arange(len(images))
        to_text, to_image = _scorer(images, captions.astype(stored)), _scorer(captions, images.astype(stored))
        return cls(_standing(to_text, ids, owners), _standing(to_image, owners, ids), owners)

    def percent(self, ks: Sequence[int] = KS) -> dict[str, dict[str, float]]:
        sides = {"image_to_text": self.image_to_text, "text_to_image": self.text_to_image}
        return {name: {f"R@{k}": 100 * float(side.chance_within(k).mean()) for k in ks} for name, side in sides.items()}

    def mean(self) -> float:
        """mR: always the mean of the six recalls at 1, 5 and 10."""
        return float(np.mean([list(side.values()) for side in self.percent().values()]))

    def interval(self, resamples: int = 1000) -> tuple[float, float]:
        """A 95% bootstrap interval of mR. An image is drawn with its captions, since they rise and fall together."""
        by_image, by_caption = (
            np.mean([side.chance_within(k) for k in KS], axis=0) for side in (self.image_to_text, self.text_to_image)
        )
        count = len(by_image)
        sums, captions = (np.bincount(self.owners, by_caption, count), np.bincount(self.owners, minlength=count))
        random = np.random.default_rng(0)
        draws = (random.integers(count, size=count) for _ in range(resamples))
        means = [50 * (by_image[draw].mean() + sums[draw].sum() / captions[draw].sum()) for draw in draws]
        low, high = np.percentile(means, [2.5, 97.5])
        return float(low), float(high)


def _scorer(queries: np.ndarray, gallery: np.ndarray) -> Callable[[slice], np.ndarray]:
    # Each distinct vector is scored once, so that equal ones tie exactly whatever order the sums take.
    distinct, places = np.unique(gallery.astype(np.float32), axis=0, return_inverse=True)
    return lambda block: (queries[block].astype(np.float32) @ distinct.T)[:, places]


def _standing(score: Callable[[slice], np.ndarray], asked: np.ndarray, offered: np.ndarray) -> Standing:
    """An answer is right when the image that it belongs to is the image that the query belongs to."""
    counts = []
    for start in range(0, len(asked), BLOCK):
        block = slice(start, start + BLOCK)
        scores, right = score(block), asked[block, None] == offered
        best = np.where(right, scores, -np.inf).max(axis=1, keepdims=True)
        counts.append(
            [(scores > best).sum(1), (scores == best).sum(1), (right & (scores == best)).sum(1), scores.argmax(1)]
        )
    return Standing(*np.concatenate(counts, axis=1))
