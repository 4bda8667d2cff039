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
from retrieval.models.protocol import Reading, sliding_heat

LARGEST_READ = 1024
TEXTS_PER_IMAGE = 4
"""A batch holds this many texts in the room of one image."""


class Towers(ABC):
    weak_score: float | None = None

    def __init__(self, network: nn.Module, device: str, mean: Sequence[float], std: Sequence[float]) -> None:
        self.network: Any = network.to(device, fast_dtype(device)).eval()
        self._device, self._run = device, BatchRunner(device)
        self._mean, self._std = (255 * torch.tensor(part, device=device) for part in (mean, std))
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

    def view(self, image: ImageReader, box: PixelBox | None) -> np.ndarray:
        preview = image.preview(box, LARGEST_READ)
        pixels = self._sized(preview.convert("RGB"))
        if preview.mode != "RGBA":
            return pixels
        return np.dstack([pixels, self._sized(preview.getchannel("A").convert("RGB"))[..., 0]])

    def encode_images(self, pixels: Tensor) -> Tensor:
        """[N, H, W, 3] in 0..255, on the towers' device."""
        standardised = ((pixels - self._mean) / self._std).to(next(self.network.parameters()).dtype)
        return functional.normalize(self._image_tower(standardised.permute(0, 3, 1, 2)).float())

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        return functional.normalize(self._text_tower(list(texts)).float())

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        batches = (pixels[start : start + self.batch_size] for start in range(0, len(pixels), self.batch_size))
        return np.concatenate([self._run(self.encode_images, batch) for batch in batches])

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        size = TEXTS_PER_IMAGE * self.batch_size
        return torch.cat([self.encode_texts(texts[at : at + size]) for at in range(0, len(texts), size)]).cpu().numpy()

    def read(self, text: str) -> Reading:
        """As typed: the model has its own sub-word pieces, and may know other languages."""
        return Reading(text)

    def heat(self, image: ImageReader, box: PixelBox | None, query: np.ndarray) -> np.ndarray:
        return sliding_heat(self, image, box, query)
