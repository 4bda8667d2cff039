"""Saving a scene network with the ONNX graphs that run it on the CPU; see retrieval/models/graphs.py."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from indexer.training.eight_bits import eight_bit_graph, make_gains_positive
from indexer.training.graphs import as_tensor, borrow_weights, exported, pack_in_place
from retrieval.models.archive import CONVOLUTION_LIMIT, SMALLEST_PACKED, write_archive
from retrieval.models.graphs import graph_key
from retrieval.models.scene.network import SceneNetwork

EIGHT_BIT_PARTS = ("/trunk/", "/weights/units.")
"""Nearly all the arithmetic is here. The attention maps and the last layers stay in float32."""


def save_scene_model(
    path: Path, network: SceneNetwork, about: dict[str, Any], samples: np.ndarray, more: dict[str, np.ndarray]
) -> None:
    """`samples` are training images [N, side, side, 3]."""
    network = network.cpu().eval()
    make_gains_positive(network.image)
    round_kernels(network.image)
    tensors, owners = pack_in_place(network)

    text = exported(network.text, torch.zeros(1, 2, dtype=torch.long), ("batch", "words"), fold=False)
    graphs = {"image": eight_bit_graph(network.image, samples, EIGHT_BIT_PARTS), "text": text}
    slots = {name: borrow_weights(graph, owners) for name, graph in graphs.items()}
    tensors |= {graph_key(name): as_tensor(graph) for name, graph in graphs.items()}
    write_archive(path, about | {"graphs": slots}, tensors | more)


@torch.no_grad()
def round_kernels(network: nn.Module) -> None:
    """Round the convolutions to 7 bits so that each kernel's errors nearly cancel, as its inputs are much alike."""
    for weight in network.parameters():
        if weight.ndim == 4 and weight.numel() >= SMALLEST_PACKED:
            scale = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-20) / CONVOLUTION_LIMIT
            exact = (weight / scale).flatten(2)
            errors = exact.round() - exact
            excess = errors.sum(2, keepdim=True).round()
            # The weights that were rounded furthest in the direction of the excess are rounded the other way.
            flipped = (-errors * excess.sign()).argsort(2).argsort(2) < excess.abs()
            weight.copy_((exact.round() - flipped * excess.sign()).reshape(weight.shape) * scale)
