"""Running the region network in torch: on a GPU, during training, and for a model file that has no ONNX graphs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from retrieval.models.archive import Archive
from retrieval.models.device import fast_precision
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.network import RegionNetwork
from retrieval.models.region.text import TextBackbone
from retrieval.models.resnet import fold_batch_norms


class TorchRunner:
    def __init__(self, network: RegionNetwork, device: str) -> None:
        self.network, self._device = network.to(device), device

    @classmethod
    def open(cls, archive: Archive, device: str) -> "TorchRunner":
        archive.fill(network := RegionNetwork(RegionConfig(**archive.about["config"])))
        fold_batch_norms(network.eval())
        return cls(network, device)

    @cached_property
    def backbone(self) -> TextBackbone:
        return TextBackbone(self.network.config)

    @torch.no_grad()
    def detect(self, *inputs: np.ndarray) -> list[np.ndarray]:
        with fast_precision(self._device):
            outputs = self.network(*(torch.from_numpy(values).to(self._device) for values in inputs))
        return [values.cpu().numpy() for values in outputs]

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return np.asarray(self.network.text(*(part.to(self._device) for part in self.backbone(texts))).cpu().numpy())
