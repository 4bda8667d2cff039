"""The collection as a whole, and its items one by one."""

from typing import Any

import numpy as np

from retrieval import Query
from retrieval.search.details import details_of
from retrieval.search.reader import Reader
from retrieval.store.health import summary
from retrieval.store.items import read_hits, read_item
from webui.api.errors import api_routes
from webui.api.schemas import Health, Heat, ItemDetails, ItemPath, Overview, Search
from webui.map_tiles import placed_files
from webui.service import service

EXAMPLES = 8

routes = api_routes("collection")


@routes.get("/health", responses={200: Health})
def health() -> dict[str, Any]:
    """Whether the collection can be read"""
    with service().collection.reading() as reader:
        return {"status": "ok", "generation": reader.snapshot.generation}


@routes.get("/collection", responses={200: Overview})
def overview() -> dict[str, Any]:
    """What the collection holds, with example queries"""
    with service().collection.reading() as reader:
        return service().fact(reader, _overview) | {
            "name": service().collection.path.name,
            "basemap": service().basemap,
        }


@routes.get("/items/<id>", responses={200: ItemDetails})
def item(path: ItemPath) -> dict[str, Any]:
    """An item with its file, captions and objects"""
    with service().collection.reading() as reader:
        return {"details": details_of(reader, path.id)}


@routes.get("/items/<id>/heat", responses={200: Heat})
def heat(path: ItemPath, query: Search) -> dict[str, Any]:
    """Where in an item a query matches"""
    with service().collection.reading() as reader:
        return {"cells": reader.heat(read_item(reader.catalog, path.id), query.as_query()).tolist()}


def _overview(reader: Reader) -> dict[str, Any]:
    catalog, counts = reader.catalog, summary(reader.catalog)
    _, boxes = service().fact(reader, placed_files)
    return {
        **{name: counts[name] for name in ("files", "images", "captions", "regions")},
        "generation": reader.snapshot.generation,
        "classes": reader.snapshot.classes,
        "splits": [
            row[0] for row in catalog.db.execute("SELECT DISTINCT split FROM files WHERE split NOT NULL ORDER BY 1")
        ],
        "dated": bool(catalog.value("SELECT 1 FROM files WHERE acquired NOT NULL")),
        "bounds": [*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()] if len(boxes) else None,
        "examples": _examples(reader),
    }


def _examples(reader: Reader) -> list[dict[str, Any]]:
    """Images far apart in the model's space, each with the shortest of its best captions to type."""
    ids = reader.catalog.ids("SELECT id FROM items WHERE target = 'images'")
    ids = ids[:: len(ids) // 500 + 1].tolist()
    vectors = np.array([reader.snapshot.sets["images"].vector(id) for id in ids])
    examples: dict[str | None, dict[str, Any]] = {}
    nearness = np.zeros(len(ids))
    for _ in range(min(3 * EXAMPLES, len(ids))):
        # Of the images unlike all before, the one most like the rest: typical, and not an oddity.
        fresh = np.flatnonzero(nearness <= np.quantile(nearness, 0.25))
        place = int(fresh[(vectors[fresh] @ vectors[fresh].T > 0.8).sum(1).argmax()])
        nearness = np.maximum(nearness, vectors @ vectors[place])
        [image] = read_hits(reader.catalog, [(ids[place], 1.0)])
        captions = reader.answer([Query(like=[image.id], target="captions", k=3, distinct=True)])[0].hits
        if captions and len(examples) < EXAMPLES:
            text = min((hit.caption or "" for hit in captions[: 1 if captions[0].builtin else 3]), key=len).rstrip(" .")
            examples.setdefault(text, image.as_json() | {"caption": text})
    return list(examples.values())
