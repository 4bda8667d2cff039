"""Teaching a detector's trunk the features of a general vision transformer, such as DINOv2."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from retrieval.errors import ModelError
from retrieval.models.device import fast_dtype
from retrieval.models.hub import TRANSFORMER_FILES, download, quieten_transformers
from retrieval.models.resnet import Standardise

STAGES = ("layer3", "layer4")
HIDDEN_WIDTH = 768


class FeatureImitation(nn.Module):
    """A loss on the trunk's latest maps. Its own layers are used in training only."""

    def __init__(self, trunk: nn.Module, teacher: str, weight: float, device: str) -> None:
        super().__init__()
        self._teacher, self._weight, self._maps = _Teacher(teacher, device), weight, dict[nn.Module, Tensor]()
        stages = [getattr(trunk, name) for name in STAGES]
        for stage in stages:
            stage.register_forward_hook(lambda stage, _, output: self._maps.update({stage: output}))
        channels = sum(stage[0].downsample[0].out_channels for stage in stages)
        self.predict = nn.Sequential(
            nn.Linear(channels, HIDDEN_WIDTH), nn.GELU(), nn.Linear(HIDDEN_WIDTH, self._teacher.width)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        fine, coarse = self._maps.values()
        cells = torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)
        predicted = self.predict(cells.flatten(2).mT).float()
        return self._weight * (
            1 - functional.cosine_similarity(predicted, self._teacher(pixels, len(fine[0, 0])), 2).mean()
        )


class _Teacher:
    """Not a module, so that checkpoints leave it out."""

    def __init__(self, name: str, device: str) -> None:
        from pathlib import Path

        from transformers import AutoModel

        quieten_transformers()
        folder = Path(name) if Path(name).is_dir() else download(name, TRANSFORMER_FILES)
        try:
            network: Any = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
            self.width, self._patch = network.config.hidden_size, network.config.patch_size
        except (OSError, ValueError, AttributeError) as error:
            raise ModelError(f"{name} is not a vision transformer with safetensors weights.") from error
        self._network = network.eval().to(device, fast_dtype(device, training=True))
        self._standardise = Standardise().to(device)

    @torch.no_grad()
    def __call__(self, pixels: Tensor, cells: int) -> Tensor:
        """[N, cells², width]. They are centred, since a cosine would mostly measure what all cells share."""
        resized = functional.interpolate(self._standardise(pixels), cells * self._patch, mode="bilinear")
        tokens: Tensor = self._network(resized.to(self._network.dtype)).last_hidden_state[:, -(cells**2) :].float()
        return (tokens - tokens.mean((0, 1))) / tokens.std((0, 1))
