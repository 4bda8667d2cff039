"""Exact search over stored vectors, in one order on every machine."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import faiss
import numpy as np

BLOCK = 256
"""Rows that stay in a core's cache when widened."""
ROUNDING = 1e-5
"""How far a float32 product may be from the settled score."""
DECIMALS = 7


class Ranking(NamedTuple):
    """[queries, hits] each, by score and then by id."""

    ids: np.ndarray
    scores: np.ndarray

    @classmethod
    def best_of(cls, parts: "Sequence[Ranking]", count: int) -> "Ranking":
        ids, scores = (np.hstack(column) for column in zip(*parts, strict=True))
        order = np.lexsort((ids, -scores))[:, :count]
        return cls(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))


def widen(vectors: np.ndarray) -> np.ndarray:
    """float16 to float32. FAISS does it several times faster than numpy."""
    return np.asarray(_codec(vectors.shape[1]).decode(np.ascontiguousarray(vectors).view(np.uint8)))


def best_rows(
    vectors: np.ndarray, queries: np.ndarray, count: int, lists: Sequence[np.ndarray | None]
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and scores [queries, count]: the best in each query's list of at least `count` rows, or with None in all."""
    best, scores = np.empty((len(queries), count), np.int64), np.empty((len(queries), count))
    for place, (query, rows) in enumerate(zip(queries, lists, strict=True)):
        close = _close(vectors, query, count, rows)
        settled = settle(vectors, query, close)
        order = np.lexsort((close, -settled))[:count]
        best[place], scores[place] = close[order], settled[order]
    return best, scores


def settle(vectors: np.ndarray, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Final scores. Summed in float64 and rounded, they do not depend on the chip or on a row's neighbours."""
    return _products(vectors, query.astype(np.float64), rows).round(DECIMALS)


def _close(vectors: np.ndarray, query: np.ndarray, count: int, rows: np.ndarray | None) -> np.ndarray:
    """Those of `rows` that may be among the best `count`."""
    if rows is not None and len(rows) <= 2 * count:
        return rows
    scores = _products(vectors, query, rows)
    close = np.flatnonzero(scores >= np.partition(scores, -count)[-count] - 2 * ROUNDING)
    return close if rows is None else rows[close]


def _products(vectors: np.ndarray, query: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    products = np.empty(len(vectors) if rows is None else len(rows), query.dtype)
    for start in range(0, len(products), BLOCK):
        block = vectors[start : start + BLOCK] if rows is None else vectors.take(rows[start : start + BLOCK], 0)
        products[start : start + BLOCK] = widen(block) @ query
    return products


@cache
def _codec(dimension: int) -> Any:
    return faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)
