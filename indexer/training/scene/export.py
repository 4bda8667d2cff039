"""Saving a scene network with the ONNX graphs that run it on the CPU; see retrieval/models/graphs.py."""

import logging
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from indexer.training.graphs import as_tensor, borrow_weights, exported, pack_in_place
from retrieval.models.archive import write_archive
from retrieval.models.graphs import graph_key
from retrieval.models.scene.network import SceneNetwork

EIGHT_BIT_PARTS = ("/trunk/", "/weights/units.")
"""Nearly all the arithmetic is here. The attention maps and the last layers stay in float32."""


def save_scene_model(
    path: Path, network: SceneNetwork, about: dict[str, Any], samples: np.ndarray, more: dict[str, np.ndarray]
) -> None:
    """`samples` are training pictures [N, side, side, 3], which show the range of each 8-bit activation."""
    network = network.cpu().eval()
    _make_gains_positive(network.image)
    tensors, owners = pack_in_place(network)

    image = exported(network.image, torch.from_numpy(samples[:1].copy()), ("batch", "height", "width"), fold=True)
    text = exported(network.text, torch.zeros(1, 2, dtype=torch.long), ("batch", "words"), fold=False)
    graphs = {"image": _quantised(image, samples), "text": text}
    slots = {name: borrow_weights(graph, owners) for name, graph in graphs.items()}
    tensors |= {graph_key(name): as_tensor(graph) for name, graph in graphs.items()}
    write_archive(path, about | {"graphs": slots}, tensors | more)


@torch.no_grad()
def _make_gains_positive(encoder: nn.Module) -> None:
    """Flip each filter whose batch norm has a negative gain. No result changes, but folding the norm into the
    filter then leaves its 8-bit integers as they are, so the graph can share them."""
    modules = list(encoder.modules())
    for convolution, norm in pairwise(modules):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and convolution.bias is None:
            signs = torch.where(norm.weight < 0, -1, 1)
            convolution.weight.mul_(signs[:, None, None, None])
            norm.weight.mul_(signs)
            norm.get_buffer("running_mean").mul_(signs)


class _Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: np.ndarray) -> None:
        self._batches = ({"input": sample[None].copy()} for sample in samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def _quantised(graph: onnx.ModelProto, samples: np.ndarray) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # onnxruntime gives advice through the root logger.
        try:
            quantization.quantize_static(
                graph,
                Path(folder, "graph.onnx"),
                _Batches(samples),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
                nodes_to_quantize=[node.name for node in graph.graph.node if node.name.startswith(EIGHT_BIT_PARTS)],
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(Path(folder, "graph.onnx"))
