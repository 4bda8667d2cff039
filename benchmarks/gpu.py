"""Search on a GPU beside FAISS's flat GPU index, on collections from `benchmarks.vectors`.

python -m benchmarks.gpu WORK ROWS...
"""

import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import median_ms, row
from retrieval import Collection, Filter

SINGLES, BLOCK = 200, 2_000_000


def compare(path, queries):
    import faiss

    with Collection.open(path, "cuda") as collection, collection.reading() as reader:
        images = reader.snapshot.sets["images"]
        [segment], singles = images.segments, list(queries[:SINGLES, None])

        def one_query(query):
            return images.best(query, 10, images.live)

        flat = faiss.GpuIndexFlatIP(faiss.StandardGpuResources(), queries.shape[1])
        for start in range(0, len(segment.vectors), BLOCK):
            flat.add(torch.tensor(segment.vectors[start : start + BLOCK]).float().numpy())
        tenth = flat.search(queries, 10)[0][:, -1:] - 1e-5
        for name, batches in (("one query", singles), (f"{len(queries):,}", [queries] * 5)):
            scores = np.vstack([images.best(batch, 10, images.live).scores for batch in batches])[: len(queries)]
            ours = median_ms(lambda batch: images.best(batch, 10, images.live), batches)
            peer = median_ms(lambda batch: flat.search(batch, 10), batches)
            recall = np.mean(scores >= tenth[: len(scores)])
            row(f"{flat.ntotal:,}", name, peer, ours, f"{recall:.3f}", f"{peer / ours:.1f}x")
        index, gpu = segment.gpu.index, segment.gpu
        row("single queries used a FAISS GPU index", bool(index))
        gpu.index = None
        row(f"{flat.ntotal:,}", "one query, by the GPU's scan", "", median_ms(one_query, singles), "exact", "")
        gpu.index = index
        some = reader.snapshot.select(reader.catalog, "images", Filter(path="0"))
        filtered = median_ms(lambda query: images.best(query, 10, some), singles)
        row(f"{flat.ntotal:,}", "one query, a filter that keeps 1%", "", filtered, "exact", "")
        segment._device = "cpu"
        for name, selection, batches in (
            ("one query", images.live, singles),
            ("a filter", some, singles),
            (f"{len(queries):,}", images.live, [queries] * 3),
        ):
            ours = median_ms(lambda batch, selection=selection: images.best(batch, 10, selection), batches)
            row(f"{flat.ntotal:,}", f"{name}, on the CPU", "", ours, "", "")


if __name__ == "__main__":
    work = Path(sys.argv[1])
    row("vectors", "queries", "GpuIndexFlatIP, ms", "skyseek, ms", "recall@10", "skyseek is")
    for rows in sys.argv[2:]:
        compare(work / f"{rows}.sky", np.load(work / "queries.npy"))
