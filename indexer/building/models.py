"""The models of a build: chosen once for a collection, kept inside it, and loaded only if there is work."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from indexer.building.captions import DESCRIPTIONS
from indexer.building.writer import Writer
from retrieval.errors import CollectionError
from retrieval.models.loading import Kind, ModelSource, find_model, load_region_model, load_scene_model
from retrieval.models.protocol import SceneEncoder
from retrieval.models.region.storing import as_query
from retrieval.search.scan import widen
from retrieval.store.health import is_intact
from retrieval.store.segment import open_segment

if TYPE_CHECKING:
    from collections.abc import Callable

    from retrieval.models.region.model import RegionModel

TUNING_QUERIES = 128
_FLAGS = {"scene": "--model", "region": "--region-model"}


def settle_model(writer: Writer, kind: Kind, given: str | Path | None) -> ModelSource:
    """The collection's own model if it has one, which `given` may only repeat; otherwise `given`."""
    kept = writer.catalog.model(kind)
    intact = kept and (not kept.file or is_intact(kept.file, kept.fingerprint))
    if kept and intact and given is None:
        return kept
    source = find_model(given, kind)
    if kept and kept.fingerprint != source.fingerprint:
        if not intact:
            raise CollectionError(
                f"{kept.file} is missing or damaged. Give the model {kept} again with {_FLAGS[kind]}."
            )
        raise CollectionError(
            f"This collection was built with the model {kept}, not {source}. "
            f"Leave out {_FLAGS[kind]} to keep it, or index into a new collection with another -o."
        )
    if not intact:
        writer.keep_model(kind, source)
    return source


class BuildModels:
    def __init__(self, scene: ModelSource, region: ModelSource | None, device: str) -> None:
        self.scenes: Callable[[], SceneEncoder] = cache(lambda: load_scene_model(scene, device))
        self.classes: dict[str, str] = region.archive().about["classes"] if region else {}
        if region:
            self.regions: Callable[[], RegionModel] = cache(lambda: load_region_model(region, device))

    def tuning_queries(self, writer: Writer, target: str) -> np.ndarray:
        """Text lies away from images, so each set is tuned on vectors from the other side."""
        if target == "regions":
            colours = ("", "white", "black", "grey", "red", "blue", "yellow", "green")
            texts = [f"{colour} {name}" for name in writer.catalog.meta("classes") for colour in colours]
            return as_query(self.regions().embed_texts(texts[:TUNING_QUERIES]))
        queries = [self.scenes().embed_texts(DESCRIPTIONS)] if target == "images" else []
        for file in writer.catalog.segments("captions" if target == "images" else "images")[:1]:
            vectors = open_segment(writer.catalog.data(file.name), file.rows).vectors
            queries.append(widen(vectors[:: max(1, file.rows // TUNING_QUERIES)]))
        return np.unique(np.concatenate(queries), axis=0)
