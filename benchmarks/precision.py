"""What lower precision costs in mR: the CPU's 8 bits, and a GPU's 16, beside float32.

python -m benchmarks.precision CAPTIONED_FOLDER...
"""

import sys
from pathlib import Path

import torch

from benchmarks.measure import row
from indexer.evaluation.benchmarks import Benchmark
from indexer.evaluation.recall import Recall
from indexer.training.pixels import load_pixels
from retrieval.models.device import has_cuda
from retrieval.models.protocol import unit
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.torch_runner import load_network

source = find_model(None, "scene")
model, encoder = load_scene_model(source, "cpu"), load_network(source.archive()).image.requires_grad_(False)
devices = {"8-bit, CPU": "cpu"} | ({"16-bit, GPU": "cuda"} if has_cuda() else {})
row("test mR", "float32", *devices)
for folder in map(Path, sys.argv[1:]):
    benchmark = Benchmark.read(folder, "test")
    examples = benchmark.examples
    pixels, texts = load_pixels(examples.paths, model.config.image_size, "cpu"), model.embed_texts(examples.texts)
    vectors = [unit(torch.cat([encoder(batch).mean((2, 3)) for batch in pixels.split(32)]).numpy())]
    vectors += [benchmark.embed_images(load_scene_model(source, device)) for device in devices.values()]
    row(folder.name, *(float(Recall.of_vectors(images, texts, examples.owners).mean()) for images in vectors))
