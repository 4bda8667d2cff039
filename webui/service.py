"""What the routes of one app share."""

import hashlib
import threading
from collections.abc import Hashable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

from cachetools import LRUCache, TTLCache
from flask import after_this_request, current_app

from retrieval import Collection
from retrieval.query import UnknownId
from retrieval.search.reader import Reader

IMAGE_CACHE_BYTES = 64 * 2**20
SHRUNK_IMAGERY_BYTES = UPLOAD_CACHE_BYTES = 256 * 2**20
UPLOAD_HOURS = 24


class Cache:
    """One of cachetools' caches, which threads may then share."""

    def __init__(self, entries: MutableMapping[Hashable, Any]) -> None:
        self._entries, self._lock = entries, threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: Hashable, value: object) -> None:
        with self._lock:
            self._entries[key] = value


def _size_of(value: Any) -> int:
    return 500 + (len(value) if isinstance(value, bytes) else int(getattr(value, "nbytes", 0)))


class Service:
    def __init__(self, collection: Collection, basemap: str | None, read_only: bool) -> None:
        self.collection, self.basemap, self.read_only = collection, basemap, read_only
        self.images = Cache(LRUCache(IMAGE_CACHE_BYTES, _size_of))
        self.shrunk_imagery = Cache(LRUCache(SHRUNK_IMAGERY_BYTES, _size_of))
        self._uploads = Cache(TTLCache(UPLOAD_CACHE_BYTES, 3600 * UPLOAD_HOURS, getsizeof=_size_of))

    def keep_upload(self, field: str, data: bytes) -> str:
        """Returns the id that stands for the data in the parameter `field`."""
        id = hashlib.sha256(data).hexdigest()[:24]
        self._uploads.put((field, id), data)
        return id

    def upload(self, field: str, id: str) -> bytes:
        data: bytes | None = self._uploads.get((field, id))
        if data is None:
            raise UnknownId(
                f"An upload is kept for up to {UPLOAD_HOURS} hours, and until the server stops. Upload it again.", field
            )
        return data


def service() -> Service:
    found: Service = current_app.extensions["skyseek"]
    return found


@contextmanager
def reading() -> Iterator[Reader]:
    """Every route reads the collection through this, and so names the commit that its answer comes from."""
    with service().collection.reading() as reader:
        generation = reader.snapshot.generation

        @after_this_request
        def name_generation(response: Any) -> Any:
            response.headers["Skyseek-Generation"] = generation
            return response

        yield reader
