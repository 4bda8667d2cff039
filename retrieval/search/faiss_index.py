"""The FAISS index of a large segment: building, tuning, saving and searching it.

It projects vectors to fewer dimensions and keeps them in inverted lists as 4-bit FastScan codes. A search of it only
makes a shortlist, which is then ranked by the stored vectors.

The file is in FAISS's own format. A large one ends with a table of where each list lies, so that a first query on ten
million vectors reads and checks only the lists that it probes.
"""

import itertools
import math
import mmap
import os
import struct
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from safetensors.numpy import load, save

from retrieval.files import checksum, replacing
from retrieval.search.scan import ROUNDING, AllowedRows, best_rows
from retrieval.store.catalog import FaissFile

FIRST_HITS = 48
"""The tuned shortlist gives this many hits; deeper ones get a search that is wider in proportion."""
MIN_ALLOWED_SHARE = 0.8
"""An unfiltered shortlist will do if a filter keeps this share of it."""
QUERY_BY_QUERY = 11
"""FAISS's number for the FastScan kernel that is quickest for a single query."""

TUNED_RECALL = 0.985
"""At 10. It is above the promised 0.95, since users' queries are not the ones tuned on."""
KEPT_VARIANCE = 0.98
MAX_CODES = 256
"""A code for each dimension makes the shortlist far shorter. Beyond this many, reading them costs more than that."""
POINTS_PER_LIST = 40
BLOCK = 16_384
MAX_THREADS = 16
RESCORING_COST = 170
"""Scoring one candidate by its vector takes about as long as scanning this many codes."""

MAX_BYTES_READ_WHOLE = 16 * 2**20
LAZY_SEARCHES = 4
"""This many searches read only the lists that they probe. After them, it pays to read the rest."""
_FOOTER = struct.Struct("<QI8s")  # The table's length and CRC-32, and the marker.
_MARKER = b"skylists"


class DamagedIndex(Exception):
    pass


class FaissIndex:
    def __init__(self, index: Any, nprobe: int, shortlist: int, file: "_IndexFile | None" = None) -> None:
        self.index, self.nprobe, self.shortlist = index, nprobe, shortlist
        lists: Any = faiss.downcast_index(faiss.extract_index_ivf(index))
        self.lists, lists.implem = lists, QUERY_BY_QUERY
        transform: Any = faiss.downcast_VectorTransform(index.chain.at(0))
        self.projection: np.ndarray = faiss.vector_to_array(transform.A).reshape(transform.d_out, transform.d_in)
        self._file, self._searches = file, itertools.count()

    @classmethod
    def open(cls, path: Path, record: FaissFile) -> "FaissIndex":
        file = _IndexFile(path, record.checksum)
        return cls(file.index, record.nprobe, record.shortlist, file)

    def candidates(self, queries: np.ndarray, count: int, allowed: AllowedRows) -> list[np.ndarray | None]:
        """For each query a shortlist of allowed rows, or None where it would have fewer than `count`."""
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
                if (kept := len(found[place])) < MIN_ALLOWED_SHARE * length:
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
            lazy = next(self._searches) < LAZY_SEARCHES
            _, probed = self.lists.quantizer.search(projected, parameters.nprobe if lazy else self.lists.nlist)
            self._file.read_lists(np.unique(probed).tolist())
        return [rows[rows >= 0] for rows in self.lists.search(projected, length, params=parameters)[1]]


def build_index(path: Path, vectors: np.ndarray, queries: np.ndarray) -> FaissFile:
    """Write an index of `vectors`, tuned on `queries`, which should be like those that users will ask."""
    tuned, recall = tuned_index(vectors, queries)
    write_index(tuned.index, path)
    return FaissFile(path.name, checksum(path), tuned.nprobe, tuned.shortlist, recall)


def tuned_index(vectors: np.ndarray, queries: np.ndarray) -> tuple[FaissIndex, float]:
    """An index in memory, and its recall at 10."""
    from threadpoolctl import threadpool_limits

    # FAISS and numpy each bring a pool of threads, and the two slow each other.
    with threadpool_limits({"libscipy_openblas": 1}):
        projection, lists = _train(vectors)
        tenth_best = _fill(lists, projection, vectors, queries)
        transform = faiss.LinearTransform(vectors.shape[1], len(projection), False)
        faiss.copy_array_to_vector(projection.ravel(), transform.A)
        transform.is_trained = True
        index = faiss.IndexPreTransform(transform, faiss.IndexIVFPQFastScan(lists))
        return _tune(index, vectors, queries, tenth_best)


def _tune(index: Any, vectors: np.ndarray, queries: np.ndarray, tenth_best: np.ndarray) -> tuple[FaissIndex, float]:
    """The cheapest settings that reach the tuned recall, and the recall that they gave."""
    lists = faiss.extract_index_ivf(index).nlist
    # The last shortlist is so long that the search is exact, so some setting always passes.
    settings = itertools.product(_steps(2, lists, 2**0.5), _steps(2 * FIRST_HITS, len(vectors), 2))
    for nprobe, shortlist in sorted(settings, key=lambda s: len(vectors) * s[0] / lists + RESCORING_COST * s[1]):
        compressed = FaissIndex(index, nprobe, shortlist)
        lists_found = compressed.candidates(queries, FIRST_HITS, AllowedRows(len(vectors)))
        recall = float(np.mean(best_rows(vectors, queries, 10, lists_found)[1] >= tenth_best[:, None] - ROUNDING))
        if recall >= TUNED_RECALL:
            break
    return compressed, recall


def _train(vectors: np.ndarray) -> tuple[np.ndarray, Any]:
    """A projection onto the directions that matter, inverted lists, and 4-bit codes of the residuals."""
    lists = 2 ** round(math.log2(len(vectors)) / 2)
    rows = np.random.default_rng(0).choice(len(vectors), min(len(vectors), POINTS_PER_LIST * lists), replace=False)
    sample = vectors[np.sort(rows)].astype(np.float32)
    projection = _projection(sample)
    codes = len(projection) if len(projection) <= MAX_CODES else len(projection) // 2
    index: Any = faiss.index_factory(len(projection), f"IVF{lists},PQ{codes}x4np", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = 1  # Only silences advice on small sets.
    index.train(sample @ projection.T)
    return projection, index


def _projection(sample: np.ndarray) -> np.ndarray:
    """[rank, D]. It is not centred, which would change inner products, and is rotated to spread variance evenly."""
    energies, directions = np.linalg.eigh((sample.T @ sample).astype(np.float64))
    rest = energies[::-1][1:]  # The first direction is the mean, which tells rows apart little.
    needed = 2 + int(np.searchsorted(rest.cumsum(), KEPT_VARIANCE * rest.sum()))
    rank = min(32 * math.ceil(needed / 32), len(energies) // 2 * 2)
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(rank, rank)))
    return np.asarray(rotation @ directions[:, ::-1][:, :rank].T, np.float32)


def _fill(index: Any, projection: np.ndarray, vectors: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Add the vectors, and return each query's tenth best score.

    FAISS spreads only part of adding over cores, so shards are merged. They take FastScan's layout only afterwards,
    since merging lists in that layout overruns their memory (FAISS 1.15).
    """
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import threadpool_limits

    empty, best = faiss.clone_index(index), np.full((len(queries), 10), -np.inf, np.float32)

    def shard(start: int) -> tuple[Any, np.ndarray]:
        faiss.omp_set_num_threads(1)  # For this thread alone.
        block, part = vectors[start : start + BLOCK].astype(np.float32), faiss.clone_index(empty)
        part.add(block @ projection.T)
        return part, _ten_best(queries @ block.T)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with threadpool_limits(1), ThreadPoolExecutor(min(MAX_THREADS, cores)) as pool:
        for part, scores in pool.map(shard, range(0, len(vectors), BLOCK)):
            index.merge_from(part, index.ntotal)
            best = _ten_best(np.hstack([best, scores]))
    return np.asarray(best.min(1))


def _ten_best(scores: np.ndarray) -> np.ndarray:
    return np.partition(scores, -min(10, scores.shape[1]), axis=1)[:, -10:].copy()


def _steps(first: int, last: int, growth: float) -> list[int]:
    count = math.ceil(math.log(max(1, last / first), growth))
    return [*(round(first * growth**step) for step in range(count)), last]


class _IndexFile:
    def __init__(self, path: Path, expected_checksum: str) -> None:
        self._lock, self.unread = threading.Lock(), dict[int, list[int]]()
        try:
            self._data = np.memmap(path, mode="r")  # Through Python, since FAISS cannot open every path itself.
            length, crc, marker = _FOOTER.unpack(self._data[-_FOOTER.size :].tobytes())
            table = self._data[-_FOOTER.size - length : -_FOOTER.size] if marker == _MARKER else None
            intact = checksum(path) == expected_checksum if table is None else zlib.crc32(table.data) == crc
        except (OSError, ValueError, struct.error) as error:
            raise DamagedIndex from error
        if not intact:
            raise DamagedIndex
        parts = {"index": self._data} if table is None else load(table.tobytes())
        self.index: Any = faiss.deserialize_index(parts["index"])
        if table is not None:
            self.unread = dict(enumerate(parts["lists"].tolist()))

    def read_lists(self, numbers: Iterable[int]) -> None:
        """A list must be read before a search probes it."""
        lists: Any = faiss.extract_index_ivf(self.index).invlists
        with self._lock:
            for number in self.unread.keys() & numbers:
                rows, ids, codes, end, crc = self.unread[number]
                if zlib.crc32(self._data[ids:end].data) != crc:
                    raise DamagedIndex
                lists.resize(number, rows)
                faiss.memcpy(lists.get_ids(number), faiss.swig_ptr(self._data[ids:]), 8 * rows)
                faiss.memcpy(lists.get_codes(number), faiss.swig_ptr(self._data[codes:]), end - codes)
                del self.unread[number]


def write_index(index: Any, path: Path) -> None:
    """This empties `index` if it is large."""
    with replacing(path) as scratch, scratch.open("wb+") as file:
        file.write(faiss.serialize_index(index).data)  # Through Python, so that a full disk is an OSError.
        file.flush()
        if file.tell() <= MAX_BYTES_READ_WHOLE:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            places = _find_lists(faiss.extract_index_ivf(index).invlists, data)
        if places:
            index.reset()
            table = save({"index": faiss.serialize_index(index), "lists": np.array(places, np.int64)})
            file.write(table + _FOOTER.pack(len(table), zlib.crc32(table), _MARKER))


def _find_lists(lists: Any, data: mmap.mmap) -> list[tuple[int, int, int, int, int]] | None:
    """For each list: its rows, where its ids start, where its codes start and end, and a CRC-32 of that span.

    They are found by their content, so nothing depends on how FAISS lays out a file. None if one is not there.
    """
    lists, places, end = faiss.downcast_InvertedLists(lists), [], 0
    for number in range(lists.nlist):
        rows, ids_at, codes_at = lists.list_size(number), end, end
        if rows:
            size = math.ceil(rows / lists.n_per_block) * lists.block_size
            ids_at = data.find(faiss.rev_swig_ptr(lists.get_ids(number), rows).tobytes(), end)
            codes_at = data.find(faiss.rev_swig_ptr(lists.get_codes(number), size).tobytes(), ids_at + 8 * rows)
            if min(ids_at, codes_at) < 0:
                return None
            end = codes_at + size
        places.append((rows, ids_at, codes_at, end, zlib.crc32(data[ids_at:end])))
    return places
