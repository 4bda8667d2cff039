"""Small trained layers on top of a frozen CLIP-like model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from retrieval.imagery.picture import Box, Picture
from retrieval.models.archive import Archive
from retrieval.models.protocol import SceneEncoder, sliding_heat

WIDTH = 1024


class Adapter(nn.Module):
    """A residual MLP on one tower's centred vectors."""

    centre: Tensor

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(dimension))
        self.mlp = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(dimension, WIDTH), nn.GELU(), nn.Dropout(0.3), nn.Linear(WIDTH, dimension)
        )

    def forward(self, vectors: Tensor) -> Tensor:
        centred = functional.normalize(vectors - self.centre) * vectors.shape[1] ** 0.5
        return functional.normalize(centred + self.mlp(centred))

    @torch.no_grad()
    def adapt(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(self(torch.from_numpy(vectors)).numpy())


class Adapters(nn.Module):
    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.image, self.text = Adapter(dimension), Adapter(dimension)

    @classmethod
    def open(cls, archive: Archive) -> "Adapters":
        adapters = cls(archive.about["dimension"])
        archive.fill(adapters)
        return adapters.eval()


class AdaptedModel:
    def __init__(self, base: SceneEncoder, adapters: Adapters) -> None:
        self._base, self._adapters = base, adapters
        self.dimension, self.batch_size = base.dimension, base.batch_size

    def view(self, picture: Picture, box: Box | None) -> np.ndarray:
        return self._base.view(picture, box)

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        return self._adapters.image.adapt(self._base.embed_images(pixels))

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._adapters.text.adapt(self._base.embed_texts(texts))

    def unknown_words(self, text: str) -> dict[str, list[str]]:
        return self._base.unknown_words(text)

    def heat(self, picture: Picture, box: Box | None, query: np.ndarray) -> np.ndarray:
        return sliding_heat(self, picture, box, query)
