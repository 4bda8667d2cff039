"""The search engine against brute force, on vectors that cluster as embeddings do."""

from dataclasses import replace
from itertools import islice

import faiss
import numpy as np
import pytest
import torch

from retrieval import SkyseekError
from retrieval.models.protocol import unit
from retrieval.search import faiss_index, gpu
from retrieval.search.engine import SegmentSearcher, VectorSet
from retrieval.search.faiss_index import build_index, tuned_index, write_index
from retrieval.search.gpu import GpuScan
from retrieval.store.catalog import FaissFile, SegmentFile
from retrieval.store.segment import Segment, write_segment

ROWS = 24_000
IDS = np.arange(ROWS) * 3 + 5
NONE = np.empty(0, int)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("机场")
    basis, centres = random.normal(size=(24, 64)), random.normal(size=(50, 24))

    def draw(count, shift=0.0):
        return unit((centres[random.integers(50, size=count)] + random.normal(size=(count, 24)) * 0.6) @ basis + shift)

    vectors = draw(ROWS).astype(np.float16)
    vectors[100:400] = vectors[100]  # Ties, more of them than a first tier holds.
    write_segment(folder / "a.h5", ROWS, 64, [Segment(IDS, vectors)])
    record = build_index(folder / "a.faiss", vectors, draw(100, 2))
    return folder, vectors.astype(float), np.vstack([draw(30, 2), unit(vectors[100:101])]), record


def open_set(data, faiss=None, deleted=NONE, device="cpu"):
    return VectorSet(
        [SegmentSearcher(data[0], SegmentFile("a.h5", "images", ROWS, IDS[0], IDS[-1], "", faiss), device)], deleted
    )


def found(vectors, queries, count, allowed=None):
    streams = vectors.ranked(queries, vectors.live if allowed is None else vectors.allow(allowed))
    return [[id for id, _ in islice(stream, count)] for stream in streams]


def brute_force(data, query, count, allowed=IDS):
    order = IDS[np.lexsort((IDS, -(data[1] @ query).round(7)))]
    return order[np.isin(order, allowed)][:count].tolist()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("step", [1, 2, 100], ids=["all", "half", "a hundredth"])
@pytest.mark.parametrize("count", [1, 10, 2500])
def test_the_exact_path_equals_brute_force(data, device, step, count):
    vectors, queries = open_set(data, device=device), data[2][-4:]
    assert found(vectors, queries, count, IDS[::step]) == [brute_force(data, q, count, IDS[::step]) for q in queries]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("step", [1, 7])
def test_the_gpu_scan_equals_brute_force_through_ties(data, device, step):
    mask = None if step == 1 else np.arange(ROWS) % step == 0
    rows, _ = GpuScan(data[1].astype(np.float16), device).best(data[2], 20, mask)
    assert IDS[rows].tolist() == [brute_force(data, query, 20, IDS[::step]) for query in data[2]]


@pytest.mark.gpu
@pytest.mark.parametrize("shortlist", [96, 4096])
def test_single_queries_on_a_large_set_go_to_a_faiss_gpu_index(data, monkeypatch, shortlist):
    monkeypatch.setattr(gpu, "INDEX_FROM_ROWS", ROWS)
    vectors = open_set(data, replace(data[3], shortlist=shortlist), device="cuda")
    right = [np.isin(found(vectors, query[None], 10), brute_force(data, query, 10)) for query in data[2][:-1]]
    assert np.mean(right) >= 0.99
    assert "GpuIndexIVF" in type(vectors.segments[0].gpu.index.index).__name__


@pytest.mark.gpu
@pytest.mark.parametrize("when", ["loading", "searching"])
def test_a_full_gpu_hands_the_search_to_the_cpu(data, when, caplog):
    vectors, queries = open_set(data, device="cuda"), np.tile(data[2], (20, 1))
    if when == "searching":
        found(vectors, queries[:1], 10)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        assert found(vectors, queries, 10)[3] == brute_force(data, queries[3], 10)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert ("no room" in caplog.text) == (when == "loading")


@pytest.mark.parametrize("step", [1, 2], ids=["all", "half"])
def test_the_index_keeps_its_recall_and_its_filter(data, step):
    vectors, allowed = open_set(data, data[3]), IDS[::step]
    [segment] = vectors.segments
    assert all(len(rows) < ROWS / 10 for rows in segment.index().candidates(data[2][:-1], 48, segment.allow(allowed)))
    hits = found(vectors, data[2][:-1], 10, allowed)
    assert np.isin(hits, allowed).all()
    right = [np.isin(own, brute_force(data, query, 10, allowed)) for own, query in zip(hits, data[2], strict=False)]
    assert np.mean(right) >= 0.95


def test_a_filter_that_rules_out_the_nearest_rows_still_fills_the_page(data):
    query = data[2][0]
    far = IDS[data[1] @ query < np.quantile(data[1] @ query, 0.85)]
    [hits] = found(open_set(data, data[3]), query[None], 100, far)
    assert len(hits) == 100
    assert np.isin(hits, far).all()


def test_a_filter_that_keeps_most_rows_but_few_near_the_query_keeps_its_recall(data):
    vectors, right = open_set(data, replace(data[3], nprobe=4)), []
    index = vectors.segments[0].index()
    lists = index.lists.quantizer.assign(data[1].astype(np.float32) @ index.projection.T, 1)[:, 0]
    for query in data[2][:-1]:
        nearest = index.lists.quantizer.assign(query[None] @ index.projection.T, 8)
        poor = brute_force(data, query, None, IDS[np.isin(lists, nearest[0, :4])])[-60:]  # They fill a first tier.
        allowed = np.union1d(IDS[~np.isin(lists, nearest)], poor)
        assert len(allowed) > 0.8 * ROWS
        right.append(np.isin(found(vectors, query[None], 10, allowed), brute_force(data, query, 10, allowed)))
    assert np.mean(right) >= 0.95


@pytest.mark.parametrize("step", [1, 2, 5])
def test_a_query_gets_the_same_shortlist_alone_and_in_a_batch(data, step):
    [segment] = open_set(data, data[3]).segments
    index, allowed, queries = segment.index(), segment.allow(IDS[::step]), unit(data[1][1000:1100])
    together = index.candidates(queries, 48, allowed)
    alone = [index.candidates(query[None], 48, allowed)[0] for query in queries]
    # A batch's products round otherwise, which can move a row across the end of a list.
    assert np.mean([set(one) == set(other) for one, other in zip(together, alone, strict=True)]) > 0.95


@pytest.mark.parametrize("compressed", [False, True])
def test_paging_to_the_end_gives_each_live_row_once(data, compressed):
    vectors = open_set(data, data[3] if compressed else None, deleted=IDS[::7])
    [everything] = found(vectors, data[2][:1], None)
    assert sorted(everything) == np.setdiff1d(IDS, IDS[::7]).tolist()
    assert found(vectors, data[2][:1], 60) == [everything[:60]]


def test_a_damaged_faiss_file_is_named_and_the_search_is_exact(data, caplog):
    vectors = open_set(data, FaissFile("a.faiss", "another checksum", 1, 96, 1))
    assert found(vectors, data[2][:1], 10) == [brute_force(data, data[2][0], 10)]
    assert "a.faiss is missing or damaged" in caplog.text


@pytest.fixture
def large_index(data, monkeypatch):
    """The same index, written as a large one is."""
    monkeypatch.setattr(faiss_index, "MAX_BYTES_READ_WHOLE", 0)
    write_index(faiss.deserialize_index(np.fromfile(data[0] / "a.faiss", np.uint8)), data[0] / "b.faiss")
    return replace(data[3], name="b.faiss", nprobe=2)


def test_a_large_index_is_read_a_list_at_a_time_and_answers_alike(data, large_index):
    whole, lazy = open_set(data, replace(data[3], nprobe=2)), open_set(data, large_index)
    assert found(lazy, data[2][:1], 10) == found(whole, data[2][:1], 10)
    unread = lazy.segments[0].index()._file.unread
    assert len(unread) == 128 - 2
    assert all(found(lazy, query[None], 60) == found(whole, query[None], 60) for query in data[2])
    assert not unread
    assert faiss.deserialize_index(np.fromfile(data[0] / "b.faiss", np.uint8)).ntotal == ROWS


def test_a_broad_filter_reads_few_of_the_lists(data, large_index):
    vectors = open_set(data, large_index)
    found(vectors, data[2][:1], 10, IDS[::2])
    assert 128 - 8 <= len(vectors.segments[0].index()._file.unread) < 128 - 2


@pytest.mark.parametrize("place", [0.4, 0.999, 1 - 1e-9], ids=["a list", "the table", "the marker"])
def test_damage_in_a_large_index_is_named_and_the_search_is_exact(data, large_index, caplog, place):
    content = np.memmap(data[0] / "b.faiss")
    content[int(place * len(content))] ^= 1
    assert found(open_set(data, replace(large_index, nprobe=128)), data[2][:1], 10) == [
        brute_force(data, data[2][0], 10)
    ]
    assert "b.faiss is missing or damaged" in caplog.text


def test_an_index_with_a_code_for_two_dimensions_keeps_its_recall(data, monkeypatch):
    """Models with many dimensions get one."""
    monkeypatch.setattr(faiss_index, "MAX_CODES", 0)
    vectors = open_set(data, build_index(data[0] / "c.faiss", data[1].astype(np.float16), data[2]))
    right = [np.isin(found(vectors, query[None], 10), brute_force(data, query, 10)) for query in data[2][:-1]]
    lists = vectors.segments[0].index().lists
    assert lists.code_size == lists.d // 4
    assert np.mean(right) >= 0.95


def test_shards_whose_lists_end_on_whole_blocks_merge_with_every_row_once(data):
    vectors = np.tile(data[1][:8], (6144, 1)).astype(np.float16)  # Three shards, with 2,048 copies of a row in each.
    compressed, recall = tuned_index(vectors, data[2])
    lists = compressed.lists.invlists
    rows = [faiss.rev_swig_ptr(lists.get_ids(n), lists.list_size(n)) for n in range(lists.nlist) if lists.list_size(n)]
    assert np.sort(np.concatenate(rows)).tolist() == list(range(len(vectors)))
    assert recall >= 0.985


def test_every_score_equals_the_product_with_the_query(data):
    vectors = open_set(data)
    assert vectors.scores(data[2][0], vectors.allow(IDS[::3])) == pytest.approx(data[1][::3] @ data[2][0], abs=1e-5)
    assert vectors.vectors(IDS[[9, 2]]).tolist() == data[1][[9, 2]].tolist()


@pytest.mark.parametrize("value", [np.nan, np.inf, 60_000])
def test_damaged_vectors_are_reported_and_never_scored(tmp_path, value):
    stored = np.eye(8, dtype=np.float16)
    stored[5] = value
    write_segment(tmp_path / "a.h5", 8, 8, [Segment(np.arange(8), stored)])
    vectors = VectorSet([SegmentSearcher(tmp_path, SegmentFile("a.h5", "images", 8, 0, 7, "", None), "cpu")], NONE)
    with pytest.raises(SkyseekError, match=r"a\.h5 is damaged"):
        found(vectors, unit(np.ones((1, 8))), 3)
    with pytest.raises(SkyseekError, match=r"a\.h5 is damaged"):
        vectors.vectors([5])
