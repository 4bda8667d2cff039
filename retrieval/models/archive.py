"""A model as one safetensors file: 8-bit weights, and a description in its header."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from retrieval.errors import ModelError
from retrieval.files import replacing

if TYPE_CHECKING:
    from torch import nn

FORMAT = 2
"""2 adds sub-word pieces and whole-detector graphs. Files of format 1 open unchanged."""
SMALLEST_PACKED = 4096
SCALE, ZERO_POINTS = ".scale8", ".zero"
CONVOLUTION_LIMIT = 64
"""Convolutions have 7-bit weights. A CPU without VNNI adds two products with 8-bit activations in 16 bits, which then
cannot overflow: 2 × 255 × 64 < 2^15."""


def pack(network: "nn.Module", seven_bits: Collection[str] = ()) -> dict[str, np.ndarray]:
    """A network's tensors, with each large matrix as one byte for each weight and a scale for each row.

    Convolutions have 7 bits, as do the matrices named in `seven_bits`, so that a graph can multiply them as integers.
    """
    tensors = {}
    for name, tensor in network.state_dict().items():
        values = tensor.cpu().numpy().copy(order="C")
        if values.ndim >= 2 and values.size >= SMALLEST_PACKED:
            limit = CONVOLUTION_LIMIT if values.ndim == 4 or name in seven_bits else 127
            scale = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True).clip(1e-20) / limit
            values, tensors[name + SCALE] = np.round(values / scale).astype(np.int8), scale
        tensors[name] = values
    return tensors


def write_archive(path: Path, about: Mapping[str, Any], tensors: dict[str, np.ndarray]) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {"skyseek": json.dumps({"format": FORMAT, **about}, separators=(",", ":"))}))


@dataclass(frozen=True)
class Archive:
    """An open model file. Tensors are read when asked for."""

    path: Path
    about: dict[str, Any]
    _file: Any

    @classmethod
    def open(cls, path: Path) -> "Archive":
        try:
            file = safe_open(path, "numpy")
            about = json.loads((file.metadata() or {})["skyseek"])
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise ModelError(f"{path} is not a skyseek model. `skyseek train` makes one.") from error
        if about["format"] > FORMAT:
            raise ModelError(f"{path} is a format {about['format']} model. Upgrade skyseek to open it.")
        return cls(path, about, file)

    def __contains__(self, name: str) -> bool:
        return name in self._file.keys()  # noqa: SIM118

    def stored(self, name: str) -> np.ndarray:
        values: np.ndarray = self._file.get_tensor(name)
        return values

    def weight(self, name: str) -> np.ndarray:
        values = self.stored(name)
        return values * self.stored(name + SCALE) if values.dtype == np.int8 else values

    def fill(self, network: "nn.Module") -> None:
        import torch

        network.load_state_dict({name: torch.from_numpy(self.weight(name)) for name in network.state_dict()})
