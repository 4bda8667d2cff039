"""What all CLIP-like models share, whichever library loads them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.models.device import fast_dtype
from retrieval.models.gpu import BatchRunner
from retrieval.models.protocol import sliding_heat

LARGEST_READ = 1024
TEXTS_AN_IMAGE = 4
"""A batch holds this many texts in the room of one image."""


class Towers(ABC):
    def __init__(self, network: nn.Module, device: str, mean: Sequence[float], spread: Sequence[float]) -> None:
        self.network: Any = network.to(device, fast_dtype(device)).eval()
        self._device, self._run = device, BatchRunner(device)
        self._mean, self._spread = (255 * torch.tensor(part, device=device) for part in (mean, spread))
        self.batch_size = 128 if device == "cuda" else 8
        self.dimension: int = self.embed_texts(["size"]).shape[1]
        self.side = len(self._sized(Image.new("RGB", (64, 64))))

    @abstractmethod
    def _sized(self, image: Image.Image) -> np.ndarray:
        """Resized and cropped in the model's own way: [H, W, 3] bytes."""

    @abstractmethod
    def _image_tower(self, standardised: Tensor) -> Tensor: ...

    @abstractmethod
    def _text_tower(self, texts: list[str]) -> Tensor: ...

    def view(self, picture: ImageReader, box: PixelBox | None) -> np.ndarray:
        image = picture.preview(box, LARGEST_READ)
        pixels = self._sized(image.convert("RGB"))
        if image.mode != "RGBA":
            return pixels
        return np.dstack([pixels, self._sized(image.getchannel("A").convert("RGB"))[..., 0]])

    def encode_images(self, pixels: Tensor) -> Tensor:
        """[N, H, W, 3] in 0..255, on the towers' device."""
        standardised = ((pixels - self._mean) / self._spread).to(next(self.network.parameters()).dtype)
        return functional.normalize(self._image_tower(standardised.permute(0, 3, 1, 2)).float())

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        return functional.normalize(self._text_tower(list(texts)).float())

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        batches = (pixels[start : start + self.batch_size] for start in range(0, len(pixels), self.batch_size))
        return np.concatenate([self._run(self.encode_images, batch) for batch in batches])

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        size = TEXTS_AN_IMAGE * self.batch_size
        return torch.cat([self.encode_texts(texts[at : at + size]) for at in range(0, len(texts), size)]).cpu().numpy()

    def unknown_words(self, text: str) -> dict[str, list[str]]:
        return {}

    def heat(self, picture: ImageReader, box: PixelBox | None, query: np.ndarray) -> np.ndarray:
        return sliding_heat(self, picture, box, query)
