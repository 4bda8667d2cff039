"""The compressed FAISS index of a large segment. It only makes a short list, which is then scored exactly."""

import math
from collections import defaultdict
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
ENOUGH_ALLOWED = 0.8
"""An unfiltered short list will do if a filter keeps this share of it."""
LEAST_BATCH = 24
"""From so many queries, FastScan's usual kernel is the quicker: it reads a list once for all that probe it."""
QUERY_BY_QUERY = 11
"""FAISS's number for the kernel that takes a third less time over fewer."""


class CompressedIndex:
    def __init__(self, index: Any, nprobe: int, shortlist: int, file: IndexFile | None = None) -> None:
        self.index, self.nprobe, self.shortlist = index, nprobe, shortlist
        self.lists = faiss.extract_index_ivf(index)
        self._lists_for_few = _with_kernel(faiss.downcast_index(self.lists), QUERY_BY_QUERY)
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
        projected, nprobe, length = queries @ self.projection.T, self.nprobe * widening, self.shortlist * widening
        found = self._search(projected, nprobe, length)
        if allowed.mask is not None:
            # The less a filter keeps of what is near a query, the further off its best rows may lie.
            wider = defaultdict(list)
            for place, rows in enumerate(found):
                found[place] = rows[allowed.mask[rows]]
                if (kept := len(found[place])) < ENOUGH_ALLOWED * length:
                    wider[2 ** math.ceil(math.log2(length / kept)) if kept else self.lists.nlist].append(place)
            for times, places in wider.items():
                again = self._search(projected[places], times * nprobe, length, allowed.selector)
                for place, rows in zip(places, again, strict=True):
                    found[place] = rows
        return [rows if len(rows) >= count else None for rows in found]

    def _search(self, projected: np.ndarray, nprobe: int, length: int, selector: Any = None) -> list[np.ndarray]:
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe, parameters.sel = min(nprobe, self.lists.nlist), selector
        if self._file and self._file.unread:
            sparing = next(self._searches) < SPARING_SEARCHES
            _, probed = self.lists.quantizer.search(projected, parameters.nprobe if sparing else self.lists.nlist)
            self._file.read_lists(np.unique(probed).tolist())
        lists = self.lists if len(projected) >= LEAST_BATCH else self._lists_for_few
        return list(map(_without_last_place, *lists.search(projected, length, params=parameters)))


def _without_last_place(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The kernels break a tie for the last place differently, so such rows go, unless they are half of the list."""
    few_tie = scores[len(scores) // 2] > scores[-1]
    return np.asarray(rows[scores > scores[-1] if few_tie else rows >= 0])


def _with_kernel(index: Any, kernel: int) -> Any:
    """Another index on the same lists, since a kernel cannot be chosen for one search."""
    twin: Any = faiss.IndexIVFPQFastScan(index.quantizer, index.d, index.nlist, index.M, 4, index.metric_type)
    twin.replace_invlists(index.invlists, False)
    twin.pq, twin.by_residual, twin.ntotal, twin.is_trained = index.pq, index.by_residual, index.ntotal, True
    twin.implem = kernel
    return twin
