"""What lower precision costs in mR: the CPU's 8 bits, and a card's 16, beside float32.

python -m benchmarks.precision CAPTIONED_FOLDER...
"""

import sys
from pathlib import Path

import torch

from benchmarks.measure import row
from indexer.evaluation.evaluate import Benchmark
from indexer.evaluation.recall import Recall
from indexer.training.embeddings import read_views
from retrieval.models.device import has_cuda
from retrieval.models.loading import find_model, load_scene_model
from retrieval.models.protocol import unit
from retrieval.models.scene.torch_runner import load_network

source = find_model(None, "scene")
model, encoder = load_scene_model(source, "cpu"), load_network(source.archive()).image.requires_grad_(False)
ways = {"float32": lambda pixels: unit(encoder(torch.from_numpy(pixels)).mean((2, 3)).numpy())}
ways["8-bit, CPU"] = model.embed_images
if has_cuda():
    ways["16-bit, card"] = load_scene_model(source, "cuda").embed_images
row("test mR", *ways)
for folder in map(Path, sys.argv[1:]):
    examples = Benchmark.read(folder, "test").examples
    pixels, texts = read_views(model, examples.paths), model.embed_texts(examples.texts)
    batches = [pixels[at : at + 32] for at in range(0, len(pixels), 32)]
    vectors = [torch.cat([torch.from_numpy(embed(batch)) for batch in batches]).numpy() for embed in ways.values()]
    row(folder.name, *(float(Recall.of_vectors(images, texts, examples.owners).mean()) for images in vectors))
