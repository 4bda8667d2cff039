"""A region model's whole text side as one ONNX graph, so that a typed query needs neither torch nor transformers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from retrieval.errors import ModelError
from retrieval.models.archive import Archive
from retrieval.models.graphs import Graph, has_graph
from retrieval.models.hub import download_transformer
from retrieval.models.region.config import RegionConfig

TOKENIZER = "tokenizer"
BATCH = 64


class TextGraph:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._config = archive, RegionConfig(**archive.about["config"])

    @classmethod
    def of(cls, archive: Archive) -> "TextGraph | None":
        return cls(archive) if has_graph(archive, "text") else None

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.empty((len(texts), self._config.dimension), np.float32)
        for start in range(0, len(texts), BATCH):
            prompts = [self._config.prompt.format(text) for text in texts[start : start + BATCH]]
            vectors[start : start + BATCH] = self._graph(tokenised(self._tokenizer, prompts))
        return vectors

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_buffer(self._archive.stored(TOKENIZER).tobytes())

    @cached_property
    def _graph(self) -> Graph:
        try:
            return Graph(self._archive, "text", backbone_weights(self._config))
        except SafetensorError as error:
            raise ModelError(f"{self._config.text_backbone} is not the BERT that this model was made with.") from error


def tokenised(tokenizer: Any, prompts: Sequence[str]) -> np.ndarray:
    """The graph's input, [N, 2, S]: token ids, and a mask of the real ones."""
    return np.array([(one.ids, one.attention_mask) for one in map(tokenizer.encode, prompts)], np.int64)


def backbone_weights(config: RegionConfig) -> dict[str, np.ndarray]:
    files = download_transformer(config.text_backbone, config.text_revision).glob("model*.safetensors")
    return {f"backbone/{name}": weight for file in files for name, weight in load_file(file).items()}
