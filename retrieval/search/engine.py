"""The search engine. Images, captions and regions are each a `VectorSet`, which is made of segments."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from retrieval.errors import CollectionError
from retrieval.filters import Condition
from retrieval.search.faiss_index import FIRST_HITS, DamagedIndex, FaissIndex
from retrieval.search.scan import AllowedRows, Ranking, all_scores, as_float32, best_rows
from retrieval.store.catalog import SegmentFile
from retrieval.store.segment import open_segment
from retrieval.terminal import log

if TYPE_CHECKING:
    from retrieval.search.gpu import GpuSearcher

FEW_ROWS = 4096
"""The CPU scans this many rows before an index or a GPU could answer."""
FEW_ROWS_SHARE = 0.02
"""Scan exactly when a filter keeps under this share of a segment's rows."""
TIER_GROWTH = 8
MAX_MAGNITUDE = 1.01
"""Vectors have unit length, so a larger component or score, like one that is not a number, means damage."""


class SegmentSearcher:
    """Searches one segment in the quickest way that its size, the filter and the device allow."""

    def __init__(self, folder: Path, file: SegmentFile, device: str) -> None:
        self.ids, self.vectors = open_segment(folder / file.name, file.rows)
        self.file, self._folder, self._device = file, folder, device
        self.gpu: GpuSearcher | None = None
        self.damage: CollectionError | None = None
        """What a search has found wrong with the vectors, if anything."""
        self._index: FaissIndex | None = None
        self._index_damaged, self._lock = False, threading.Lock()
        self._require_intact((self.ids[0], self.ids[-1]) == (file.first_id, file.last_id))

    def allow(self, ids: np.ndarray, invert: bool = False) -> AllowedRows:
        ids = ids[(ids >= self.ids[0]) & (ids <= self.ids[-1])]
        total = len(self.ids) - len(ids) if invert else len(ids)
        if total == len(self.ids):
            return AllowedRows(total)
        mask = np.full(len(self.ids), invert)
        mask[self.rows_of(ids)] = not invert
        return AllowedRows(total, mask)

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        has_gaps = self.ids[-1] - self.ids[0] >= len(self.ids)
        rows = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1) if has_gaps else ids - self.ids[0]
        self._require_intact((self.ids[rows] == ids).all())
        return np.asarray(rows)

    def best(self, queries: np.ndarray, count: int, allowed: AllowedRows) -> Ranking:
        """[queries, count], or narrower if fewer rows are allowed."""
        count = min(count, allowed.total)
        try:
            rows, scores = self._on_gpu(queries, count, allowed) or self._on_cpu(queries, count, allowed)
        except DamagedIndex:
            advice = "so searches are exact and slower. `skyseek index` rebuilds it"
            log.warning(
                "%s is missing or damaged, %s.", self.file.faiss and self._folder / self.file.faiss.name, advice
            )
            self._index, self._index_damaged = None, True
            return self.best(queries, count, allowed)
        return Ranking(self.ids[rows], self.checked(scores))

    def index(self) -> FaissIndex | None:
        """The segment's FAISS index, if it has one. It is opened when a search first needs it."""
        with self._lock:
            if not self._index and not self._index_damaged and (record := self.file.faiss):
                self._index = FaissIndex.open(self._folder / record.name, record)
            return self._index

    def checked(self, values: np.ndarray) -> np.ndarray:
        """Scores or vectors from this segment, unless they show it to be damaged."""
        self._require_intact(not values.size or (values.max() <= MAX_MAGNITUDE and values.min() >= -MAX_MAGNITUDE))
        return values

    def _require_intact(self, intact: bool | np.bool) -> None:
        if not intact:
            path = self._folder / self.file.name
            self.damage = CollectionError(f"{path} is damaged. Run `skyseek index` again to rebuild it.")
            raise self.damage

    def _on_cpu(self, queries: np.ndarray, count: int, allowed: AllowedRows) -> tuple[np.ndarray, np.ndarray]:
        index = self.index() if allowed.total > max(FEW_ROWS, FEW_ROWS_SHARE * len(self.ids)) else None
        shortlists = index.candidates(queries, count, allowed) if index else None
        with np.errstate(invalid="ignore"):  # `checked` reports damaged vectors.
            return best_rows(self.vectors, queries, count, shortlists, allowed)

    def _on_gpu(self, queries: np.ndarray, count: int, allowed: AllowedRows) -> tuple[np.ndarray, np.ndarray] | None:
        if self._device != "cuda" or allowed.total * len(queries) <= FEW_ROWS:
            return None
        from retrieval.search.gpu import GpuSearcher

        with self._lock:
            self.gpu = self.gpu or GpuSearcher(self.vectors)
        return self.gpu.best(queries, count, allowed.mask, self.index)


class Selection(NamedTuple):
    """The items of a set that pass a filter."""

    parts: list[AllowedRows]
    """One for each segment."""
    conditions: Sequence[Condition] = ()
    notices: Sequence[str] = ()
    """About items that could not be tested."""


class VectorSet:
    def __init__(self, segments: Sequence[SegmentSearcher], deleted: np.ndarray) -> None:
        self.segments = segments
        self.live = Selection([segment.allow(deleted, invert=True) for segment in segments])

    @property
    def dimension(self) -> int:
        return self.segments[0].vectors.shape[1] if self.segments else 0

    def allow(self, ids: np.ndarray) -> Selection:
        return Selection([segment.allow(ids) for segment in self.segments])

    def ids(self, selection: Selection) -> np.ndarray:
        """Ascending."""
        parts = zip(self.segments, selection.parts, strict=True)
        return np.concatenate(
            [np.empty(0, int), *(one.ids if own.mask is None else one.ids[own.mask] for one, own in parts)]
        )

    def vectors(self, ids: np.ndarray | Sequence[int], dimensions: int | None = None) -> np.ndarray:
        """[N, D] in float32, in the order of `ids`, all of which must be in the set. Or only the first `dimensions`."""
        ids = np.asarray(ids, np.int64)
        vectors = np.empty((len(ids), min(self.dimension, dimensions or self.dimension)), np.float32)
        for segment in self.segments:
            if len(own := np.flatnonzero((ids >= segment.ids[0]) & (ids <= segment.ids[-1]))):
                vectors[own] = segment.checked(as_float32(segment.vectors[segment.rows_of(ids[own]), :dimensions]))
        return vectors

    def scores(self, query: np.ndarray, selection: Selection) -> np.ndarray:
        """The score of every selected item, in the order of `ids(selection)`."""
        parts = zip(self.segments, selection.parts, strict=True)
        scores = (segment.checked(all_scores(segment.vectors, query, own.rows)) for segment, own in parts)
        return np.concatenate([np.empty(0, np.float32), *scores])

    def ranked(self, queries: np.ndarray, selection: Selection) -> list[Iterator[tuple[int, float]]]:
        """For each query, every selected id with its score, best first. Deeper ones are found only when asked for."""
        if not self.segments:
            return [iter(()) for _ in queries]
        firsts = self.best(queries, FIRST_HITS, selection)
        return [self._deepen(*first, selection) for first in zip(queries, *firsts, strict=True)]

    def best(self, queries: np.ndarray, count: int, selection: Selection) -> Ranking:
        parts = [segment.best(queries, count, own) for segment, own in zip(self.segments, selection.parts, strict=True)]
        return parts[0] if len(parts) == 1 else Ranking.best_of(parts, count)

    def _deepen(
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
