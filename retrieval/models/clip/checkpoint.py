"""An open_clip architecture with a checkpoint, which is how RemoteCLIP and GeoRSCLIP are shipped."""

import json
import pickle
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor
from torchvision.transforms import Compose

from retrieval.errors import ModelError
from retrieval.models.clip.towers import Towers

CONFIG_FILE = "open_clip_config.json"
PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


class OpenClipModel(Towers):
    def __init__(self, architecture: str, checkpoint: Path, device: str) -> None:
        try:
            import open_clip
        except ImportError as error:
            raise ModelError("An ARCHITECTURE:CHECKPOINT model needs skyseek's `open-clip` extra.") from error
        if architecture not in open_clip.list_models():
            raise ModelError(f"open_clip has no architecture {architecture!r}. Try one such as ViT-B-32.")
        settings = _training_settings(architecture, checkpoint)
        try:
            # `weights_only` reads tensors, and refuses whatever else a pickle asks for.
            network, _, steps = open_clip.create_model_and_transforms(
                architecture, pretrained=str(checkpoint), device=device, weights_only=True, **settings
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


def _training_settings(architecture: str, checkpoint: Path) -> dict[str, Any]:
    """The preprocessing and activation that a checkpoint was trained with, which its weights do not record.

    They come from open_clip's configuration file beside it, or else from most of the architecture's published weights.
    """
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(architecture)
    published = [open_clip.get_pretrained_cfg(architecture, tag) for tag in tags]
    found = {key: mode(config[key] for config in published) for key in PREPROCESSING} if published else {}
    quick_gelu = 2 * sum(config.get("quick_gelu", False) for config in published) > len(published)
    if (file := checkpoint.with_name(CONFIG_FILE)).is_file():
        try:
            config = json.loads(file.read_bytes())
            found |= config.get("preprocess_cfg", {})
            quick_gelu = config["model_cfg"].get("quick_gelu", False)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{file} is not an open_clip configuration. Correct it or remove it.") from error
    return {f"image_{key}": found.get(key) for key in PREPROCESSING} | {"force_quick_gelu": quick_gelu}
