"""Giving a large set of vectors its compressed search index."""

import numpy as np

from indexer.building.captions import DESCRIPTIONS
from indexer.building.executors import Models
from retrieval.models.region.detections import as_query
from retrieval.store.catalog import Catalog
from retrieval.store.maintenance import compact, segment_to_index, set_search_index
from retrieval.store.segment import open_segment
from retrieval.store.writer import Writer
from retrieval.terminal import log

TUNING_QUERIES = 128
COLOURS = ("", "white", "black", "grey", "red", "blue", "yellow", "green")


def update_search_index(writer: Writer, target: str, models: Models) -> None:
    """Compact the target's segments, and index the main one if it is large."""
    compact(writer, target)
    if not (segment := segment_to_index(writer, target)):
        return
    from retrieval.search.faiss_index import build_index

    log.info("Building the search index of %s %s.", f"{segment.rows:,}", target)
    vectors = open_segment(writer.catalog.data(segment.name), segment.rows).vectors
    queries = _tuning_queries(writer.catalog, target, models)
    set_search_index(writer, segment, build_index(writer.new_data_file(target, ".faiss"), vectors, queries))
    writer.commit()


def _tuning_queries(catalog: Catalog, target: str, models: Models) -> np.ndarray:
    """Vectors like those that the target will be asked. Text lies away from images, so each is tuned on the other."""
    if target == "regions":
        texts = [f"{colour} {name}" for colour in COLOURS for name in catalog.meta("classes")]
        return as_query(models.region.embed_texts(texts[:TUNING_QUERIES]))
    queries = [models.scene.embed_texts(DESCRIPTIONS)] if target == "images" else []
    for file in catalog.segments("captions" if target == "images" else "images")[:1]:
        vectors = open_segment(catalog.data(file.name), file.rows).vectors
        queries.append(vectors[:: max(1, file.rows // TUNING_QUERIES)].astype(np.float32))
    return np.unique(np.concatenate(queries), axis=0)
