"""Making a segment's compressed FAISS index, and tuning it on queries like the real ones."""

import math
from itertools import product
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from indexer.parallel import cores, ordered_map
from retrieval.search.allowed import Allowed
from retrieval.search.compressed import FIRST_HITS, CompressedIndex
from retrieval.search.scan import ROUNDING, best_rows

TUNED_RECALL = 0.985
"""At 10. It is above the promised 0.95, since users' queries are not the ones tuned on."""
KEPT_VARIANCE = 0.98
MOST_CODES = 256
"""A code for each direction makes the short list far shorter. Beyond this many, reading them costs more than that."""
POINTS_A_LIST = 40
BLOCK = 16_384
MOST_THREADS = 16
RESCORING_COST = 170
"""Scoring one candidate exactly takes about as long as scanning this many codes."""


def compress(vectors: np.ndarray, queries: np.ndarray) -> tuple[CompressedIndex, float]:
    """The cheapest settings that reach the tuned recall, and the recall that they gave."""
    # FAISS and numpy each bring a pool of threads, and the two slow each other.
    with threadpool_limits({"libscipy_openblas": 1}):
        projection, lists = _trained(vectors)
        tenth_best = _fill(lists, projection, vectors, queries)
        transform = faiss.LinearTransform(vectors.shape[1], len(projection), False)
        faiss.copy_array_to_vector(projection.ravel(), transform.A)
        transform.is_trained = True
        index = faiss.IndexPreTransform(transform, faiss.IndexIVFPQFastScan(lists))
        return _tuned(index, vectors, queries, tenth_best)


def _tuned(
    index: Any, vectors: np.ndarray, queries: np.ndarray, tenth_best: np.ndarray
) -> tuple[CompressedIndex, float]:
    lists = faiss.extract_index_ivf(index).nlist
    # The last short list is so long that the search is exact, so some setting always passes.
    settings = product(_steps(2, lists, 2**0.5), _steps(2 * FIRST_HITS, len(vectors), 2))
    for nprobe, shortlist in sorted(settings, key=lambda s: len(vectors) * s[0] / lists + RESCORING_COST * s[1]):
        compressed = CompressedIndex(index, nprobe, shortlist)
        lists_found = compressed.candidates(queries, FIRST_HITS, Allowed(len(vectors)))
        recall = float(np.mean(best_rows(vectors, queries, 10, lists_found)[1] >= tenth_best[:, None] - ROUNDING))
        if recall >= TUNED_RECALL:
            break
    return compressed, recall


def _trained(vectors: np.ndarray) -> tuple[np.ndarray, Any]:
    """A projection onto the directions that matter, inverted lists, and 4-bit codes of the residuals."""
    lists = 2 ** round(math.log2(len(vectors)) / 2)
    rows = np.random.default_rng(0).choice(len(vectors), min(len(vectors), POINTS_A_LIST * lists), replace=False)
    sample = vectors[np.sort(rows)].astype(np.float32)
    projection = _projection(sample)
    codes = len(projection) if len(projection) <= MOST_CODES else len(projection) // 2
    index: Any = faiss.index_factory(len(projection), f"IVF{lists},PQ{codes}x4np", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1  # Only silences advice on small sets.
    index.train(sample @ projection.T)
    return projection, index


def _projection(sample: np.ndarray) -> np.ndarray:
    """[rank, D]. It is not centred, which would change inner products, and is turned to spread variance evenly."""
    energies, directions = np.linalg.eigh((sample.T @ sample).astype(np.float64))
    rest = energies[::-1][1:]  # The first direction is the mean, which tells rows apart little.
    needed = 2 + int(np.searchsorted(rest.cumsum(), KEPT_VARIANCE * rest.sum()))
    rank = min(32 * math.ceil(needed / 32), len(energies) // 2 * 2)
    turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(rank, rank)))
    return np.asarray(turn @ directions[:, ::-1][:, :rank].T, np.float32)


def _fill(index: Any, projection: np.ndarray, vectors: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Add the vectors, and return each query's tenth best score.

    FAISS spreads only part of adding over cores, so shards are merged. They take FastScan's layout only afterwards,
    since merging lists in that layout overruns their memory (FAISS 1.15).
    """
    empty, best = faiss.clone_index(index), np.full((len(queries), 10), -np.inf, np.float32)

    def shard(start: int) -> tuple[Any, np.ndarray]:
        faiss.omp_set_num_threads(1)  # For this thread alone.
        block, part = vectors[start : start + BLOCK].astype(np.float32), faiss.clone_index(empty)
        part.add(block @ projection.T)
        return part, _ten_best(queries @ block.T)

    with threadpool_limits(1):
        for part, scores in ordered_map(shard, range(0, len(vectors), BLOCK), min(MOST_THREADS, cores())):
            index.merge_from(part, index.ntotal)
            best = _ten_best(np.hstack([best, scores]))
    return np.asarray(best.min(1))


def _ten_best(scores: np.ndarray) -> np.ndarray:
    return np.partition(scores, -min(10, scores.shape[1]), axis=1)[:, -10:].copy()


def _steps(first: int, last: int, growth: float) -> list[int]:
    count = math.ceil(math.log(max(1, last / first), growth))
    return [*(round(first * growth**step) for step in range(count)), last]
