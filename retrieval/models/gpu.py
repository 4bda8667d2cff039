"""Sharing a GPU's memory among the threads that feed it."""

import threading
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor


class BatchRunner:
    """Runs an encoder for one batch at a time on a GPU, and splits a batch that does not fit in its memory."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._lock = threading.Lock() if device == "cuda" else nullcontext()

    def __call__(self, encode: Callable[[Tensor], Tensor], pixels: np.ndarray) -> np.ndarray:
        try:
            with self._lock, torch.no_grad():
                vectors = encode(torch.from_numpy(np.require(pixels, requirements="W")).to(self._device))
            return np.asarray(vectors.cpu().numpy())
        except torch.OutOfMemoryError:
            if len(pixels) == 1:
                raise
        return np.concatenate([self(encode, half) for half in np.array_split(pixels, 2)])
