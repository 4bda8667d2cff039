"""Searching one segment, by the quickest way that its size, the filter and the device leave open."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from retrieval.search.allowed import Allowed
from retrieval.search.compressed import FIRST_HITS, CompressedIndex
from retrieval.search.index_file import DamagedIndex
from retrieval.search.scan import Ranking, best_rows
from retrieval.store.catalog import SegmentFile
from retrieval.store.segment import open_segment
from retrieval.terminal import log

FEW_ROWS = 4096
"""So few are scanned on the CPU before an index or a card could answer. So is a fiftieth of a large segment."""
LISTS_ON_A_CARD_FROM = 500_000
"""With fewer rows, a card scans them all as quickly."""

Index = TypeVar("Index")


class SegmentSearcher:
    def __init__(self, data: Path, file: SegmentFile, device: str) -> None:
        self.ids, self.vectors = open_segment(data / file.name, file.rows)
        self.file, self._data, self._device = file, data, device
        self.indexes: dict[str, Any] = {}
        """Each is made when a search first needs it, and is None if it cannot be."""
        self._lock = threading.RLock()

    def allow(self, ids: np.ndarray, invert: bool = False) -> Allowed:
        ids = ids[(ids >= self.ids[0]) & (ids <= self.ids[-1])]
        total = len(self.ids) - len(ids) if invert else len(ids)
        if total == len(self.ids):
            return Allowed(total)
        mask = np.full(len(self.ids), invert)
        mask[np.searchsorted(self.ids, ids)] = not invert
        return Allowed(total, mask)

    def best(self, queries: np.ndarray, count: int, allowed: Allowed) -> Ranking:
        """[queries, count], or narrower if fewer rows are allowed."""
        count, on_card = min(count, allowed.total), self._device == "cuda" and allowed.total * len(queries) > FEW_ROWS
        try:
            found = self._on_card(queries, count, allowed) if on_card else None
            if found is None:
                index = self._compressed() if allowed.total > max(FEW_ROWS, len(self.ids) // 50) else None
                lists = index.candidates(queries, count, allowed) if index else [None] * len(queries)
                found = best_rows(self.vectors, queries, count, [allowed.rows if one is None else one for one in lists])
        except DamagedIndex:
            advice = "so searches are exact and slower. `skyseek index` rebuilds it"
            log.warning("%s is missing or damaged, %s.", self.file.faiss and self._data / self.file.faiss.name, advice)
            self.indexes["compressed"] = None
            return self.best(queries, count, allowed)
        return Ranking(self.ids[found[0]], found[1])

    def _on_card(self, queries: np.ndarray, count: int, allowed: Allowed) -> tuple[np.ndarray, np.ndarray] | None:
        from retrieval.search.card import CardLists, CardScan

        scan: CardScan | None = self._once("card scan", lambda: CardScan.open(self.vectors))
        simple = len(queries) == 1 and count <= FIRST_HITS and allowed.mask is None
        if scan and simple and len(self.ids) >= LISTS_ON_A_CARD_FROM and (compressed := self._compressed()):
            lists: CardLists | None = self._once("card lists", lambda: CardLists.open(compressed, scan))
            if lists and len(rows := lists.candidates(queries[0])) >= count:
                return best_rows(self.vectors, queries, count, [rows])
        return scan.best(queries, count, allowed.mask) if scan else None

    def _compressed(self) -> CompressedIndex | None:
        if not (record := self.file.faiss):
            return None
        return self._once("compressed", lambda: CompressedIndex.open(self._data / record.name, record))

    def _once(self, name: str, make: Callable[[], Index]) -> Index:
        with self._lock:
            if name not in self.indexes:
                self.indexes[name] = make()
        index: Index = self.indexes[name]
        return index
