"""The image encoder run by torch: the path for a GPU."""

import numpy as np
from torch import Tensor

from retrieval.models.archive import Archive
from retrieval.models.device import fast_precision
from retrieval.models.gpu import BatchRunner
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.network import SceneNetwork


def load_network(archive: Archive) -> SceneNetwork:
    network = SceneNetwork(SceneConfig(**archive.about["config"]), len(archive.about["words"]))
    archive.fill(network)
    return network.eval()


class ImageRunner:
    """Pixels [N, H, W, 3] to the mean of their cells, [N, D]."""

    def __init__(self, archive: Archive, device: str) -> None:
        self._device, self._run = device, BatchRunner(device)
        self._encoder = load_network(archive).image.requires_grad_(False).to(device)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self._run(self.encode, pixels)

    def encode(self, pixels: Tensor) -> Tensor:
        with fast_precision(self._device):
            cells: Tensor = self._encoder(pixels)
        return cells.float().mean((2, 3))
