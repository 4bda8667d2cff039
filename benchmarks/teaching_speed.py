"""How long one round of `teach` takes, beside one product of the same vectors with numpy in float32.

python -m benchmarks.teaching_speed WORK_FOLDER 100000 1000000

A round saves ten judgements to disk, fits the class, scores every item and chooses the next ten. The vectors are
generated: 512 wide, in clusters. The collections are kept for later runs.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import median_ms, row
from retrieval import Collection
from retrieval.models.protocol import unit
from retrieval.models.registry import find_model
from retrieval.store.files import FileRecord, FileState
from retrieval.store.layout import TAUGHT
from retrieval.store.writer import NewItem, writing

DIMENSION, CLUSTERS, TILES_PER_FILE, ROUNDS = 512, 10, 10_000, 8


def make(path, size):
    """The item with id N is in cluster N % CLUSTERS."""
    generator = np.random.default_rng(0)
    centres = generator.standard_normal((CLUSTERS, DIMENSION), np.float32)
    noise = 3 * generator.standard_normal((TILES_PER_FILE, DIMENSION), np.float32)
    with writing(path) as writer:
        writer.keep_model("scene", find_model(None, "scene"))
        writer.set("options", {"bands": None})
        writer.set("folder", [str(path.parent), None])
        for file, first in enumerate(range(1, size + 1, TILES_PER_FILE), 1):
            ids = np.arange(first, min(size + 1, first + TILES_PER_FILE))
            writer.save_files([FileRecord(file, f"{file}.tif", FileState.COMPLETE, 64 * len(ids), 64)])
            items = [NewItem((64 * place, 0, 64 * place + 64, 64), None, file) for place in range(len(ids))]
            writer.add_items("images", items, unit(centres[ids % CLUSTERS] + np.roll(noise, file, 1)[: len(ids)]))


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, 1000 * (time.perf_counter() - start)


def rounds(collection, hits, **options):
    """The median milliseconds of a round."""
    times = []
    for _ in range(ROUNDS):
        yes, no = ([hit.id for hit in hits if (hit.id % CLUSTERS == 1) == verdict] for verdict in (True, False))
        progress, milliseconds = timed(lambda: collection.teach("one", yes=yes, no=no, **options))  # noqa: B023
        hits = progress.hits
        times.append(milliseconds)
    return statistics.median(times)


if __name__ == "__main__":
    row("items", "first round, ms", "later round, ms", "round of a sample, ms", "numpy's product alone, ms")
    for size in map(int, sys.argv[2:]):
        if not (path := Path(sys.argv[1], f"teach-{size}.sky")).exists():
            make(path, size)
        (path / TAUGHT).unlink(missing_ok=True)
        with Collection.open(path, "cpu") as collection:
            progress, first = timed(lambda: collection.teach("one", yes=1))
            later = rounds(collection, progress.hits)
            sampled = rounds(collection, collection.teach("one", sample=True).hits, sample=True)
            vectors = collection.vectors().vectors
        row(f"{size:,}", first, later, sampled, median_ms(vectors.dot, vectors[:5]))
