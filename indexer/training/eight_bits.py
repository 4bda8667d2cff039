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
        graph = onnx.load(Path(folder, "graph.onnx"))
    if calls[0][0].shape[2] % 8 == 0:
        _widen_the_stem(graph.graph)
    return graph


def _widen_the_stem(graph: onnx.GraphProto) -> None:
    """ResNet's first convolution, 7 × 7 on 3 channels, as a 7 × 1 one on runs of 8 pixels.

    The result is the same and comes sooner, since the fast integer kernels need many channels for each tap. Runs start
    2 pixels apart, so every fourth follows on from another, and four shifted copies of a row hold them all.
    """
    makers = {name: node for node in graph.node for name in node.output}
    stem = next(node for node in graph.node if node.op_type == "Conv")
    pixels, kernels = (makers[name] for name in stem.input[:2])  # Each turns integers back into floats.
    slot = next(slot for slot in graph.initializer if slot.name == kernels.input[0])
    if slot.dims[1:] != [3, 7, 7]:
        return
    padded = np.pad(numpy_helper.to_array(slot), ((0, 0), (0, 0), (0, 0), (1, 0)))
    slot.CopyFrom(numpy_helper.from_array(padded.transpose(0, 3, 1, 2).reshape(-1, 24, 7, 1), slot.name))
    shifted_copies = "".join(
        f"""start{n} = Constant <value_ints = [{6 * n}]> ()
            end{n} = Constant <value_ints = [{6 * n - 24}]> ()
            shifted{n} = Slice (padded_rows, start{n}, end{n}, along_rows)
            runs{n} = Reshape (shifted{n}, run_shape)
        """
        for n in range(4)
    )
    rearranging = parser.parse_graph(f"""
        runs () => () {{
            by_pixel = Transpose <perm = [0, 2, 3, 1]> ("{pixels.input[0]}")
            row_shape = Constant <value_ints = [0, 0, -1]> ()
            rows = Reshape (by_pixel, row_shape)
            margins = Constant <value_ints = [0, 0, 12, 0, 0, 12]> ()
            padded_rows = Pad (rows, margins, "{pixels.input[2]}")
            along_rows = Constant <value_ints = [2]> ()
            run_shape = Constant <value_ints = [0, 0, -1, 24]> ()
            {shifted_copies}
            in_fours = Concat <axis = 3> (runs0, runs1, runs2, runs3)
            channels_last = Reshape (in_fours, run_shape)
            runs = Transpose <perm = [0, 3, 1, 2]> (channels_last)
        }}""")
    pixels.input[0] = "runs"
    stem.CopyFrom(helper.make_node("Conv", stem.input, stem.output, stem.name, pads=[3, 0, 3, 0], strides=[2, 1]))
    place = list(graph.node).index(pixels)
    for node in reversed(rearranging.node):
        graph.node.insert(place, node)
    graph.ClearField("value_info")  # Its shapes no longer hold.


class _Calls(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, calls: Iterator[dict[str, np.ndarray]]) -> None:
        self._calls = calls

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._calls, None)
