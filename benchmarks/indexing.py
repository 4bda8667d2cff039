"""`skyseek index` beside the usual loop, as whole processes, and what 8-bit arithmetic costs in mR.

python -m benchmarks.indexing CAPTIONED_FOLDER
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import row, run, skyseek


def speed(folder):
    count = len(list(folder.rglob("*.jpg")))
    with tempfile.TemporaryDirectory() as scratch:
        ours = skyseek("index", folder, "-o", Path(scratch, "a.sky"), "--captions", "none", "--device", "cpu")
    row(f"{count:,} images", "images/s", "peak MB", "skyseek is")
    row("skyseek index", count / ours.seconds, ours.megabytes, "")
    for name in ("same", "resnet18", "clip"):
        peer = run(sys.executable, "-m", "benchmarks.usual_loop", folder, name)
        row(f"usual loop, {name}", count / peer.seconds, peer.megabytes, f"{peer.seconds / ours.seconds:.1f}x")


def precision(folder):
    import torch

    from indexer.building.workers import Workers
    from indexer.evaluation.evaluate import Benchmark
    from indexer.evaluation.recall import Recall
    from retrieval.models.loading import find_model, load_scene_model
    from retrieval.models.scene.torch_runner import load_network

    benchmark, source = Benchmark.read(folder, "test"), find_model(None, "scene")
    workers, encoder = (
        Workers(source, load_scene_model, "cpu"),
        load_network(source.archive()).image.requires_grad_(False),
    )
    texts = workers.model.embed_texts(benchmark.examples.texts)
    for name in ("8-bit", "float32"):
        row(f"mR, {name}", Recall.of_vectors(benchmark.embed_images(workers), texts, benchmark.examples.owners).mean())
        workers.model._cells = lambda pixels: encoder(torch.from_numpy(pixels)).numpy()


if __name__ == "__main__":
    speed(Path(sys.argv[1]))
    precision(Path(sys.argv[1]))
