"""An open_clip architecture with a checkpoint, which is how RemoteCLIP and GeoRSCLIP are shipped."""

import pickle
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from torchvision.transforms import Compose

from retrieval.errors import ModelError
from retrieval.models.clip.towers import Towers


class OpenClipModel(Towers):
    def __init__(self, architecture: str, checkpoint: Path, device: str) -> None:
        try:
            import open_clip
        except ImportError as error:
            raise ModelError("An ARCHITECTURE:CHECKPOINT model needs skyseek's `open-clip` extra.") from error
        if architecture not in open_clip.list_models():
            raise ModelError(f"open_clip has no architecture {architecture!r}. Try one such as ViT-B-32.")
        try:
            # `weights_only` reads tensors, and refuses whatever else a pickle asks for.
            network, _, steps = open_clip.create_model_and_transforms(
                architecture, pretrained=str(checkpoint), device=device, weights_only=True
            )
        except (RuntimeError, AssertionError, pickle.UnpicklingError, SafetensorError, EOFError) as error:
            raise ModelError(f"{checkpoint} does not hold plain weights for {architecture}.") from error
        *sizing, _, standardise = steps.transforms
        self._sizing, self._tokenizer = Compose(sizing), open_clip.get_tokenizer(architecture)
        super().__init__(network, device, standardise.mean, standardise.std)

    def _sized(self, image: Image.Image) -> np.ndarray:
        return np.asarray(self._sizing(image))

    def _image_tower(self, standardised: Tensor) -> Tensor:
        vectors: Tensor = self.network.encode_image(standardised)
        return vectors

    def _text_tower(self, texts: list[str]) -> Tensor:
        vectors: Tensor = self.network.encode_text(self._tokenizer(texts).to(self._device))
        return vectors
