"""A collection as one commit left it."""

import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache

from retrieval.errors import CollectionError, QueryError
from retrieval.filters import NO_REGIONS, Classes, Filter
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.video import frame_at
from retrieval.models.registry import ModelSource
from retrieval.query import Hit
from retrieval.search.engine import SegmentSearcher, Selection, VectorSet
from retrieval.search.milvus import Milvus, MilvusSet
from retrieval.store.catalog import Catalog
from retrieval.store.layout import DATA, TARGETS
from retrieval.store.selection import count_lacking, select

CACHED_RESULTS = 32
Result = TypeVar("Result")


class Snapshot:
    """Threads share one. Its segments are mapped at once, so the writer may delete their files afterwards."""

    def __init__(
        self, catalog: Catalog, device: str, previous: "Snapshot | None", imagery: Path | None, milvus: Milvus | None
    ) -> None:
        self.generation: str = catalog.meta("generation")
        self.imagery = imagery or catalog.imagery()
        self.bands: list[int] | None = catalog.meta("options")["bands"]
        self.classes = Classes(list(catalog.meta("classes", {})), catalog.meta("parents") or {})
        self.scene_model, self.region_model = catalog.model("scene"), catalog.model("region")
        opened = {one.file: one for old in previous.sets.values() for one in old.segments} if previous else {}
        self.sets: dict[str, VectorSet] = {}
        for target in TARGETS:
            files, deleted = catalog.segments(target), catalog.deleted_ids(target)
            segments = [opened.get(file) or SegmentSearcher(catalog.folder / DATA, file, device) for file in files]
            self.sets[target] = (
                MilvusSet(segments, deleted, milvus, catalog, target) if milvus else VectorSet(segments, deleted)
            )
        self._cache: LRUCache[Hashable, Any] = LRUCache(CACHED_RESULTS)
        self._lock = threading.Lock()

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Something that takes a scan of the collection, kept for later queries on this commit."""
        with self._lock:
            if key in self._cache:
                known: Result = self._cache[key]
                return known
        result = compute()
        with self._lock:
            self._cache[key] = result
        return result

    def select(self, catalog: Catalog, target: str, filter: Filter) -> Selection:
        def compute() -> Selection:
            if not (conditions := filter.conditions(target, self.classes)):
                return self.sets[target].live
            notices = [
                f"The filter left out {count:,} of the {target} for having no {field}."
                for field, count in count_lacking(catalog, target, conditions).items()
            ]
            return Selection(self.sets[target].allow(select(catalog, target, conditions)).parts, conditions, notices)

        return self.cached(("selection", target, filter), compute) if filter else self.sets[target].live

    def model_for(self, target: str) -> ModelSource:
        if not (source := self.region_model if target == "regions" else self.scene_model):
            raise QueryError(NO_REGIONS, "in")
        return source

    def open_image(self, item: Hit) -> ImageReader:
        """The file, or the frame of a video, that an item comes from."""
        if item.path is None:
            raise QueryError(f"Id {item.id} is a built-in description, and has no image.", "id")
        path = self.path_of(item.path)
        return open_image(path, self.bands) if item.time is None else frame_at(path, item.time)

    def path_of(self, name: str) -> Path:
        """Where a file of the catalog is."""
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise CollectionError(f"The catalog names {name}, which is outside the indexed folder.")
        return self.imagery / name
