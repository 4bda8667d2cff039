"""Exact search over stored vectors, in one order on every machine."""

from typing import NamedTuple

import faiss
import numpy as np

BLOCK = 2048
ROUNDING = 1e-5
"""How far a float32 product may be from the settled score."""


class Ranking(NamedTuple):
    ids: np.ndarray
    scores: np.ndarray

    @classmethod
    def best_of(cls, parts: "list[Ranking]", count: int) -> "Ranking":
        """By score, then by id."""
        ids, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.lexsort((ids, -scores))[:count]
        return cls(ids[order], scores[order])


def widen(vectors: np.ndarray) -> np.ndarray:
    """float16 to float32. FAISS does it several times faster than numpy."""
    codec = faiss.ScalarQuantizer(vectors.shape[1], faiss.ScalarQuantizer.QT_fp16)
    return np.asarray(codec.decode(np.ascontiguousarray(vectors).view(np.uint8)))


def scan(vectors: np.ndarray, query: np.ndarray, count: int, rows: np.ndarray | None) -> np.ndarray:
    """Those of `rows` (None for all) that may be among the best `count`."""
    total = len(vectors) if rows is None else len(rows)
    if total <= count:
        return np.arange(total) if rows is None else rows
    blocks = (slice(start, start + BLOCK) for start in range(0, total, BLOCK))
    scores = np.concatenate([widen(vectors[block if rows is None else rows[block]]) @ query for block in blocks])
    close = np.flatnonzero(scores >= np.partition(scores, -count)[-count] - 2 * ROUNDING)
    return close if rows is None else rows[close]


def settle(vectors: np.ndarray, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Final scores. Summed in float64 and rounded, they do not depend on the chip or on a row's neighbours."""
    blocks = np.split(rows, range(BLOCK, len(rows), BLOCK))
    return np.concatenate(
        [widen(vectors[block]).astype(np.float64) @ query.astype(np.float64) for block in blocks]
    ).round(7)
