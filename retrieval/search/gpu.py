"""Search on a GPU: FAISS's inverted lists for single queries on large sets, and an exact scan for the rest."""

import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import faiss
import numpy as np
import torch
from torch import Tensor

from retrieval.errors import first_sentence
from retrieval.search.faiss_index import FIRST_HITS, FaissIndex
from retrieval.search.scan import DECIMALS, best_rows
from retrieval.terminal import log

HALF_ROUNDING = 1e-3
"""How far a float16 product may be from the final score."""
MAX_GROUP = 1024
MAX_SCORES, MAX_RESCORED = 2**30, 2**18
"""These bound the scan's working memory, to about 2 GB each."""
BLOCK = 2**17
MAX_SHORTLIST, MAX_PROBES = 512, 1024
"""FAISS documents 2,048 for both. But for a longer list its 8-bit kernel outgrows shared memory, and aborts."""
MIN_SHORTLIST = 64
MORE_PROBES, SHORTER_LIST = 4, 4
"""Factors on the CPU's tuned settings. A GPU reads lists cheaply but ranks slowly, and its codes are more exact."""

INDEX_FROM_ROWS = 500_000
"""With fewer rows, a GPU scans them all as quickly as it searches an index."""

_lock = threading.Lock()  # FAISS's GPU indexes are not thread-safe, even to read.


class GpuSearcher:
    """One segment on the GPU. Its FAISS index is copied there when a query first needs it."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors, self._scan = vectors, GpuScan.open(vectors)
        self.index: GpuIndex | None = None
        self._index_tried, self._loading = False, threading.Lock()

    def best(
        self, queries: np.ndarray, count: int, mask: np.ndarray | None, cpu_index: Callable[[], FaissIndex | None]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Rows and scores [queries, count], or None if the GPU has no room or fails."""
        if not self._scan:
            return None
        if len(queries) == 1 and count <= FIRST_HITS and mask is None and len(self._vectors) >= INDEX_FROM_ROWS:
            with self._loading:
                if not self._index_tried and (source := cpu_index()):
                    self.index, self._index_tried = GpuIndex.open(source, self._scan), True
            if self.index and len(rows := self.index.candidates(queries[0])) >= count:
                return best_rows(self._vectors, queries, count, [rows])
        return self._scan.best(queries, count, mask)


class GpuScan:
    """Exact search as a float16 matrix product, with the best rows rescored."""

    def __init__(self, vectors: np.ndarray, device: str = "cuda") -> None:
        self.rows, padded = len(vectors), MAX_GROUP * math.ceil(len(vectors) / MAX_GROUP)
        self.vectors = torch.zeros(padded, vectors.shape[1], dtype=torch.float16, device=device)
        for start in range(0, self.rows, BLOCK):
            block = torch.tensor(vectors[start : start + BLOCK])
            self.vectors[start : start + len(block)] = block

    @classmethod
    def open(cls, vectors: np.ndarray) -> "GpuScan | None":
        try:
            return cls(vectors)
        except torch.OutOfMemoryError:
            log.warning("The GPU has no room for %s vectors, so the CPU searches them.", f"{len(vectors):,}")
        except RuntimeError as error:
            log.warning("The CPU searches, because the GPU failed: %s", first_sentence(error))
        return None

    def best(self, queries: np.ndarray, count: int, allowed: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows and scores [queries, count] that the CPU's exact search gives, or None if the GPU fails."""
        try:
            with _lock:
                excluded = None if allowed is None else ~torch.tensor(allowed, device=self.vectors.device)
                wanted = torch.tensor(queries, device=self.vectors.device)
                rows, scores = self._best(wanted, count, 2 * count + 32, excluded)
                return rows.cpu().numpy(), scores.cpu().numpy()
        except RuntimeError as error:  # torch raises this for every CUDA error, and for a full GPU.
            log.debug("The CPU answers this query: %s", error)
            return None

    def _best(self, queries: Tensor, count: int, depth: int, excluded: Tensor | None) -> tuple[Tensor, Tensor]:
        depth = min(depth, self.rows)
        step = max(1, min(MAX_SCORES // len(self.vectors), MAX_RESCORED // depth))
        parts = [self._rescore(some, *self._scan(some, depth, excluded), count) for some in queries.split(step)]
        rows, scores, unsure = map(torch.cat, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        if depth < self.rows and unsure.any():
            rows[unsure], scores[unsure] = self._best(queries[unsure], count, 8 * depth, excluded)
        return rows, scores

    def _scan(self, queries: Tensor, depth: int, excluded: Tensor | None) -> tuple[Tensor, Tensor]:
        """The best rows in float16. They lie in the groups with the best maxima, and few groups are quick to rank."""
        scores = queries.half() @ self.vectors.T
        scores[:, self.rows :] = -torch.inf
        if excluded is not None:
            scores[:, : self.rows].masked_fill_(excluded, -torch.inf)
        size = min(MAX_GROUP, 2 ** int(math.log2(self.rows / depth) / 2))
        groups = scores.view(len(queries), -1, size)
        chosen = groups.amax(2).topk(depth, sorted=False).indices
        rough, places = groups.gather(1, chosen[..., None].expand(-1, -1, size)).flatten(1).topk(depth, sorted=False)
        return chosen.gather(1, places // size) * size + places % size, rough

    def _rescore(self, queries: Tensor, rows: Tensor, rough: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The best `count` by exact score and then by row, and whether a row left out might belong among them."""
        rows, order = rows.sort()
        scores = (self.vectors[rows].double() @ queries.double()[..., None])[..., 0].round(decimals=DECIMALS)
        excluded = rough.gather(1, order).isinf()
        scores, order = scores.masked_fill(excluded, -torch.inf).sort(descending=True, stable=True)
        unsure = rough.amin(1) + HALF_ROUNDING >= scores[:, count - 1]
        return rows.gather(1, order[:, :count]), scores[:, :count], unsure


class GpuIndex:
    """The lists of a compressed index as a FAISS GPU index. Its 4-bit codes are for CPUs, so these have 8 bits."""

    def __init__(self, compressed: FaissIndex, scan: GpuScan) -> None:
        self._projection, lists = compressed.projection, compressed.lists
        self._shortlist = min(MAX_SHORTLIST, max(MIN_SHORTLIST, compressed.shortlist // SHORTER_LIST))
        projection = torch.tensor(self._projection, device=scan.vectors.device)

        def projected(vectors: Tensor) -> np.ndarray:
            return (vectors.float() @ projection.T).cpu().numpy()

        empty = faiss.IndexIVFScalarQuantizer(
            lists.quantizer, lists.d, lists.nlist, faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT, False
        )
        empty.train(projected(scan.vectors[: scan.rows : 1 + scan.rows // 16_384]))
        with _lock:
            index: Any = faiss.index_cpu_to_gpu(_resources(), scan.vectors.device.index, empty)
            index.reserveMemory(scan.rows)
            for block in scan.vectors[: scan.rows].split(4 * BLOCK):
                index.add(projected(block))
            index.nprobe = min(MAX_PROBES, lists.nlist, MORE_PROBES * compressed.nprobe)
        self.index = index

    @classmethod
    def open(cls, compressed: FaissIndex, scan: GpuScan) -> "GpuIndex | None":
        try:
            return cls(compressed, scan) if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() else None
        except RuntimeError as error:  # FAISS and torch both report a full GPU this way.
            log.debug("The GPU scans exactly: %s", error)
            return None

    def candidates(self, query: np.ndarray) -> np.ndarray:
        """FAISS ignores selectors on a GPU, so this takes no filter."""
        try:
            with _lock:
                _, [rows] = self.index.search((self._projection @ query)[None], self._shortlist)
        except RuntimeError as error:
            log.debug("The GPU scans exactly: %s", error)
            return np.empty(0, np.int64)
        return np.asarray(rows[rows >= 0])


@cache
def _resources() -> Any:
    return faiss.StandardGpuResources()
