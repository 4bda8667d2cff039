"""What the bundled scene model loses on val when one of its parts is switched off, without training it again.

python -m benchmarks.ablation CAPTIONED_FOLDER...
"""

import sys
from dataclasses import replace

import numpy as np
import torch

from benchmarks.measure import row
from indexer.datasets.dataset import Captioned, Dataset
from indexer.evaluation.recall import Recall
from indexer.training.pixels import load_pixels
from retrieval.models.device import fast_precision
from retrieval.models.protocol import unit
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.network import soften_colour
from retrieval.models.scene.torch_runner import load_network

torch.set_grad_enabled(False)
source = find_model(None, "scene")
model, encoder = load_scene_model(source, "cpu"), load_network(source.archive()).image
row("val mR", "whole", "forward only", "no suppression", "no ASPP")
for folder in sys.argv[1:]:
    dataset = Dataset.read(folder)
    val = Captioned.of({dataset.root / path: texts for path, texts in dataset.captioned("val").items()})
    batches, weights = load_pixels(val.paths, model.config.image_size, "cpu").split(32), []
    with fast_precision("cpu"):
        maps = [encoder.trunk(encoder.standardise(soften_colour(b, encoder.colour_cell))) for b in batches]
        for suppression in ("both", "forward", "none"):
            encoder.weights.config = replace(model.config, suppression=suppression)
            weights.append(torch.cat([encoder.weights(features) for features in maps]).float())
    # Without the branch, each channel keeps its mean weight.
    weights.append(weights[0].mean((0, 2, 3), keepdim=True))
    pooled = [(torch.cat(maps) * each).mean((2, 3), keepdim=True) for each in weights]
    vectors = [unit(np.asarray(encoder.project(each).flatten(1))) for each in pooled]
    texts = model.embed_texts(val.texts)
    row(dataset.root.name, *(float(Recall.of_vectors(images, texts, val.owners).mean()) for images in vectors))
