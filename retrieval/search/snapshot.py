"""A collection as one commit left it."""

import threading
from collections.abc import Hashable
from pathlib import Path

from cachetools import LRUCache

from retrieval.errors import CollectionError, QueryError
from retrieval.filters import Filter, select
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.video import frame_at
from retrieval.models.registry import ModelSource
from retrieval.search.engine import Selection, VectorSet
from retrieval.search.milvus import Milvus, MilvusSet
from retrieval.search.segments import SegmentSearcher
from retrieval.store.catalog import Catalog
from retrieval.store.items import Hit
from retrieval.store.layout import DATA, TARGETS


class Snapshot:
    """Its segments are mapped at once, so the writer may delete their files afterwards."""

    def __init__(
        self, catalog: Catalog, device: str, previous: "Snapshot | None", imagery: Path | None, milvus: Milvus | None
    ) -> None:
        self.generation: str = catalog.meta("generation")
        self.imagery = imagery or catalog.imagery()
        self.bands: list[int] | None = catalog.meta("options")["bands"]
        self.classes: list[str] = list(catalog.meta("classes", {}))
        self.scene_model, self.region_model = catalog.model("scene"), catalog.model("region")
        opened = {one.file: one for old in previous.sets.values() for one in old.segments} if previous else {}
        self.sets: dict[str, VectorSet] = {}
        for target in TARGETS:
            files = catalog.segments(target)
            segments = [opened.get(file) or SegmentSearcher(catalog.folder / DATA, file, device) for file in files]
            deleted = catalog.ids("SELECT id FROM deleted WHERE target = ?", target)
            if milvus:
                self.sets[target] = MilvusSet(segments, deleted, milvus, target, self.generation)
            else:
                self.sets[target] = VectorSet(segments, deleted)
        self._selections: LRUCache[Hashable, tuple[Selection, list[str]]] = LRUCache(16)
        self._lock = threading.Lock()

    def model_for(self, target: str) -> ModelSource:
        if not (source := self.region_model if target == "regions" else self.scene_model):
            raise QueryError("This collection has no regions. Add them with `skyseek index --regions`.", "in")
        return source

    def allowed(self, catalog: Catalog, target: str, filter: Filter) -> tuple[Selection, list[str]]:
        """The rows that pass a filter, and notices about those that could not be judged."""
        if not (conditions := filter.conditions(target)):
            return self.sets[target].live, []
        for field, labels in (("label", [filter.label] if filter.label else []), ("at_least", filter.counts())):
            for label in labels:
                self.model_for("regions")
                if label.lower() not in self.classes:
                    raise QueryError(f"There is no class {label!r}. The classes are {', '.join(self.classes)}.", field)
        with self._lock:
            selection = self._selections.get((target, conditions))
        if not selection:
            ids, notices = select(catalog, target, conditions)
            expression = " and ".join(condition.milvus for condition in conditions if condition.milvus)
            with self._lock:
                selection = self._selections[target, conditions] = self.sets[target].allow(ids, expression), notices
        return selection

    def picture_of(self, item: Hit) -> ImageReader:
        if item.path is None:
            raise QueryError(f"Id {item.id} is a built-in description, and has no image.", "id")
        path = self.imagery / item.path
        if ".." in Path(item.path).parts or Path(item.path).is_absolute():
            raise CollectionError(f"The catalog names {item.path}, which is outside the indexed folder.")
        return open_image(path, self.bands) if item.time is None else frame_at(path, item.time)
