"""Search beside FAISS's flat index, with its recall, and a cold command beside importing torch.

python -m benchmarks.search COLLECTION CAPTIONED_FOLDER
"""

import random
import statistics
import sys
import time
from itertools import islice

from benchmarks.measure import row, run, skyseek


def median_ms(work, inputs):
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def warm(path, folder):
    import faiss
    import numpy as np

    from indexer.datasets.dataset import Dataset
    from retrieval import Collection
    from retrieval.terminal import log

    log.setLevel("ERROR")
    captions = sorted({text for texts in Dataset.read(folder).captioned("test").values() for text in texts})
    texts = random.Random(0).sample(captions, 200)
    with Collection.open(path, "cpu") as collection, collection.reading() as reader:
        images = reader.snapshot.sets["images"]
        queries = reader.models.scenes(reader.snapshot).embed_texts(texts)
        flat = faiss.IndexFlatIP(queries.shape[1])
        for segment in images.segments:
            flat.add(segment.vectors.astype(np.float32))

        def ours(query):
            return [score for _, score in islice(images.ranked(query[None], images.live)[0], 10)]

        tenth = flat.search(queries, 10)[0][:, -1:] - 1e-5
        recall = np.mean(np.array([ours(query) for query in queries]) >= tenth)
        peer, engine = median_ms(lambda query: flat.search(query[None], 10), queries), median_ms(ours, queries)
        row(f"{flat.ntotal:,} vectors", "ms", "recall@10", "skyseek is")
        row("IndexFlatIP", peer, 1.0, "")
        row("skyseek's engine", engine, f"{recall:.3f}", f"{peer / engine:.0f}x")
        row("Collection.search, text to hits", median_ms(collection.search, texts), "", "")


if __name__ == "__main__":
    cold, peer = (
        skyseek("search", sys.argv[1], "boats in a harbor", times=3),
        run(sys.executable, "-c", "import torch", times=3),
    )
    row(
        "cold `skyseek search`, seconds",
        cold.seconds,
        "`import torch`",
        peer.seconds,
        f"{peer.seconds / cold.seconds:.1f}x",
    )
    warm(*sys.argv[1:])
