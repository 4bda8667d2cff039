"""Large collections of real embeddings, with real text queries, made without writing a million files.

python -m benchmarks.vectors CAPTIONED_FOLDER WORK ROWS...

The first million vectors are windows of turned and zoomed real images, each pooled from the model's own cells. Beyond
a million they are synthetic: blends of two real ones. One file in a hundred lies in the folder `0`.
"""

import random
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import row
from indexer import build
from indexer.building.executors import Models
from indexer.building.search_index import update_search_index
from indexer.datasets.dataset import Dataset
from indexer.parallel import ordered_map
from indexer.training.pixels import load_pixels
from indexer.training.scene.views import Views
from retrieval.models.device import choose_device, fast_precision
from retrieval.models.graphs import Graph
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.torch_runner import load_network
from retrieval.store.segment import Segment
from retrieval.store.writer import writing

REAL, BLOCK, TILES_A_FILE, QUERIES = 1_000_000, 100_000, 1000, 1024
SIDE, WINDOW, WINDOWS = 352, 5, 49
SOURCE, DEVICE = find_model(None, "scene"), choose_device()


def real_vectors(dataset, count):
    pixels = load_pixels([dataset.root / path for path in dataset.paths()], SIDE, DEVICE)
    views = Views(pixels, count // WINDOWS // len(pixels) + 1, DEVICE)
    encoder, graph = load_network(SOURCE.archive()).image.to(DEVICE), Graph(SOURCE.archive(), "image")

    @torch.no_grad()
    def embed(numbers):
        drawn = views.draw(numbers, SIDE).byte()
        with fast_precision(DEVICE):
            cells = encoder(drawn) if DEVICE == "cuda" else torch.from_numpy(graph(drawn.numpy()))
        windows = torch.nn.functional.avg_pool2d(cells.float(), WINDOW, stride=1).permute(0, 2, 3, 1).flatten(0, 2)
        return torch.nn.functional.normalize(windows).half()

    batches = torch.arange(count // WINDOWS + 1).split(256 if DEVICE == "cuda" else 8)
    return torch.cat(list(ordered_map(embed, batches, 2)))[:count]


def blocks(real, first_id, rows):
    for start in range(0, rows, BLOCK):
        vectors = real[start : min(rows, start + BLOCK)]
        if start >= len(real):
            one, other = real[torch.randint(len(real), (2, BLOCK))].float()
            vectors = torch.nn.functional.normalize(one + 0.4 * other).half()
        yield Segment(first_id + start + np.arange(len(vectors)), vectors.cpu().numpy())


def write_collection(path, real, rows):
    """A collection of one image, whose rows are then replaced."""
    build(path.with_name("one"), path)
    with writing(path) as writer:
        first = writer.next_id
        for table in ("items", "deleted", "segments"):
            writer.db.execute(f"DELETE FROM {table} WHERE target = 'images'")
        writer.db.execute("DELETE FROM files")
        files = [(file, f"{file % 100}/{file}.tif") for file in range(rows // TILES_A_FILE)]
        writer.db.executemany("INSERT INTO files (id, path, state) VALUES (?, ?, 'stale')", files)
        writer.db.execute(
            """WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT :rows)
            INSERT INTO items (id, target, file, x0, y0, x1, y1)
            SELECT :first + n, 'images', n / :tiles, n % :tiles * 256, 0, n % :tiles * 256 + 256, 256 FROM numbers""",
            {"rows": rows, "first": first, "tiles": TILES_A_FILE},
        )
        writer.next_id += rows
        writer.add_segment("images", rows, real.shape[1], blocks(real, first, rows))
        start = time.perf_counter()
        update_search_index(writer, "images", Models({"scene": SOURCE}))
        row(f"{rows:,} vectors: seconds to build and tune the index", time.perf_counter() - start)


if __name__ == "__main__":
    dataset, work, sizes = Dataset.read(sys.argv[1]), Path(sys.argv[2]), list(map(int, sys.argv[3:]))
    (work / "one").mkdir(parents=True)
    shutil.copy(dataset.root / dataset.paths()[0], work / "one")
    torch.manual_seed(0)
    texts = random.Random(0).sample(sorted({text for own in dataset.captioned().values() for text in own}), 2 * QUERIES)
    queries = load_scene_model(SOURCE).embed_texts(texts)
    np.save(work / "queries.npy", queries[queries.any(1)][:QUERIES])
    real = real_vectors(dataset, min(REAL, max(sizes)))
    for rows in sizes:
        write_collection(work / f"{rows}.sky", real, rows)
