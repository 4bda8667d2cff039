"""What the routes of one app share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache
from flask import current_app

from retrieval import Collection
from retrieval.search.reader import Reader

PICTURE_CACHE_BYTES = 64 * 2**20
Fact = TypeVar("Fact")


class Service:
    def __init__(self, collection: Collection, basemap: str | None) -> None:
        self.collection, self.basemap = collection, basemap
        self._pictures: LRUCache[Hashable, bytes] = LRUCache(PICTURE_CACHE_BYTES, lambda data: len(data) + 500)
        self._facts: LRUCache[Hashable, Any] = LRUCache(4)
        self._lock = threading.Lock()

    def picture(self, key: Hashable, render: Callable[[], bytes]) -> bytes:
        return self._remembered(self._pictures, key, render)

    def fact(self, reader: Reader, find: Callable[[Reader], Fact]) -> Fact:
        """Something that takes a scan of the catalog, worked out once for each commit."""
        fact: Fact = self._remembered(self._facts, (reader.snapshot.generation, find), lambda: find(reader))
        return fact

    def _remembered(self, cache: LRUCache[Hashable, Fact], key: Hashable, make: Callable[[], Fact]) -> Fact:
        with self._lock:
            if key in cache:
                return cache[key]
        value = make()
        with self._lock:
            cache[key] = value
        return value


def service() -> Service:
    found: Service = current_app.extensions["skyseek"]
    return found
