"""FAISS's flat index: a quick way to the rows that an exact search of a small segment must settle."""

import faiss
import numpy as np

from retrieval.search.scan import ROUNDING, widen


class FlatIndex:
    def __init__(self, vectors: np.ndarray) -> None:
        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(widen(vectors))

    def candidates(
        self, queries: np.ndarray, count: int, mask: np.ndarray | None, total: int
    ) -> list[np.ndarray | None]:
        """For each query, rows sure to hold its best `count` of the `total` in `mask`, or None if ties hide them."""
        parameters = faiss.SearchParameters()
        if mask is not None:
            bitmap = np.packbits(mask, bitorder="little")
            parameters.sel = selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))  # noqa: F841
        depth = min(total, count + 32)
        all_scores, all_rows = self._index.search(queries, depth, params=parameters)
        sure = (depth == total) | (all_scores[:, -1] < all_scores[:, count - 1] - 2 * ROUNDING)
        return [rows if is_sure else None for rows, is_sure in zip(all_rows, sure, strict=True)]
