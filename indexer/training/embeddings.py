"""A large model's vectors for a training set. They take long to make, so they are kept in the user's cache."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path
from safetensors.numpy import load_file, save

from indexer.building.encode import encode_images
from retrieval.files import checksum, replacing
from retrieval.models.clip.towers import Towers
from retrieval.models.registry import ModelSource, load_towers
from retrieval.terminal import progress

BATCHES_PER_FILE = 16
Item = TypeVar("Item")


class CachedEmbeddings:
    """What the towers of `source` give, before its adapters. The cache is a folder of files that never change."""

    def __init__(self, source: ModelSource, device: str) -> None:
        self._source, self._device = source, device
        fingerprint = (source if source.about.get("updated") else source.base() or source).fingerprint
        self._folder = user_cache_path("skyseek") / f"embeddings-{fingerprint[:16]}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._known: dict[bytes, np.ndarray] = {}
        for file in map(load_file, self._folder.glob("*.safetensors")):
            self._known.update(zip(map(bytes, file["keys"]), file["vectors"], strict=True))

    @cached_property
    def towers(self) -> Towers:
        return load_towers(self._source, self._device)

    def files(self, paths: Sequence[Path]) -> np.ndarray:
        names = [checksum(path) for path in paths]
        return self.vectors("images", names, paths, lambda some: encode_images(self.towers, some))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.vectors("texts", texts, texts, lambda some: self.towers.embed_texts(some))

    def vectors(
        self, noun: str, names: Sequence[str], items: Sequence[Item], embed: Callable[[Sequence[Item]], np.ndarray]
    ) -> np.ndarray:
        """The vector of each item, from the cache if it has one under that noun and name."""
        keys = [hashlib.sha256(f"{noun} {name}".encode()).digest() for name in names]
        todo = list({key: item for key, item in zip(keys, items, strict=True) if key not in self._known}.items())
        chunk = BATCHES_PER_FILE * self.towers.batch_size if todo else 1
        with progress(f"Embedding {noun}", len(todo)) as advance:
            for start in range(0, len(todo), chunk):
                new_keys, some = zip(*todo[start : start + chunk], strict=True)
                self._store(new_keys, embed(some).astype(np.float16))
                advance(len(some))
        return np.array([self._known[key] for key in keys], np.float32)

    def _store(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        tensors = {"keys": np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), -1), "vectors": vectors}
        with replacing(self._folder / f"{keys[0].hex()[:24]}.safetensors") as scratch:
            scratch.write_bytes(save(tensors))
        self._known.update(zip(keys, vectors, strict=True))
