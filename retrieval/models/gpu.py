"""Sharing a GPU among the threads that feed it."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

Output = TypeVar("Output")

_capturing = threading.Lock()  # A capture starts by waiting for the whole GPU, which would break another.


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


class CapturedGraph(Generic[Output]):
    """A function's kernels as a CUDA graph. Launching them one by one would keep the GIL for longer than they run."""

    def __init__(self, function: Callable[[Tensor], Output], blank: Tensor, pool: Any = None) -> None:
        """Graphs that never run at once may share a `pool` of memory."""
        self.size, self._input, self._graph = len(blank), blank, torch.cuda.CUDAGraph()
        with _capturing, torch.cuda.graph(self._graph, pool, capture_error_mode="thread_local"):
            self._output = function(blank)

    def __call__(self, batch: Tensor) -> Output:
        """The result has the rows of a full batch, and the next call overwrites it."""
        self._input[: len(batch)] = batch
        self._graph.replay()
        return self._output
