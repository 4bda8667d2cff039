"""A CLIP-like model from transformers, with its own preprocessing and token padding."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from retrieval.errors import ModelError
from retrieval.imagery.picture import Box, Picture
from retrieval.models.device import fast_dtype
from retrieval.models.hub import download_transformer
from retrieval.models.protocol import sliding_heat, unit

LARGEST_READ = 1024
TEXT_BATCH = 32


class TransformerModel:
    def __init__(self, name: str, revision: str | None, device: str) -> None:
        folder = download_transformer(name, revision)
        try:
            self._network = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
            self._network.to(device, fast_dtype(device)).eval()
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
            self._length = self._network.config.text_config.max_position_embeddings
        except (OSError, ValueError, AttributeError, ImportError) as error:
            raise ModelError(
                f"{name} is not a CLIP-like model that transformers can load: {str(error).splitlines()[0]}"
            ) from error
        # SigLIP reads its last token, so it must be padded as it was in training.
        self._padding = "max_length" if "siglip" in self._network.config.model_type else "longest"
        self._device, self._lock = device, threading.Lock()
        self.batch_size = 128 if device == "cuda" else 8
        self.dimension: int = self._embed_text_batch(["size"]).shape[1]

    def view(self, picture: Picture, box: Box | None) -> np.ndarray:
        image = picture.preview(box, LARGEST_READ)
        sized = self._processor(image.convert("RGB"), do_rescale=False, do_normalize=False, return_tensors="pt")
        pixels = sized["pixel_values"][0].permute(1, 2, 0).to(torch.uint8).numpy()
        if image.mode == "RGBA":
            alpha = image.getchannel("A").resize(pixels.shape[1::-1], Image.Resampling.BILINEAR)
            return np.dstack([pixels, np.asarray(alpha)])
        return np.asarray(pixels)

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        mean, spread = (
            torch.tensor(part, device=self._device) for part in (self._processor.image_mean, self._processor.image_std)
        )
        values = (torch.tensor(pixels, device=self._device) * self._processor.rescale_factor - mean) / spread
        return self._run(
            self._network.get_image_features, pixel_values=values.permute(0, 3, 1, 2).to(self._network.dtype)
        )

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        batches = [
            self._embed_text_batch(texts[start : start + TEXT_BATCH]) for start in range(0, len(texts), TEXT_BATCH)
        ]
        return np.concatenate([np.empty((0, self.dimension), np.float32), *batches])

    def unknown_words(self, text: str) -> dict[str, list[str]]:
        return {}

    def heat(self, picture: Picture, box: Box | None, query: np.ndarray) -> np.ndarray:
        return sliding_heat(self, picture, box, query)

    def _embed_text_batch(self, texts: Sequence[str]) -> np.ndarray:
        with self._lock:  # A fast tokenizer cannot be shared by threads.
            tokens = self._tokenizer(
                list(texts), padding=self._padding, truncation=True, max_length=self._length, return_tensors="pt"
            )
        return self._run(self._network.get_text_features, **tokens.to(self._device))

    def _run(self, tower: Any, **inputs: Any) -> np.ndarray:
        with torch.no_grad():
            output = tower(**inputs)
        return unit(getattr(output, "pooler_output", output).float().cpu().numpy())
