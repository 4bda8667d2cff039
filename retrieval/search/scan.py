"""Exact search over stored vectors, in one order on every machine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import faiss
import numpy as np

BLOCK = 512
"""Rows that stay in a core's cache."""
ROUNDING = 1e-5
"""How far a float32 product may be from the settled score."""
DECIMALS = 7

_idle_scanners: defaultdict[tuple[int, bool], list[tuple[Any, Any]]] = defaultdict(list)


class Ranking(NamedTuple):
    """[queries, hits] each, by score and then by id."""

    ids: np.ndarray
    scores: np.ndarray

    @classmethod
    def best_of(cls, parts: "Sequence[Ranking]", count: int) -> "Ranking":
        ids, scores = (np.hstack(column) for column in zip(*parts, strict=True))
        order = np.lexsort((ids, -scores))[:, :count]
        return cls(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))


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
    blocks = np.split(rows, range(BLOCK, len(rows), BLOCK)) if len(rows) > BLOCK else [rows]
    scores = [vectors.take(block, 0).astype(np.float64) @ query.astype(np.float64) for block in blocks]
    return np.concatenate(scores).round(DECIMALS)


def _close(vectors: np.ndarray, query: np.ndarray, count: int, rows: np.ndarray | None) -> np.ndarray:
    """Those of `rows` that may be among the best `count`."""
    total, depth = len(vectors) if rows is None else len(rows), count + 16
    while depth < total and count:
        found, scores = _roughly(vectors, query, depth, rows)
        close = scores >= np.partition(scores, -count)[-count] - 2 * ROUNDING
        if not close.all():  # Otherwise more rows may tie.
            return np.asarray(found[close])
        depth *= 8
    return np.arange(total) if rows is None else rows


def _roughly(vectors: np.ndarray, query: np.ndarray, depth: int, rows: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The best rows and their float32 scores, in no order. FAISS multiplies float16 as it lies, with no conversion."""
    query, pointer = np.ascontiguousarray(query, np.float32), faiss.swig_ptr
    found, scores = np.full(depth, -1), np.full(depth, -np.inf, np.float32)
    heap = pointer(scores), pointer(found), depth
    with _scanner(len(query), numbering=rows is None) as scanner:
        scanner.set_query(pointer(query))
        if rows is None:
            scanner.scan_codes(len(vectors), pointer(vectors.view(np.uint8)), None, *heap)
        else:
            for start in range(0, len(rows), BLOCK):
                block = vectors.take(rows[start : start + BLOCK], 0)
                scanner.scan_codes(len(block), pointer(block.view(np.uint8)), pointer(rows[start:]), *heap)
    return found, scores


@contextmanager
def _scanner(dimension: int, numbering: bool) -> Iterator[Any]:
    """One that no other thread is using. FAISS never frees them, so they are used again."""
    idle = _idle_scanners[dimension, numbering]
    try:
        codec, scanner = idle.pop()
    except IndexError:
        made: Any = faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)
        codec, scanner = made, made.select_InvertedListScanner(faiss.METRIC_INNER_PRODUCT, None, numbering, None)
        scanner.set_list(0, 0)
    yield scanner
    idle.append((codec, scanner))
