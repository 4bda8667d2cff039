"""The image encoder run by torch: the path for a CUDA card."""

import threading

import numpy as np
import torch
from torch import Tensor

from retrieval.models.archive import Archive
from retrieval.models.device import fast_precision
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.network import SceneNetwork


def load_network(archive: Archive) -> SceneNetwork:
    network = SceneNetwork(SceneConfig(**archive.about["config"]), len(archive.about["words"]))
    archive.fill(network)
    return network.eval()


class ImageRunner:
    """Pixels [N, H, W, 3] to the mean of their cells, [N, D]."""

    def __init__(self, archive: Archive, device: str) -> None:
        self.device, self._lock = device, threading.Lock()
        self.encoder = load_network(archive).image.requires_grad_(False).to(device)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        try:
            with self._lock:
                vectors = self.encode(torch.from_numpy(np.require(pixels, requirements="W")).to(self.device))
            return np.asarray(vectors.cpu().numpy())
        except torch.OutOfMemoryError:
            if len(pixels) == 1:
                raise
        return np.concatenate([self(half) for half in np.array_split(pixels, 2)])

    def encode(self, pixels: Tensor) -> Tensor:
        with fast_precision(self.device):
            cells: Tensor = self.encoder(pixels)
        return cells.float().mean((2, 3))
