"""What the routes of one app share."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from cachetools import LRUCache
from flask import current_app

from retrieval import Collection
from retrieval.search.reader import Reader

IMAGE_CACHE_BYTES = 64 * 2**20


class Service:
    def __init__(self, collection: Collection, basemap: str | None) -> None:
        self.collection, self.basemap = collection, basemap
        self._images: LRUCache[Hashable, bytes] = LRUCache(IMAGE_CACHE_BYTES, lambda data: len(data) + 500)
        self._lock = threading.Lock()

    def cached_image(self, key: Hashable, render: Callable[[], bytes]) -> bytes:
        with self._lock:
            if key in self._images:
                return self._images[key]
        data = render()
        with self._lock:
            self._images[key] = data
        return data


def service() -> Service:
    found: Service = current_app.extensions["skyseek"]
    return found


@contextmanager
def reading() -> Iterator[Reader]:
    """Every route reads the collection through this."""
    with service().collection.reading() as reader:
        yield reader
