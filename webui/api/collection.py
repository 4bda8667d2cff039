"""The collection as a whole, and its items one by one."""

from typing import Any

from retrieval.search.details import details_of, overview_of
from webui.api.errors import api_routes
from webui.api.schemas import Health, Heat, ItemDetails, ItemPath, Search, ServedOverview
from webui.service import reading, service

routes = api_routes("collection")


@routes.get("/health", responses={200: Health})
def health() -> dict[str, Any]:
    """Whether the collection can be searched"""
    with reading() as reader:
        reader.check_health()
        return {"status": "ok", "generation": reader.snapshot.generation}


@routes.get("/collection", responses={200: ServedOverview})
def overview() -> dict[str, Any]:
    """What the collection holds, with example queries"""
    with reading() as reader:
        facts = overview_of(reader)
    served = {"name": service().collection.path.name, "basemap": service().basemap, "read_only": service().read_only}
    return vars(facts) | served | {"examples": [hit.as_json() for hit in facts.examples]}


@routes.get("/items/<id>", responses={200: ItemDetails})
def item(path: ItemPath) -> dict[str, Any]:
    """An item with its file, captions and objects"""
    with reading() as reader:
        return {"details": details_of(reader, path.id)}


@routes.get("/items/<id>/heat", responses={200: Heat})
def heat(path: ItemPath, query: Search) -> dict[str, Any]:
    """Where in an item a query matches"""
    with reading() as reader:
        return {"cells": reader.heat(reader.item(path.id), query.as_query()).tolist()}
