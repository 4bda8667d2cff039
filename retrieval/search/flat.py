"""FAISS's flat index, on the card or the CPU: a quick way to the rows that an exact search must settle."""

import threading
from contextlib import nullcontext
from functools import cache
from typing import Any

import faiss
import numpy as np

from retrieval.search.scan import BLOCK, ROUNDING, widen
from retrieval.terminal import log

DEEPEST = 2048
"""The GPU's limit on k."""
HALF_ROUNDING = 2e-3

_card_lock = threading.Lock()  # GPU indexes are not thread-safe, even to read.


class FlatIndex:
    def __init__(self, vectors: np.ndarray, on_card: bool) -> None:
        self._lock = _card_lock if on_card else nullcontext()
        self._rounding = HALF_ROUNDING if on_card else ROUNDING
        with self._lock:
            self._index = _card_index(vectors.shape[1]) if on_card else faiss.IndexFlatIP(vectors.shape[1])
            for start in range(0, len(vectors), 64 * BLOCK):
                self._index.add(widen(vectors[start : start + 64 * BLOCK]))

    @classmethod
    def on_card(cls, vectors: np.ndarray) -> "FlatIndex | None":
        try:
            return cls(vectors, on_card=True)
        except (RuntimeError, MemoryError):
            log.warning("The card has no room for %s vectors, so the CPU searches them.", f"{len(vectors):,}")
            return None

    def candidates(
        self, queries: np.ndarray, count: int, allowed: np.ndarray | None, share: float
    ) -> list[np.ndarray | None]:
        """For each query, rows sure to hold its best `count` allowed ones, or None where this index cannot tell.

        FAISS ignores selectors on the GPU, so more is fetched, by the `share` that is allowed, and then filtered.
        """
        total = self._index.ntotal
        depth = min(total, int(1.5 * count / share) + 32)
        if depth > DEEPEST:
            return [None] * len(queries)
        with self._lock:
            all_scores, all_rows = self._index.search(queries, depth)
        found: list[np.ndarray | None] = []
        for scores, rows in zip(all_scores, all_rows, strict=True):
            kept = (rows >= 0) if allowed is None else (rows >= 0) & allowed[rows]
            cutoff = scores[kept][count - 1] - 2 * self._rounding if kept.sum() >= count else -np.inf
            found.append(rows[kept & (scores >= cutoff)] if depth == total or scores[-1] < cutoff else None)
        return found


def faiss_has_card() -> bool:
    return hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() > 0


def _card_index(dimension: int) -> Any:
    config = faiss.GpuIndexFlatConfig()
    config.useFloat16 = True
    return faiss.GpuIndexFlatIP(_card_resources(), dimension, config)


@cache
def _card_resources() -> Any:
    return faiss.StandardGpuResources()
