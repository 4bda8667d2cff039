"""The compressed FAISS index of a large segment. It only makes a short list, which is then scored exactly."""

from itertools import count as counter
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from retrieval.search.allowed import Allowed
from retrieval.search.index_file import IndexFile
from retrieval.store.catalog import FaissFile

FIRST_HITS = 48
"""The tuned short list gives this many hits; deeper ones get a search that is wider in proportion."""
SPARING_SEARCHES = 4
"""So many searches read only the lists that they probe. After them, it pays to read the rest."""


class CompressedIndex:
    def __init__(self, index: Any, nprobe: int, shortlist: int, file: IndexFile | None = None) -> None:
        self.index, self.nprobe, self.shortlist = index, nprobe, shortlist
        self.lists = faiss.extract_index_ivf(index)
        transform: Any = faiss.downcast_VectorTransform(index.chain.at(0))
        self.projection: np.ndarray = faiss.vector_to_array(transform.A).reshape(transform.d_out, transform.d_in)
        self._file, self._searches = file, counter()

    @classmethod
    def open(cls, path: Path, record: FaissFile) -> "CompressedIndex":
        file = IndexFile(path, record.checksum)
        return cls(file.index, record.nprobe, record.shortlist, file)

    def candidates(self, queries: np.ndarray, count: int, allowed: Allowed) -> list[np.ndarray | None]:
        """For each query a short list of allowed rows, or None where it would not fill `count`."""
        widening = max(1, count // FIRST_HITS)
        if self.shortlist * widening > allowed.total / 4:
            return [None] * len(queries)
        parameters, projected = faiss.SearchParametersIVF(), queries @ self.projection.T
        # A filter may rule out just the lists nearest the query, so a real one probes them all.
        filtered = allowed.mask is not None and allowed.total < 0.8 * len(allowed.mask)
        parameters.nprobe = self.lists.nlist if filtered else min(self.lists.nlist, self.nprobe * widening)
        parameters.sel = allowed.selector
        if self._file and self._file.unread:
            sparing = next(self._searches) < SPARING_SEARCHES
            _, probed = self.lists.quantizer.search(projected, parameters.nprobe if sparing else self.lists.nlist)
            self._file.read_lists(np.unique(probed).tolist())
        _, found = self.lists.search(projected, self.shortlist * widening, params=parameters)
        return [rows[rows >= 0] if rows[count - 1] >= 0 else None for rows in found]
