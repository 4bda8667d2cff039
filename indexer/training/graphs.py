"""Exporting ONNX graphs that share the model file's weights; retrieval/models/graphs.py runs them."""

import io
import warnings
from collections.abc import Collection, Sequence
from typing import cast

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from retrieval.models.archive import SCALE, SMALLEST_PACKED, ZERO_POINTS, pack

Axes = tuple[str | None, ...]
"""Names for an input's leading axes whose sizes vary, with None for a fixed one."""
Owners = dict[bytes, tuple[str, bool]]
"""For some values, the stored tensor that holds them, and whether they are taken as stored."""


def pack_in_place(network: nn.Module, seven_bits: Collection[str] = ()) -> tuple[dict[str, np.ndarray], Owners]:
    """The tensors to store. The network is left with the weights that they restore, so that its graph has them."""
    tensors = pack(network, seven_bits)
    restored = {name: tensors[name] * tensors[name + SCALE] for name in tensors if name + SCALE in tensors}
    network.load_state_dict({name: torch.from_numpy(weight) for name, weight in restored.items()}, strict=False)
    owners = {tensors[name].tobytes(): (name, True) for name in restored}
    tensors |= {name + ZERO_POINTS: np.zeros(len(one), np.int8) for name, one in restored.items() if one.ndim == 4}
    return tensors, owners | {weight.tobytes(): (name, False) for name, weight in restored.items()}


def exported(
    module: nn.Module, example: Tensor | Sequence[Tensor], axes: Axes | Sequence[Axes], fold: bool
) -> onnx.ModelProto:
    """For several inputs, give a tuple of examples and the `axes` of each."""
    examples = (example,) if isinstance(example, Tensor) else tuple(example)
    all_axes = cast(Sequence[Axes], [axes] if isinstance(example, Tensor) else axes)
    names = [f"input{index or ''}" for index in range(len(examples))]
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is the one that makes a GRU a single operator of any length.
        torch.onnx.export(
            module,
            examples,
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=18,
            do_constant_folding=fold,
            input_names=names,
            dynamic_axes={
                name: {axis: size for axis, size in enumerate(sizes) if size}
                for name, sizes in zip(names, all_axes, strict=True)
            },
        )
    return onnx.load_from_string(file.getvalue())


def borrow_weights(graph: onnx.ModelProto, owners: Owners) -> dict[str, tuple[str, bool]]:
    """Empty each slot whose values the file already holds, and return the owner of each.

    The zero points of a borrowed integer convolution are borrowed too, so that a runner can shift both.
    """
    slots, initializers = {}, {slot.name: slot for slot in graph.graph.initializer}
    for slot in initializers.values():
        if np.prod(slot.dims) >= SMALLEST_PACKED and (owner := owners.get(numpy_helper.to_array(slot).tobytes())):
            slots[slot.name] = owner
    for node in graph.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in slots and len(initializers[node.input[0]].dims) == 4:
            slots[node.input[2]] = slots[node.input[0]][0] + ZERO_POINTS, True
    for slot in map(initializers.__getitem__, slots):
        slot.CopyFrom(onnx.TensorProto(name=slot.name, dims=slot.dims, data_type=slot.data_type))
        slot.data_location = onnx.TensorProto.EXTERNAL
        slot.external_data.add(key="location", value="borrowed")
    return slots


def as_tensor(graph: onnx.ModelProto) -> np.ndarray:
    return np.frombuffer(graph.SerializeToString(), np.uint8)
