"""FAISS's flat index: a quick way to the rows that an exact search of a small segment must settle."""

import faiss
import numpy as np

from retrieval.search.allowed import Allowed
from retrieval.search.scan import ROUNDING, widen


class FlatIndex:
    def __init__(self, vectors: np.ndarray) -> None:
        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(widen(vectors))

    def candidates(self, queries: np.ndarray, count: int, allowed: Allowed) -> list[np.ndarray | None]:
        """For each query, rows sure to hold its best `count` allowed ones, or None where ties may hide some."""
        parameters, depth = faiss.SearchParameters(), min(allowed.total, count + 32)
        parameters.sel = allowed.selector
        all_scores, all_rows = self._index.search(queries, depth, params=parameters)
        sure = (depth == allowed.total) | (all_scores[:, -1] < all_scores[:, count - 1] - 2 * ROUNDING)
        return [rows if is_sure else None for rows, is_sure in zip(all_rows, sure, strict=True)]
