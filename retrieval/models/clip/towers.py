"""What all CLIP-like models share, whichever library loads them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from retrieval.imagery.picture import Box, Picture
from retrieval.models.protocol import sliding_heat, unit

LARGEST_READ = 1024
TEXT_BATCH = 32


class Towers(ABC):
    def __init__(self, device: str, mean: Sequence[float], spread: Sequence[float]) -> None:
        self._device = device
        self._mean, self._spread = (255 * torch.tensor(part, device=device) for part in (mean, spread))
        self.batch_size = 128 if device == "cuda" else 8
        with torch.no_grad():
            self.dimension: int = self._text_tower(["size"]).shape[1]

    @abstractmethod
    def _sized(self, image: Image.Image) -> np.ndarray:
        """Resized and cropped in the model's own way: [H, W, 3] bytes."""

    @abstractmethod
    def _image_tower(self, standardised: Tensor) -> Tensor: ...

    @abstractmethod
    def _text_tower(self, texts: list[str]) -> Tensor: ...

    def view(self, picture: Picture, box: Box | None) -> np.ndarray:
        image = picture.preview(box, LARGEST_READ)
        pixels = self._sized(image.convert("RGB"))
        if image.mode != "RGBA":
            return pixels
        return np.dstack([pixels, self._sized(image.getchannel("A").convert("RGB"))[..., 0]])

    @torch.no_grad()
    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        standardised = (torch.tensor(pixels, device=self._device) - self._mean) / self._spread
        return unit(self._image_tower(standardised.permute(0, 3, 1, 2)).float().cpu().numpy())

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        batches = [self._text_tower(list(texts[at : at + TEXT_BATCH])) for at in range(0, len(texts), TEXT_BATCH)]
        return unit(torch.cat(batches).float().cpu().numpy())

    def unknown_words(self, text: str) -> dict[str, list[str]]:
        return {}

    def heat(self, picture: Picture, box: Box | None, query: np.ndarray) -> np.ndarray:
        return sliding_heat(self, picture, box, query)
