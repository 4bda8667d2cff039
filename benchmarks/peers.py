"""Other vector engines. Each runs in a virtual environment of its own, so this imports nothing of skyseek.

PYTHON benchmarks/peers.py NAME build|search SEGMENT.h5 WORK

`search` prints, as JSON, the ids and the median time at each setting, and its private memory.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import h5py
import numpy as np

QUERIES, TILES_A_FILE = 200, 1000
DEPTHS = (16, 32, 48, 64, 72, 80, 88, 96, 112, 128, 192, 256, 320, 384, 448, 512, 768, 1024, 2048, 4096)


class Usearch:
    def build(self, vectors, path):
        from usearch.index import Index

        index = Index(ndim=vectors.shape[1], metric="ip", dtype="f16")
        index.add(np.arange(len(vectors)), vectors)
        index.save(path)

    def searches(self, path):
        from usearch.index import Index

        index = Index.restore(path)
        for depth in DEPTHS:
            index.expansion_search = depth
            yield f"ef {depth}", lambda query: index.search(query, 10).keys


class Autofaiss:
    def build(self, vectors, path):
        from autofaiss import build_index

        build_index(vectors.astype(np.float32), str(path), f"{path}.json", metric_type="ip", verbose=40)

    def searches(self, path):
        import faiss

        index = faiss.read_index(str(path))
        for depth in DEPTHS:
            index.hnsw.efSearch = depth  # With memory to spare, autofaiss chooses HNSW.
            yield f"ef {depth}", lambda query: index.search(query[None], 10)[1][0]


class Lancedb:
    def __init__(self, where=None):
        self.where = where

    def build(self, vectors, path):
        import lancedb
        import pyarrow as pa
        from lancedb.index import Bitmap, HnswSq

        column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.astype(np.float32).ravel()), vectors.shape[1])
        ids = np.arange(len(vectors))
        table = lancedb.connect(path).create_table(
            "t", pa.table({"id": ids, "folder": ids // TILES_A_FILE % 100, "vector": column})
        )
        # Its default, IVF-PQ, stayed under recall 0.85 on these queries.
        table.create_index("vector", config=HnswSq(distance_type="cosine"))
        table.create_index("folder", config=Bitmap())

    def searches(self, path):
        import lancedb

        table = lancedb.connect(path).open_table("t")

        def search(query, depth):
            asked = table.search(query).distance_type("cosine").limit(10).select(["id", "_distance"])
            asked = asked.ef(depth).refine_factor(min(4, depth // 10)) if depth else asked.bypass_vector_index()
            return (asked.where(self.where, prefilter=True) if self.where else asked).to_arrow()["id"].to_numpy()

        for depth in DEPTHS[:-2]:
            yield f"ef {depth}", lambda query, depth=depth: search(query, depth)
        if self.where:
            yield "no index", lambda query: search(query, 0)


PEERS = {
    "usearch": Usearch(),
    "autofaiss": Autofaiss(),
    "lancedb": Lancedb(),
    "lancedb-1%": Lancedb("folder = 0"),
    "lancedb-10%": Lancedb("folder < 10"),
}


def timed(search, queries):
    for query in queries[-20:]:
        search(query)
    times, ids = [], []
    for query in queries[:QUERIES]:
        start = time.perf_counter()
        ids.append(search(query))
        times.append(1000 * (time.perf_counter() - start))
    return {"ms": statistics.median(times), "ids": [list(map(int, own)) for own in ids]}


def private_megabytes(pid="self"):
    """Memory-mapped vectors are left out: they are the system's cache."""
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) // 1024


if __name__ == "__main__":
    name, action, segment, work = sys.argv[1:]
    peer, path = PEERS[name], Path(work, name.partition("-")[0])
    if action == "build":
        vectors, start = h5py.File(segment)["vectors"][:], time.perf_counter()
        peer.build(vectors, path)
        path.with_suffix(".seconds").write_text(str(time.perf_counter() - start))
    else:
        queries = np.load(Path(work, "queries.npy"))
        runs = [
            {"setting": setting, **timed(search, queries), "megabytes": private_megabytes()}
            for setting, search in peer.searches(path)
        ]
        print(json.dumps(runs))
