"""Search on a CUDA card: FAISS's inverted lists for single queries on large sets, and an exact scan for the rest."""

import math
import threading
from functools import cache
from typing import Any

import faiss
import numpy as np
import torch
from torch import Tensor

from retrieval.search.compressed import CompressedIndex
from retrieval.search.scan import DECIMALS
from retrieval.terminal import log

HALF_ROUNDING = 1e-3
"""How far a float16 product may be from the settled score."""
LARGEST_GROUP = 1024
MOST_SCORES, MOST_SETTLED = 2**30, 2**18
"""These bound the scan's working memory, to about 2 GB each."""
BLOCK = 2**17
LONGEST_LIST, MOST_PROBES = 512, 1024
"""FAISS documents 2,048 for both. But for a longer list its 8-bit kernel outgrows shared memory, and aborts."""
SHORTEST_LIST = 64
MORE_PROBES, SHORTER_LIST = 4, 4
"""Beside the CPU's tuned settings. A card reads lists cheaply but ranks slowly, and its codes are more exact."""

_lock = threading.Lock()  # FAISS's GPU indexes are not thread-safe, even to read.


class CardScan:
    def __init__(self, vectors: np.ndarray, device: str = "cuda") -> None:
        self.rows, padded = len(vectors), LARGEST_GROUP * math.ceil(len(vectors) / LARGEST_GROUP)
        self.vectors = torch.zeros(padded, vectors.shape[1], dtype=torch.float16, device=device)
        for start in range(0, self.rows, BLOCK):
            block = torch.tensor(vectors[start : start + BLOCK])
            self.vectors[start : start + len(block)] = block

    @classmethod
    def open(cls, vectors: np.ndarray) -> "CardScan | None":
        try:
            return cls(vectors)
        except torch.OutOfMemoryError:
            log.warning("The card has no room for %s vectors, so the CPU searches them.", f"{len(vectors):,}")
            return None

    def best(self, queries: np.ndarray, count: int, allowed: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows and scores [queries, count] that the CPU's exact search gives, or None if memory runs out."""
        try:
            with _lock:
                barred = None if allowed is None else ~torch.tensor(allowed, device=self.vectors.device)
                wanted = torch.tensor(queries, device=self.vectors.device)
                rows, scores = self._best(wanted, count, 2 * count + 32, barred)
                return rows.cpu().numpy(), scores.cpu().numpy()
        except torch.OutOfMemoryError:
            return None

    def _best(self, queries: Tensor, count: int, depth: int, barred: Tensor | None) -> tuple[Tensor, Tensor]:
        depth = min(depth, self.rows)
        step = max(1, min(MOST_SCORES // len(self.vectors), MOST_SETTLED // depth))
        parts = [self._settled(some, *self._roughly(some, depth, barred), count) for some in queries.split(step)]
        rows, scores, unsure = map(torch.cat, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        if depth < self.rows and unsure.any():
            rows[unsure], scores[unsure] = self._best(queries[unsure], count, 8 * depth, barred)
        return rows, scores

    def _roughly(self, queries: Tensor, depth: int, barred: Tensor | None) -> tuple[Tensor, Tensor]:
        """The best rows in float16. They lie in the groups with the best maxima, and few groups are quick to rank."""
        scores = queries.half() @ self.vectors.T
        scores[:, self.rows :] = -torch.inf
        if barred is not None:
            scores[:, : self.rows].masked_fill_(barred, -torch.inf)
        size = min(LARGEST_GROUP, 2 ** int(math.log2(self.rows / depth) / 2))
        groups = scores.view(len(queries), -1, size)
        chosen = groups.amax(2).topk(depth, sorted=False).indices
        rough, places = groups.gather(1, chosen[..., None].expand(-1, -1, size)).flatten(1).topk(depth, sorted=False)
        return chosen.gather(1, places // size) * size + places % size, rough

    def _settled(self, queries: Tensor, rows: Tensor, rough: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The best `count` by exact score and then by row, and whether a row left out might belong among them."""
        rows, order = rows.sort()
        scores = (self.vectors[rows].double() @ queries.double()[..., None])[..., 0].round(decimals=DECIMALS)
        barred = rough.gather(1, order).isinf()
        scores, order = scores.masked_fill(barred, -torch.inf).sort(descending=True, stable=True)
        unsure = rough.amin(1) + HALF_ROUNDING >= scores[:, count - 1]
        return rows.gather(1, order[:, :count]), scores[:, :count], unsure


class CardLists:
    """The lists of a compressed index as a FAISS GPU index. Its 4-bit codes are for CPUs, so these have 8 bits."""

    def __init__(self, compressed: CompressedIndex, scan: CardScan) -> None:
        self._projection, lists = compressed.projection, compressed.lists
        self._shortlist = min(LONGEST_LIST, max(SHORTEST_LIST, compressed.shortlist // SHORTER_LIST))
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
            index.nprobe = min(MOST_PROBES, lists.nlist, MORE_PROBES * compressed.nprobe)
        self.index = index

    @classmethod
    def open(cls, compressed: CompressedIndex, scan: CardScan) -> "CardLists | None":
        try:
            return cls(compressed, scan) if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() else None
        except RuntimeError as error:  # FAISS and torch both report a full card so.
            log.debug("The card scans exactly: %s", error)
            return None

    def candidates(self, query: np.ndarray) -> np.ndarray:
        """FAISS ignores selectors on a card, so this knows no filter."""
        with _lock:
            _, [rows] = self.index.search((self._projection @ query)[None], self._shortlist)
        return np.asarray(rows[rows >= 0])


@cache
def _resources() -> Any:
    return faiss.StandardGpuResources()
