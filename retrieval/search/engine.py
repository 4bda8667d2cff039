"""The one search engine. Images, captions and regions are each a `VectorSet`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from retrieval.search.allowed import Allowed
from retrieval.search.compressed import FIRST_HITS
from retrieval.search.scan import Ranking
from retrieval.search.segments import SegmentSearcher

TIER_GROWTH = 8


class Selection(NamedTuple):
    parts: list[Allowed]
    """One for each segment."""
    expression: str = ""
    """What Milvus can test of the same filter."""


class VectorSet:
    def __init__(self, segments: Sequence[SegmentSearcher], deleted: np.ndarray) -> None:
        self.segments = segments
        self.live = Selection([segment.allow(deleted, invert=True) for segment in segments])

    def allow(self, ids: np.ndarray, expression: str = "") -> Selection:
        return Selection([segment.allow(ids) for segment in self.segments], expression)

    def ids(self, selection: Selection) -> np.ndarray:
        parts = zip(self.segments, selection.parts, strict=True)
        return np.concatenate(
            [np.empty(0, int), *(one.ids if own.mask is None else one.ids[own.mask] for one, own in parts)]
        )

    def vector(self, id: int) -> np.ndarray:
        segment = next(segment for segment in self.segments if segment.ids[0] <= id <= segment.ids[-1])
        return np.asarray(segment.vectors[np.searchsorted(segment.ids, id)], np.float32)

    def ranked(self, queries: np.ndarray, selection: Selection) -> list[Iterator[tuple[int, float]]]:
        """For each query, every allowed id with its score, best first, found only as it is asked for."""
        if not self.segments:
            return [iter(()) for _ in queries]
        firsts = self.best(queries, FIRST_HITS, selection)
        return [self._deepening(*first, selection) for first in zip(queries, *firsts, strict=True)]

    def best(self, queries: np.ndarray, count: int, selection: Selection) -> Ranking:
        parts = [segment.best(queries, count, own) for segment, own in zip(self.segments, selection.parts, strict=True)]
        return parts[0] if len(parts) == 1 else Ranking.best_of(parts, count)

    def _deepening(
        self, query: np.ndarray, ids: np.ndarray, scores: np.ndarray, selection: Selection
    ) -> Iterator[tuple[int, float]]:
        """The tiers have fixed sizes, whatever page is wanted, so that pages neither repeat nor skip."""
        count, given = FIRST_HITS, set[int]()
        while True:
            yield from (pair for pair in zip(ids.tolist(), scores.tolist(), strict=True) if pair[0] not in given)
            if len(ids) < count:
                return
            given.update(ids.tolist())
            count *= TIER_GROWTH
            [ids], [scores] = self.best(query[None], count, selection)
