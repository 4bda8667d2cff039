"""The compressed FAISS index of a large segment. It only makes a short list, which is then scored exactly."""

from pathlib import Path
from typing import Any

import faiss
import numpy as np

from retrieval.store.catalog import FaissFile
from retrieval.store.health import is_intact
from retrieval.terminal import log

FIRST_HITS = 48
"""The tuned short list gives this many hits; deeper ones get a search that is wider in proportion."""


class CompressedIndex:
    def __init__(self, index: Any, nprobe: int, shortlist: int) -> None:
        self.index, self.nprobe, self.shortlist = index, nprobe, shortlist
        self.lists = faiss.extract_index_ivf(index)
        transform: Any = faiss.downcast_VectorTransform(index.chain.at(0))
        self.projection: np.ndarray = faiss.vector_to_array(transform.A).reshape(transform.d_out, transform.d_in)

    @classmethod
    def open(cls, path: Path, record: FaissFile) -> "CompressedIndex | None":
        try:
            if is_intact(path, record.checksum):
                # Through Python, since FAISS cannot open every path itself.
                return cls(faiss.deserialize_index(np.memmap(path, mode="r")), record.nprobe, record.shortlist)
        except (OSError, RuntimeError):
            pass
        log.warning("%s is missing or damaged, so searches are exact and slower. `skyseek index` rebuilds it.", path)
        return None

    def candidates(
        self, queries: np.ndarray, count: int, allowed: np.ndarray | None, total: int
    ) -> list[np.ndarray | None]:
        """For each query a short list of allowed rows, or None where it would not fill `count`."""
        widening = max(1, count // FIRST_HITS)
        if self.shortlist * widening > total / 4:
            return [None] * len(queries)
        # A filter may rule out just the lists nearest the query, so a real one probes them all.
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = (
            min(self.lists.nlist, self.nprobe * widening) if total > 0.8 * self.index.ntotal else self.lists.nlist
        )
        if allowed is not None:
            bitmap = np.packbits(allowed, bitorder="little")
            parameters.sel = selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))  # noqa: F841
        _, found = self.index.search(queries, self.shortlist * widening, params=parameters)
        return [np.sort(rows[rows >= 0]) if (rows >= 0).sum() >= count else None for rows in found]
