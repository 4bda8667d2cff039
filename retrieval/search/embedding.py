"""Turning a query's text, image and example hits into one vector."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from retrieval.errors import QueryError
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.models.protocol import Reading, SceneEncoder, unit
from retrieval.models.region.detections import as_query, from_stored
from retrieval.models.registry import ModelSource, load_region_model, load_scene_model
from retrieval.query import Query, UnknownWords
from retrieval.search.snapshot import Snapshot
from retrieval.search.wording import Wording
from retrieval.store.catalog import Catalog
from retrieval.store.items import read_item

if TYPE_CHECKING:
    from retrieval.models.region.model import RegionModel

NEGATIVE_WEIGHT = 0.5
"""The weight of a negation, `not` and `unlike`, relative to the rest of a query."""


class Models:
    """A collection's models, each loaded when a query first needs it."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._loaded: dict[tuple[object, str], Any] = {}
        self._locks = {load: threading.Lock() for load in (load_scene_model, load_region_model)}

    def scenes(self, snapshot: Snapshot) -> SceneEncoder:
        model: SceneEncoder = self._load(snapshot.model_for("images"), load_scene_model)
        return model

    def regions(self, snapshot: Snapshot) -> "RegionModel":
        model: RegionModel = self._load(snapshot.model_for("regions"), load_region_model)
        return model

    def _load(self, source: ModelSource, load: Any) -> Any:
        with self._locks[load]:
            if (key := (load, source.fingerprint)) not in self._loaded:
                self._loaded[key] = load(source, self._device)
            return self._loaded[key]


class Embedder:
    """Embeds for one target, always with that target's own model."""

    def __init__(
        self, models: Models, snapshot: Snapshot, catalog: Catalog, target: str, queries: Sequence[Query]
    ) -> None:
        self._models, self._snapshot, self._catalog = models, snapshot, catalog
        self._regions = target == "regions"
        self._wordings = {_texts_of(query): Wording.of(query, self._read) for query in queries}
        texts = list(dict.fromkeys(reading.text for one in self._wordings.values() for reading in one.readings))
        self._embedded = dict(zip(texts, self._texts(texts), strict=True)) if texts else {}

    def wording(self, query: Query) -> Wording:
        return self._wordings[_texts_of(query)]

    def fault(self, query: Query) -> UnknownWords | None:
        """Why the query has no vector, if it has none."""
        wording = self.wording(query)
        needed = [wording.wanted] if wording.wanted else wording.negated
        if query.text and not self._vectors_of(needed):
            return UnknownWords(query.text, wording.unknown_words, "q")
        return None

    def vector(self, query: Query) -> np.ndarray:
        if fault := self.fault(query):
            raise fault
        wording = self.wording(query)
        wanted = self._vectors_of([wording.wanted] if wording.wanted else [])
        if query.image is not None:
            source = query.image if isinstance(query.image, bytes) else Path(query.image)
            with open_image(source, self._snapshot.bands, query=True) as image:
                wanted.append(self.pixels(image, query.box))
        if query.like:
            crop = query.box if query.image is None else None
            wanted.append(
                _blend([self._item(id, "like", None if place else crop) for place, id in enumerate(query.like)])
            )
        unwanted = self._vectors_of(wording.unwanted)
        unwanted += [self._item(id, "unlike", None) for id in query.unlike]
        vector = unit(_blend(wanted) - NEGATIVE_WEIGHT * _blend(unwanted)) if unwanted else _blend(wanted)
        return np.asarray(as_query(vector[None])[0]) if self._regions else vector

    def _read(self, text: str) -> Reading:
        return Reading(text) if self._regions else self._models.scenes(self._snapshot).read(text)

    def _vectors_of(self, readings: Sequence[Reading]) -> list[np.ndarray]:
        return [vector for reading in readings if (vector := self._embedded[reading.text]).any()]

    def _texts(self, texts: Sequence[str]) -> np.ndarray:
        model = self._models.regions(self._snapshot) if self._regions else self._models.scenes(self._snapshot)
        return np.where([[any(map(str.isalnum, text))] for text in texts], model.embed_texts(texts), 0)

    def _item(self, id: int, field: str, crop: PixelBox | None) -> np.ndarray:
        item = read_item(self._catalog, id, field)
        if not crop and (item.target == "regions") == self._regions:
            stored = self._snapshot.sets[item.target].vectors([id])[0]
            return np.asarray(from_stored(stored[None])[0] if self._regions else stored)
        if not crop and item.target == "captions":
            return np.asarray(self._texts([item.caption or ""])[0])
        with self._snapshot.open_image(item) as image:  # The stored vector is of another model or box.
            return self.pixels(image, crop or item.box)

    def pixels(self, image: ImageReader, box: PixelBox | None) -> np.ndarray:
        if box and not (0 <= box[0] < box[2] <= image.width and 0 <= box[1] < box[3] <= image.height):
            raise QueryError(f"The box {list(box)} is not inside the {image.width} × {image.height} image.", "box")
        if self._regions:
            return np.asarray(self._models.regions(self._snapshot).embed_boxes(image, np.array([box or image.box]))[0])
        model = self._models.scenes(self._snapshot)
        return np.asarray(model.embed_images(model.view(image, box)[None, ..., :3])[0])


def _texts_of(query: Query) -> tuple[str | None, ...]:
    return query.text, *query.not_texts


def _blend(vectors: list[np.ndarray]) -> np.ndarray:
    return unit(np.sum(vectors, axis=0)) if vectors else np.zeros(1, np.float32)
