"""The image encoder run by torch: the path for a CUDA card."""

import threading
from collections.abc import Callable

import numpy as np
import torch

from retrieval.models.archive import Archive
from retrieval.models.device import fast_precision
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.network import SceneNetwork


def load_network(archive: Archive) -> SceneNetwork:
    network = SceneNetwork(SceneConfig(**archive.about["config"]), len(archive.about["words"]))
    archive.fill(network)
    return network.eval()


def image_runner(archive: Archive, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """Pixels [N, H, W, 3] to the mean of their cells, [N, D]."""
    encoder, lock = load_network(archive).image.to(device), threading.Lock()

    def encode(pixels: np.ndarray) -> np.ndarray:
        try:
            batch = torch.from_numpy(np.require(pixels, requirements="W")).to(device)
            with lock, torch.inference_mode(), fast_precision(device):
                vectors = encoder(batch).float().mean((2, 3))
            return np.asarray(vectors.cpu().numpy())
        except torch.OutOfMemoryError:
            if len(pixels) == 1:
                raise
        return np.concatenate([encode(half) for half in np.array_split(pixels, 2)])

    return encode
