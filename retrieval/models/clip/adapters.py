"""What training adds to a CLIP-like model: an MLP on each tower's vectors, and low-rank updates inside the towers."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.models.archive import Archive
from retrieval.models.protocol import Reading, SceneEncoder, sliding_heat

WIDTH = 1024


class Adapter(nn.Module):
    """A residual MLP on one tower's centred vectors. Untrained, it only centres them."""

    centre: Tensor

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(dimension))
        self.mlp = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(dimension, WIDTH), nn.GELU(), nn.Dropout(0.3), nn.Linear(WIDTH, dimension)
        )
        for parameter in self.mlp[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, vectors: Tensor) -> Tensor:
        centred = functional.normalize(vectors - self.centre) * vectors.shape[1] ** 0.5
        return functional.normalize(centred + self.mlp(centred))

    @torch.no_grad()
    def adapt(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(self(torch.from_numpy(vectors).to(self.centre.device)).cpu().numpy())


class LowRankUpdate(nn.Module):
    """LoRA: a weight matrix, plus the product of two thin ones."""

    def __init__(self, rows: int, columns: int, rank: int) -> None:
        super().__init__()
        self.up = nn.Parameter(torch.zeros(rank, rows))
        self.down = nn.Parameter(torch.randn(rank, columns) / columns**0.5)

    def forward(self, weight: Tensor) -> Tensor:
        return torch.addmm(weight, self.up.T.to(weight), self.down.to(weight))


class Adapters(nn.Module):
    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.image, self.text = Adapter(dimension), Adapter(dimension)
        self.updates = nn.ModuleList()
        self.updated: dict[str, Sequence[int]] = {}
        """The name of each updated weight of the towers, with its rows, columns and rank."""

    @classmethod
    def open(cls, archive: Archive) -> "Adapters":
        adapters = cls(archive.about["dimension"])
        adapters.add_updates(archive.about.get("updated", {}))
        archive.fill(adapters)
        return adapters.eval()

    @classmethod
    def centring(cls, images: np.ndarray, texts: np.ndarray) -> "Adapters":
        adapters = cls(images.shape[1])
        adapters.image.centre[:], adapters.text.centre[:] = (torch.from_numpy(side.mean(0)) for side in (images, texts))
        return adapters.eval()

    def add_updates(self, shapes: Mapping[str, Sequence[int]]) -> None:
        self.updated |= shapes
        self.updates.extend(LowRankUpdate(*shape) for shape in shapes.values())

    def attach_updates(self, towers: nn.Module) -> None:
        """For training: the towers compute each updated weight as they run."""
        for name, update in zip(self.updated, self.updates, strict=True):
            owner, _, weight = name.rpartition(".")
            parametrize.register_parametrization(towers.get_submodule(owner), weight, update)

    @torch.no_grad()
    def merge_updates(self, towers: nn.Module) -> None:
        for name, update in zip(self.updated, self.updates, strict=True):
            weight = towers.get_parameter(name)
            weight.copy_(update(weight.float()))


class AdaptedModel:
    weak_score: float | None = None

    def __init__(self, base: SceneEncoder, adapters: Adapters) -> None:
        self._base, self._adapters = base, adapters
        self.dimension, self.batch_size = base.dimension, base.batch_size

    def view(self, image: ImageReader, box: PixelBox | None) -> np.ndarray:
        return self._base.view(image, box)

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        return self._adapters.image.adapt(self._base.embed_images(pixels))

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._adapters.text.adapt(self._base.embed_texts(texts))

    def read(self, text: str) -> Reading:
        return self._base.read(text)

    def heat(self, image: ImageReader, box: PixelBox | None, query: np.ndarray) -> np.ndarray:
        return sliding_heat(self, image, box, query)
