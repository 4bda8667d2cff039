"""Choosing what runs each side of a region model: its ONNX graph where the file has one, or else torch."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from retrieval.errors import ModelError
from retrieval.models.archive import Archive
from retrieval.models.graphs import Graph, has_graph
from retrieval.models.hub import download_transformer
from retrieval.models.region.config import RegionConfig

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from retrieval.models.region.torch_runner import TorchRunner

TOKENIZER = "tokenizer"
TEXTS_PER_BATCH = 64

Part = TypeVar("Part")


class Runtimes:
    """Each part is loaded when it is first needed, so a typed query pays for the text side alone."""

    def __init__(self, archive: Archive, device: str) -> None:
        self.config, self._archive, self._device = RegionConfig(**archive.about["config"]), archive, device
        self._loaded: dict[object, Any] = {}
        self._lock = threading.Lock()

    def detect(self, *inputs: np.ndarray) -> list[np.ndarray]:
        if self._device == "cpu" and has_graph(self._archive, "detector"):
            return self._once(self._detector_graph).outputs(*inputs)
        return self._once(self._torch).detect(*inputs)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        if not has_graph(self._archive, "text"):
            return self._once(self._torch).embed_texts(texts)
        tokenizer, graph = self._once(self._text_graph)
        vectors = np.empty((len(texts), self.config.dimension), np.float32)
        for start in range(0, len(texts), TEXTS_PER_BATCH):
            prompts = [self.config.prompt.format(text) for text in texts[start : start + TEXTS_PER_BATCH]]
            vectors[start : start + TEXTS_PER_BATCH] = graph(tokenised(tokenizer, prompts))
        return vectors

    def _once(self, load: Callable[[], Part]) -> Part:
        with self._lock:
            if load.__name__ not in self._loaded:
                self._loaded[load.__name__] = load()
        part: Part = self._loaded[load.__name__]
        return part

    def _detector_graph(self) -> Graph:
        return Graph(self._archive, "detector")

    def _text_graph(self) -> "tuple[Tokenizer, Graph]":
        from tokenizers import Tokenizer

        try:
            graph = Graph(self._archive, "text", backbone_weights(self.config))
        except SafetensorError as error:
            raise ModelError(f"{self.config.text_backbone} is not the BERT that this model was made with.") from error
        return Tokenizer.from_buffer(self._archive.stored(TOKENIZER).tobytes()), graph

    def _torch(self) -> "TorchRunner":
        from retrieval.models.region.torch_runner import TorchRunner

        return TorchRunner.open(self._archive, self._device)


def tokenised(tokenizer: Any, prompts: Sequence[str]) -> np.ndarray:
    """The text graph's input, [N, 2, S]: token ids, and a mask of the real ones."""
    return np.array([(one.ids, one.attention_mask) for one in map(tokenizer.encode, prompts)], np.int64)


def backbone_weights(config: RegionConfig) -> dict[str, np.ndarray]:
    files = download_transformer(config.text_backbone, config.text_revision).glob("model*.safetensors")
    return {f"backbone/{name}": weight for file in files for name, weight in load_file(file).items()}
