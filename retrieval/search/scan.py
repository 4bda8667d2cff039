"""Exact search over stored vectors. It gives the same order on every machine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import faiss
import numpy as np

BLOCK = 512
"""Rows that stay in a core's cache."""
ROUNDING = 1e-5
"""How far a float32 product may be from the final score."""
DECIMALS = 7

_idle_scanners: defaultdict[tuple[int, bool], list[Any]] = defaultdict(list)
_codecs: dict[int, Any] = {}


@dataclass(frozen=True)
class AllowedRows:
    """The rows of a segment that a search may return."""

    total: int
    mask: np.ndarray | None = None
    """None, like `rows`, where all are allowed."""

    @cached_property
    def rows(self) -> np.ndarray | None:
        return None if self.mask is None else np.flatnonzero(self.mask)

    @cached_property
    def selector(self) -> Any:
        """The mask as FAISS takes it."""
        if self.mask is None:
            return None
        return faiss.IDSelectorBitmap(np.packbits(self.mask, bitorder="little"))  # type: ignore[call-arg, arg-type]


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
    vectors: np.ndarray,
    queries: np.ndarray,
    count: int,
    shortlists: Sequence[np.ndarray | None] | None = None,
    allowed: AllowedRows | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The best rows and their scores, [queries, count] each.

    A query with a shortlist, of at least `count` rows, gets the best of those. Any other gets exactly the best of the
    `allowed` rows, or of all.
    """
    best, scores = np.empty((len(queries), count), np.int64), np.empty((len(queries), count))
    for place, (query, shortlist) in enumerate(zip(queries, shortlists or [None] * len(queries), strict=True)):
        if shortlist is None:
            rows = _contenders(vectors, query, count, allowed.rows if allowed else None)
            products = rescore(vectors, query, rows)
        else:  # It is approximate already, and float64 would add a third to the search.
            rows, products = _scan(vectors, query, len(shortlist), shortlist)
            products = products.astype(np.float64).round(DECIMALS)
        order = np.lexsort((rows, -products))[:count]
        best[place], scores[place] = rows[order], products[order]
    return best, scores


def rescore(vectors: np.ndarray, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Final scores. Summed in float64 and rounded, they do not depend on the chip or on a row's neighbours."""
    blocks = np.split(rows, range(BLOCK, len(rows), BLOCK)) if len(rows) > BLOCK else [rows]
    scores = [vectors.take(block, 0).astype(np.float64) @ query.astype(np.float64) for block in blocks]
    return np.concatenate(scores).round(DECIMALS)


def all_scores(vectors: np.ndarray, query: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """The float32 score of each of `rows`, or of every row."""
    count = len(vectors) if rows is None else len(rows)
    parts = (slice(start, start + BLOCK) for start in range(0, count, BLOCK))
    blocks = (vectors[part] if rows is None else vectors.take(rows[part], 0) for part in parts)
    return np.concatenate([np.empty(0, np.float32), *(_products(block, query) for block in blocks)])


def _products(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    """A scan that keeps every row is five times faster than converting them. A damaged row scores -inf."""
    found, scores = _scan(vectors, query, len(vectors), None)
    products = np.full(len(vectors), -np.inf, np.float32)
    products[found[found >= 0]] = scores[found >= 0]
    return products


def as_float32(vectors: np.ndarray) -> np.ndarray:
    """FAISS converts float16 several times faster than numpy does."""
    # Callers alternate this with numpy's products, and the two libraries' thread pools would spin against each other.
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # For this thread alone.
    try:
        return np.asarray(_codec(vectors.shape[1]).decode(np.ascontiguousarray(vectors).view(np.uint8)))
    finally:
        faiss.omp_set_num_threads(threads)


def _contenders(vectors: np.ndarray, query: np.ndarray, count: int, rows: np.ndarray | None) -> np.ndarray:
    """Those of `rows` whose float32 score is high enough that they may be among the best `count`."""
    total, depth = len(vectors) if rows is None else len(rows), count + 16
    while depth < total and count:
        found, scores = _scan(vectors, query, depth, rows)
        close = scores >= np.partition(scores, -count)[-count] - 2 * ROUNDING
        if not close.all():  # Otherwise more rows may tie.
            return np.asarray(found[close])
        depth *= 8
    return np.arange(total) if rows is None else rows


def _scan(vectors: np.ndarray, query: np.ndarray, depth: int, rows: np.ndarray | None) -> tuple[np.ndarray, ...]:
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
    """A FAISS scanner that no other thread is using. FAISS never frees them, so they are pooled."""
    idle = _idle_scanners[dimension, numbering]
    try:
        scanner = idle.pop()
    except IndexError:
        scanner = _codec(dimension).select_InvertedListScanner(faiss.METRIC_INNER_PRODUCT, None, numbering, None)
        scanner.set_list(0, 0)
    yield scanner
    idle.append(scanner)


def _codec(dimension: int) -> Any:
    """Scanners point into it, so it is never replaced."""
    codec = _codecs.get(dimension)
    return codec or _codecs.setdefault(dimension, faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16))
