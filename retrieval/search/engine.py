"""The one search engine. Images, captions and regions are each a `VectorSet`."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from retrieval.search.compressed import FIRST_HITS, CompressedIndex
from retrieval.search.flat import FlatIndex, faiss_has_card
from retrieval.search.scan import Ranking, scan, settle
from retrieval.store.catalog import SegmentFile
from retrieval.store.segment import open_segment

FEW_ROWS = 4096
"""A filter that leaves no more than this, or under a twentieth of a segment, is searched exactly."""
MOST_ROWS_HELD = 250_000
"""Of rows outside a compressed index, how many may be kept in memory as float32."""
TIER_GROWTH = 8


class Allowed(NamedTuple):
    """The rows of a segment that a search may return; None for all."""

    mask: np.ndarray | None = None
    rows: np.ndarray | None = None


class Selection(NamedTuple):
    parts: list[Allowed]
    """One for each segment."""
    expression: str = ""
    """What Milvus can test of the same filter."""


class SegmentSearcher:
    def __init__(self, data: Path, file: SegmentFile, device: str) -> None:
        self.ids, self.vectors = open_segment(data / file.name, file.rows)
        self.file, self._data, self._device = file, data, device
        self._index: FlatIndex | CompressedIndex | None = None
        self._chosen, self._lock = False, threading.Lock()

    def allow(self, ids: np.ndarray, invert: bool = False) -> Allowed:
        ids = ids[(ids >= self.ids[0]) & (ids <= self.ids[-1])]
        if len(ids) == (0 if invert else len(self.ids)):
            return Allowed()
        mask = np.full(len(self.ids), invert)
        mask[np.searchsorted(self.ids, ids)] = not invert
        return Allowed(mask, np.flatnonzero(mask))

    def best(self, queries: np.ndarray, count: int, allowed: Allowed, hold: bool) -> list[Ranking]:
        rows = len(self.ids) if allowed.rows is None else len(allowed.rows)
        few = allowed.rows is not None and rows <= max(FEW_ROWS, min(len(self.ids) // 20, 5 * FEW_ROWS))
        index = None if few else self._chosen_index(hold)
        lists = index.candidates(queries, count, allowed.mask, rows / len(self.ids)) if index else [None] * len(queries)
        rankings = []
        for query, shortlist in zip(queries, lists, strict=True):
            close = scan(self.vectors, query, count, allowed.rows if shortlist is None else shortlist)
            rankings.append(Ranking(self.ids[close], settle(self.vectors, query, close)))
        return rankings

    def _chosen_index(self, hold: bool) -> FlatIndex | CompressedIndex | None:
        with self._lock:
            if not self._chosen:
                if self._device == "cuda" and faiss_has_card():
                    self._index = FlatIndex.on_card(self.vectors)
                if not self._index and self.file.faiss:
                    self._index = CompressedIndex.open(self._data / self.file.faiss.name, self.file.faiss)
                elif not self._index and hold:
                    self._index = FlatIndex(self.vectors, on_card=False)
                self._chosen = True
        return self._index


class VectorSet:
    def __init__(self, segments: Sequence[SegmentSearcher], deleted: np.ndarray) -> None:
        self.segments = segments
        self.live = Selection([segment.allow(deleted, invert=True) for segment in segments])
        self._hold = sum(len(segment.ids) for segment in segments if not segment.file.faiss) <= MOST_ROWS_HELD

    def allow(self, ids: np.ndarray, expression: str = "") -> Selection:
        return Selection([segment.allow(ids) for segment in self.segments], expression)

    def vector(self, id: int) -> np.ndarray:
        segment = next(segment for segment in self.segments if segment.ids[0] <= id <= segment.ids[-1])
        return np.asarray(segment.vectors[np.searchsorted(segment.ids, id)], np.float32)

    def ranked(self, queries: np.ndarray, selection: Selection) -> list[Iterator[tuple[int, float]]]:
        """For each query, every allowed id with its score, best first, found only as it is asked for."""
        if not self.segments:
            return [iter(()) for _ in queries]
        firsts = self._best(queries, FIRST_HITS, selection)
        return [self._deepening(query, first, selection) for query, first in zip(queries, firsts, strict=True)]

    def _deepening(self, query: np.ndarray, ranking: Ranking, selection: Selection) -> Iterator[tuple[int, float]]:
        """The tiers have fixed sizes, whatever page is wanted, so that pages neither repeat nor skip."""
        count, given = FIRST_HITS, set[int]()
        while True:
            yield from (
                pair for pair in zip(ranking.ids.tolist(), ranking.scores.tolist(), strict=True) if pair[0] not in given
            )
            if len(ranking.ids) < count:
                return
            given.update(ranking.ids.tolist())
            count *= TIER_GROWTH
            ranking = self._best(query[None], count, selection)[0]

    def _best(self, queries: np.ndarray, count: int, selection: Selection) -> list[Ranking]:
        parts = [
            segment.best(queries, count, own, self._hold)
            for segment, own in zip(self.segments, selection.parts, strict=True)
        ]
        return [Ranking.best_of(list(rankings), count) for rankings in zip(*parts, strict=True)]
