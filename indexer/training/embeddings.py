"""A large model's vectors for a training set. They take long to make, so they are kept in the user's cache."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path

from retrieval.files import checksum
from retrieval.imagery.opening import open_picture
from retrieval.models.protocol import SceneEncoder
from retrieval.terminal import progress

CHUNK = 32
Thing = TypeVar("Thing")


class CachedEmbeddings:
    def __init__(self, fingerprint: str, model: Callable[[], SceneEncoder]) -> None:
        self._model = cache(model)
        self._path = user_cache_path("skyseek", ensure_exists=True) / f"embeddings-{fingerprint[:16]}.sqlite"

    def images(self, paths: Sequence[Path]) -> np.ndarray:
        return self._vectors("images", [checksum(path) for path in paths], paths, self._embed_files)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        keys = [hashlib.sha256(f"text {text}".encode()).hexdigest() for text in texts]
        return self._vectors("captions", keys, texts, lambda chunk: self._model().embed_texts(chunk))

    def _embed_files(self, paths: Sequence[Path]) -> np.ndarray:
        views = []
        for path in paths:
            with open_picture(path) as picture:
                views.append(self._model().view(picture, None)[..., :3])
        size = self._model().batch_size
        return np.concatenate(
            [self._model().embed_images(np.stack(views[at : at + size])) for at in range(0, len(views), size)]
        )

    def _vectors(
        self, noun: str, keys: Sequence[str], things: Sequence[Thing], embed: Callable[[Sequence[Thing]], np.ndarray]
    ) -> np.ndarray:
        with closing(sqlite3.connect(self._path, timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
            known = dict(db.execute("SELECT * FROM vectors"))
            todo = list({key: thing for key, thing in zip(keys, things, strict=True) if key not in known}.items())
            with progress(f"Embedding {noun}", len(todo)) as advance:
                for start in range(0, len(todo), CHUNK):
                    chunk_keys, chunk = zip(*todo[start : start + CHUNK], strict=True)
                    new = dict(zip(chunk_keys, map(np.ndarray.tobytes, embed(chunk).astype(np.float16)), strict=True))
                    with db:
                        db.executemany("REPLACE INTO vectors VALUES (?, ?)", new.items())
                    known |= new
                    advance(len(new))
        return np.stack([np.frombuffer(known[key], np.float16) for key in keys]).astype(np.float32)
