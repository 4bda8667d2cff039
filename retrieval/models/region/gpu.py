"""The detector on a GPU. One window is so little work for it that launching the kernels is most of the time."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from retrieval.models.device import fast_precision
from retrieval.models.gpu import CapturedGraph
from retrieval.models.region.network import Proposals, RegionNetwork

WINDOWS_BEFORE_CAPTURE = 4
MAX_GRAPHS = 16


class GpuDetector:
    """`RegionNetwork.forward` on arrays. Its first stage is replayed as a CUDA graph, for the common window sizes."""

    def __init__(self, network: RegionNetwork) -> None:
        self._network, self._pool = network, torch.cuda.graph_pool_handle()
        self._seen, self._graphs = (
            Counter[torch.Size](),
            dict[torch.Size, CapturedGraph[tuple[list[Tensor], Proposals]]](),
        )
        self._thread = ThreadPoolExecutor(1)  # cuDNN plans each convolution anew on every thread.

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._thread.submit(self._detect, *inputs).result()

    @torch.no_grad()
    def _detect(self, window: np.ndarray, min_confidence: np.ndarray, given: np.ndarray) -> list[np.ndarray]:
        pixels = torch.from_numpy(window).cuda()
        self._seen[shape := pixels.shape] += 1
        if self._seen[shape] == WINDOWS_BEFORE_CAPTURE and len(self._graphs) < MAX_GRAPHS:
            self._graphs[shape] = CapturedGraph(self._propose, pixels.clone(), self._pool)
        maps, proposals = self._graphs.get(shape, self._propose)(pixels)
        with fast_precision("cuda"):
            found = self._network.detect(pixels, maps, proposals, torch.from_numpy(min_confidence))
            vectors = (
                self._network.read_one(maps, torch.from_numpy(given).cuda()).vectors if len(given) else found[2][:0]
            )
        return [values.cpu().numpy() for values in (*found, vectors)]

    def _propose(self, pixels: Tensor) -> tuple[list[Tensor], Proposals]:
        with fast_precision("cuda"):
            return self._network.propose(pixels)
