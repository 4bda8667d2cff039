"""Exporting an image network as a graph with integer convolutions."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper, parser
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
    if all(length % 2 == 0 for length in calls[0][0].shape[1:3]):
        _block_the_stem(graph.graph)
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
                op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Gemm"],
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
                nodes_to_quantize=[node.name for node in graph.graph.node if node.name.startswith(parts)],
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(Path(folder, "graph.onnx"))


def _block_the_stem(graph: onnx.GraphProto) -> None:
    """ResNet's first convolution, 7 × 7 with stride 2, as a 4 × 4 one on blocks of 2 × 2 pixels.

    The result is the same in half the time, since the fast integer kernels take channels four at a time.
    """
    place, stem = next((place, node) for place, node in enumerate(graph.node) if node.op_type == "Conv")
    slot = next(slot for slot in graph.initializer if slot.name == stem.input[1])
    if slot.dims[1:] != [3, 7, 7]:
        return
    kernels = np.pad(numpy_helper.to_array(slot), ((0, 0), (0, 0), (1, 0), (1, 0)))
    blocks = kernels.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
    slot.CopyFrom(numpy_helper.from_array(blocks, slot.name))
    rearranging = parser.parse_graph(f"""
        blocks (float[N, 3, H, W] "{stem.input[0]}") => (float[N, 12, h, w] blocked) {{
            by_pixel = Transpose <perm = [0, 2, 3, 1]> ("{stem.input[0]}")
            sides = Shape <start = 0, end = 3> (by_pixel)
            halving = Constant <value_ints = [1, 2, 2]> ()
            halves = Div (sides, halving)
            others = Constant <value_ints = [2, 6]> ()
            lengths = Concat <axis = 0> (halves, others)
            order = Constant <value_ints = [0, 1, 3, 2, 4]> ()
            row_shape = Gather (lengths, order)
            by_row = Reshape (by_pixel, row_shape)
            by_block = Transpose <perm = [0, 1, 3, 2, 4]> (by_row)
            block_shape = Constant <value_ints = [0, 0, 0, 12]> ()
            channels_last = Reshape (by_block, block_shape)
            blocked = Transpose <perm = [0, 3, 1, 2]> (channels_last)
        }}""")
    blocked = helper.make_node("Conv", ["blocked", *stem.input[1:]], stem.output, stem.name, pads=[2, 2, 1, 1])
    nodes = [*graph.node[:place], *rearranging.node, blocked, *graph.node[place + 1 :]]
    graph.ClearField("node")
    graph.node.extend(nodes)


class _Calls(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, calls: Iterator[dict[str, np.ndarray]]) -> None:
        self._calls = calls

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._calls, None)
