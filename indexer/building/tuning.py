"""Queries to tune a compressed index on. Text lies away from images, so each set gets the other side's vectors."""

from typing import TYPE_CHECKING

import numpy as np

from indexer.building.captions import DESCRIPTIONS
from indexer.building.workers import Workers
from retrieval.models.protocol import SceneEncoder
from retrieval.models.region.storing import as_query
from retrieval.store.catalog import Catalog
from retrieval.store.segment import open_segment

if TYPE_CHECKING:
    from retrieval.models.region.model import RegionModel

QUERIES = 128
COLOURS = ("", "white", "black", "grey", "red", "blue", "yellow", "green")


def scene_queries(catalog: Catalog, scenes: Workers[SceneEncoder], target: str) -> np.ndarray:
    queries = [scenes.model.embed_texts(DESCRIPTIONS)] if target == "images" else []
    for file in catalog.segments("captions" if target == "images" else "images")[:1]:
        vectors = open_segment(catalog.data(file.name), file.rows).vectors
        queries.append(vectors[:: max(1, file.rows // QUERIES)].astype(np.float32))
    return np.unique(np.concatenate(queries), axis=0)


def region_queries(catalog: Catalog, regions: "Workers[RegionModel]") -> np.ndarray:
    texts = [f"{colour} {name}" for colour in COLOURS for name in catalog.meta("classes")]
    return as_query(regions.model.embed_texts(texts[:QUERIES]))
