"""A CLIP-like model from transformers, with its own preprocessing and token padding."""

import threading
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from retrieval.errors import ModelError
from retrieval.models.clip.towers import Towers
from retrieval.models.hub import download_transformer, quieten_transformers


class TransformerModel(Towers):
    def __init__(self, name: str, revision: str | None, device: str) -> None:
        quieten_transformers()
        folder = download_transformer(name, revision)
        try:
            network = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
            self._length = network.config.text_config.max_position_embeddings
        except (OSError, ValueError, AttributeError, ImportError) as error:
            cause = str(error).strip().splitlines()[0]
            raise ModelError(f"{name} is not a CLIP-like model that transformers can load: {cause}") from error
        self._is_siglip = "siglip" in network.config.model_type
        self._lock = threading.Lock()
        super().__init__(network, device, self._processor.image_mean, self._processor.image_std)

    def _sized(self, image: Image.Image) -> np.ndarray:
        sized = self._processor(image, do_rescale=False, do_normalize=False, return_tensors="pt")["pixel_values"]
        return np.asarray(sized[0].permute(1, 2, 0).to(torch.uint8))

    def _image_tower(self, standardised: Tensor) -> Tensor:
        return _pooled(self.network.get_image_features(pixel_values=standardised))

    def _text_tower(self, texts: list[str]) -> Tensor:
        # SigLIP was trained on lower case, which SigLIP 2's tokenizer does not apply. And it reads its last token,
        # so it must be padded as it was in training.
        texts, padding = ([text.lower() for text in texts], "max_length") if self._is_siglip else (texts, "longest")
        with self._lock:  # A fast tokenizer cannot be shared by threads.
            tokens = self._tokenizer(
                texts, padding=padding, truncation=True, max_length=self._length, return_tensors="pt"
            )
        return _pooled(self.network.get_text_features(**tokens.to(self._device)))


def _pooled(output: Any) -> Tensor:
    vectors: Tensor = getattr(output, "pooler_output", output)
    return vectors
