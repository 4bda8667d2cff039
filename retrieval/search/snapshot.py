"""A collection as one commit left it, with its taught classes."""

import copy
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from retrieval.errors import CollectionError, QueryError
from retrieval.filters import NO_REGIONS, CatalogCondition, Classes, Contains, Filter, Member
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.video import frame_at
from retrieval.models.registry import ModelSource
from retrieval.query import Hit
from retrieval.search.engine import SegmentSearcher, Selection, VectorSet
from retrieval.search.milvus import Milvus, MilvusSet
from retrieval.store.catalog import Catalog
from retrieval.store.judgements import StoredClass, TaughtClasses
from retrieval.store.layout import DATA, TARGETS
from retrieval.store.selection import count_lacking, select
from retrieval.teaching.members import Members, members_of
from retrieval.terminal import log

CACHED_RESULTS = 32
Result = TypeVar("Result")


class Snapshot:
    """Threads share one. Its segments are mapped at once, so the writer may delete their files afterwards."""

    def __init__(
        self, catalog: Catalog, device: str, previous: "Snapshot | None", imagery: Path | None, milvus: Milvus | None
    ) -> None:
        self.commit: str = catalog.meta("generation")
        self.generation = self.commit
        """Changes with each commit, and with each change to a taught class."""
        self.stored, self.taught = TaughtClasses(), dict[str, StoredClass]()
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
        self._commit_cache: LRUCache[Hashable, Any] = LRUCache(CACHED_RESULTS)
        self._lock = threading.Lock()

    def with_taught(self, stored: TaughtClasses) -> "Snapshot":
        """The same commit with these classes."""
        if stored.revision == self.stored.revision:
            return self
        other = copy.copy(self)
        other.stored, other.taught, other._cache = stored, {}, LRUCache(CACHED_RESULTS)
        other.generation = f"{self.commit}.{stored.revision}" if stored.revision else self.commit
        for taught in stored.classes:
            model = self.region_model if taught.target == "regions" else self.scene_model
            if model and model.fingerprint == taught.model:
                other.taught[taught.name] = taught
            else:
                log.warning("%r was taught with another model, and is left out. See `teach --from`.", taught.name)
        other.classes = replace(self.classes, taught={name: one.target for name, one in other.taught.items()})
        return other

    def cached(self, key: Hashable, compute: Callable[[], Result], of_commit: bool = False) -> Result:
        """Something that takes a scan of the collection, kept for later queries on this generation.

        `of_commit` says that no taught class bears on it, so that it is kept through teaching too.
        """
        cache = self._commit_cache if of_commit else self._cache
        with self._lock:
            if key in cache:
                known: Result = cache[key]
                return known
        result = compute()
        with self._lock:
            cache[key] = result
        return result

    def members(self, catalog: Catalog, name: str) -> Members:
        return self.cached(("members", name), lambda: members_of(self, catalog, self.taught[name]))

    def select(self, catalog: Catalog, target: str, filter: Filter) -> Selection:
        def compute() -> Selection:
            if not (conditions := filter.conditions(target, self.classes)):
                return self.sets[target].live
            stored = [self._with_members(catalog, one) for one in conditions if not isinstance(one, Member)]
            notices = [
                f"The filter left out {count:,} of the {target} for having no {field}."
                for field, count in count_lacking(catalog, target, stored).items()
            ]
            passing = [self.members(catalog, one.name).member_ids for one in conditions if isinstance(one, Member)]
            passing += [select(catalog, target, stored)] if stored else []
            return Selection(self.sets[target].allow(reduce(np.intersect1d, passing)).parts, stored, notices)

        return self.cached(("selection", target, filter), compute) if filter else self.sets[target].live

    def _with_members(self, catalog: Catalog, condition: CatalogCondition) -> CatalogCondition:
        """The catalog does not know taught classes, so a count of one gets its members' ids."""
        if isinstance(condition, Contains) and (name := condition.labels[0]) in self.taught:
            return condition._replace(labels=(), regions=tuple(self.members(catalog, name).member_ids.tolist()))
        return condition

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
