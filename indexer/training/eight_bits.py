"""Exporting an image network as a graph with integer convolutions."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from indexer.training.graphs import Axes, exported


@torch.no_grad()
def make_gains_positive(network: nn.Module) -> None:
    """Flip each filter whose batch norm has a negative gain. No result changes, but folding the norm into the
    filter then leaves its integers as they are, so the graph can share them."""
    for convolution, norm in pairwise(network.modules()):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and convolution.bias is None:
            signs = torch.where(norm.weight < 0, -1, 1)
            convolution.weight.mul_(signs[:, None, None, None])
            norm.weight.mul_(signs)
            norm.get_buffer("running_mean").mul_(signs)


def eight_bit_graph(
    network: nn.Module,
    samples: np.ndarray | Sequence[Sequence[np.ndarray]],
    parts: tuple[str, ...],
    axes: Sequence[Axes] = (("batch", "height", "width"),),
) -> onnx.ModelProto:
    """The nodes whose names start with one of `parts` get 8-bit activations and 7-bit weights.

    `samples` show the range of each activation. They are training images [N, H, W, 3], or a tuple of the network's
    inputs for each call. `axes` has an entry for each input.
    """
    calls = [(image[None],) for image in samples] if isinstance(samples, np.ndarray) else samples
    graph = exported(network, [torch.tensor(array) for array in calls[0]], axes, fold=True)
    names = [input.name for input in graph.graph.input]
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # onnxruntime gives advice through the root logger.
        try:
            quantization.quantize_static(
                graph,
                Path(folder, "graph.onnx"),
                _Calls(dict(zip(names, map(np.array, call), strict=True)) for call in calls),
                per_channel=True,
                reduce_range=True,  # Weights within CONVOLUTION_LIMIT, as they are stored.
                activation_type=quantization.QuantType.QUInt8,
                op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
                nodes_to_quantize=[node.name for node in graph.graph.node if node.name.startswith(parts)],
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(Path(folder, "graph.onnx"))


class _Calls(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, calls: Iterator[dict[str, np.ndarray]]) -> None:
        self._calls = calls

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._calls, None)
