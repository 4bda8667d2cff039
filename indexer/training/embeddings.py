"""A large model's vectors for a training set. They take long to make, so they are kept in the user's cache."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path

from indexer.building.encode import encode_images
from indexer.parallel import ordered_map
from retrieval.files import checksum
from retrieval.imagery.open import open_image
from retrieval.models.clip.towers import Towers
from retrieval.models.protocol import SceneEncoder
from retrieval.models.registry import ModelSource, load_towers
from retrieval.terminal import progress

BATCHES_A_COMMIT = 8
Thing = TypeVar("Thing")


class CachedEmbeddings:
    """What the towers of `source` give, before its adapters."""

    def __init__(self, source: ModelSource, device: str) -> None:
        self._source, self._device = source, device
        tuned = source.file and source.archive().about.get("updated")
        fingerprint = (source if tuned else source.base() or source).fingerprint
        self._path = user_cache_path("skyseek", ensure_exists=True) / f"embeddings-{fingerprint[:16]}.sqlite"

    @cached_property
    def towers(self) -> Towers:
        return load_towers(self._source, self._device)

    def files(self, paths: Sequence[Path]) -> np.ndarray:
        keys = [checksum(path) for path in paths]
        return self.vectors("images", keys, paths, lambda some: encode_images(self.towers, some))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        keys = [hashlib.sha256(f"text {text}".encode()).hexdigest() for text in texts]
        return self.vectors("texts", keys, texts, lambda some: self.towers.embed_texts(some))

    def vectors(
        self, noun: str, keys: Sequence[str], things: Sequence[Thing], embed: Callable[[Sequence[Thing]], np.ndarray]
    ) -> np.ndarray:
        with closing(sqlite3.connect(self._path, timeout=60)) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
            asked = "SELECT * FROM vectors WHERE key IN (SELECT value FROM json_each(?))"
            known = dict(db.execute(asked, (json.dumps(keys),)))
            todo = list({key: thing for key, thing in zip(keys, things, strict=True) if key not in known}.items())
            chunk = BATCHES_A_COMMIT * self.towers.batch_size if todo else 1
            with progress(f"Embedding {noun}", len(todo)) as advance:
                for start in range(0, len(todo), chunk):
                    new_keys, some = zip(*todo[start : start + chunk], strict=True)
                    new = dict(zip(new_keys, map(np.ndarray.tobytes, embed(some).astype(np.float16)), strict=True))
                    with db:
                        db.executemany("REPLACE INTO vectors VALUES (?, ?)", new.items())
                    known |= new
                    advance(len(new))
        return np.frombuffer(b"".join(map(known.__getitem__, keys)), np.float16).reshape(len(keys), -1).astype("f")


def read_views(model: SceneEncoder, paths: Sequence[Path]) -> np.ndarray:
    def read(path: Path) -> np.ndarray:
        with open_image(path) as picture:
            return model.view(picture, None)[..., :3]

    return np.stack(list(ordered_map(read, paths)))
