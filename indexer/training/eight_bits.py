"""Exporting an image network as a graph with 8-bit convolutions."""

import logging
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from indexer.training.graphs import exported


@torch.no_grad()
def make_gains_positive(network: nn.Module) -> None:
    """Flip each filter whose batch norm has a negative gain. No result changes, but folding the norm into the
    filter then leaves its 8-bit integers as they are, so the graph can share them."""
    for convolution, norm in pairwise(network.modules()):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and convolution.bias is None:
            signs = torch.where(norm.weight < 0, -1, 1)
            convolution.weight.mul_(signs[:, None, None, None])
            norm.weight.mul_(signs)
            norm.get_buffer("running_mean").mul_(signs)


def eight_bit_graph(network: nn.Module, samples: np.ndarray, parts: tuple[str, ...]) -> onnx.ModelProto:
    """`samples` are training pictures [N, H, W, 3], which show the range of each activation in `parts`."""
    graph = exported(network, torch.from_numpy(samples[:1].copy()), ("batch", "height", "width"), fold=True)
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
                nodes_to_quantize=[node.name for node in graph.graph.node if node.name.startswith(parts)],
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(Path(folder, "graph.onnx"))


class _Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: np.ndarray) -> None:
        self._batches = ({"input": sample[None].copy()} for sample in samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)
