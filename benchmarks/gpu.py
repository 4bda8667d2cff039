"""Search on a GPU beside FAISS's flat GPU index, on collections from `benchmarks.vectors`.

python -m benchmarks.gpu WORK ROWS...
"""

import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import median_ms, row
from retrieval import Collection, Filter

SINGLES = 200


def compare(path, queries):
    import faiss

    with Collection.open(path, "cuda") as collection, collection.reading() as reader:
        images = reader.snapshot.sets["images"]
        [segment] = images.segments
        flat = faiss.GpuIndexFlatIP(faiss.StandardGpuResources(), queries.shape[1])
        flat.add(torch.tensor(segment.vectors).float().numpy())
        tenth = flat.search(queries, 10)[0][:, -1:] - 1e-5
        for name, batches in (("one query", list(queries[:SINGLES, None])), (f"{len(queries):,}", [queries] * 5)):
            scores = np.vstack([images.best(batch, 10, images.live).scores for batch in batches])[: len(queries)]
            ours = median_ms(lambda batch: images.best(batch, 10, images.live), batches)
            peer = median_ms(lambda batch: flat.search(batch, 10), batches)
            recall = np.mean(scores >= tenth[: len(scores)])
            row(f"{flat.ntotal:,}", name, peer, ours, f"{recall:.3f}", f"{peer / ours:.1f}x")
        some = reader.snapshot.select(reader.catalog, "images", Filter(path="0"))
        filtered = median_ms(lambda query: images.best(query, 10, some), queries[:SINGLES, None])
        row(f"{flat.ntotal:,}", "one query, a filter that keeps 1%", "", filtered, "exact", "")
        row("single queries used a FAISS GPU index", bool(segment.gpu.index))


if __name__ == "__main__":
    work = Path(sys.argv[1])
    row("vectors", "queries", "GpuIndexFlatIP, ms", "skyseek, ms", "recall@10", "skyseek is")
    for rows in sys.argv[2:]:
        compare(work / f"{rows}.sky", np.load(work / "queries.npy"))
