"""Searching and exporting."""

import time
from typing import Any, TypeVar

from flask import Response, request

from retrieval import Answer
from retrieval.errors import QueryError
from retrieval.exports import EXPORTS
from webui.api.errors import api_routes
from webui.api.schemas import Batch, BatchResults, Export, Search, TimedResults, Upload
from webui.service import service

MOST_BATCH_HITS = 100_000
MEDIA_TYPES = {"csv": "text/csv", "json": "application/json", "geojson": "application/geo+json"}
EXPORTED: dict[Any, Any] = {200: {"content": {media: {} for media in MEDIA_TYPES.values()}}}
Wanted = TypeVar("Wanted", bound=Search)

routes = api_routes("search")


@routes.get("/search", responses={200: TimedResults})
def search(query: Search) -> dict[str, Any]:
    """Search by text, or by hits"""
    return _timed(query, None)


@routes.post("/search", responses={200: TimedResults})
def search_by_image(query: Search, form: Upload) -> dict[str, Any]:
    """Search by an uploaded image"""
    return _timed(_with_fields(query), form.image.read())


@routes.post("/batch", responses={200: BatchResults})
def batch(body: Batch) -> dict[str, Any]:
    """Run several searches

    A query with no known word gets no hits and a notice, and does not fail the others.
    """
    if sum(search.offset + search.k for search in body.queries) > MOST_BATCH_HITS:
        raise QueryError(f"A batch may ask for {MOST_BATCH_HITS:,} hits in all.", "k")
    answers = service().collection.answer([search.as_query() for search in body.queries], strict=False)
    return {"results": [_as_json(answer) for answer in answers]}


@routes.get("/export", responses=EXPORTED)
def export(query: Export) -> Response:
    """Download the hits of a search"""
    return _download(query, None)


@routes.post("/export", responses=EXPORTED)
def export_by_image(query: Export, form: Upload) -> Response:
    """Download the hits for an uploaded image"""
    return _download(_with_fields(query), form.image.read())


def _with_fields(search: Wanted) -> Wanted:
    fields = {name: values if len(values) > 1 else values[0] for name, values in request.form.lists()}
    return search.model_validate(search.model_dump(by_alias=True, exclude_unset=True) | fields)


def _timed(search: Search, image: bytes | None) -> dict[str, Any]:
    start = time.perf_counter()
    [answer] = service().collection.answer([search.as_query(image)], search.strict)
    return _as_json(answer) | {"milliseconds": round(1000 * (time.perf_counter() - start), 2)}


def _as_json(answer: Answer) -> dict[str, Any]:
    return vars(answer) | {"hits": [hit.as_json() for hit in answer.hits]}


def _download(export: Export, image: bytes | None) -> Response:
    [answer] = service().collection.answer([export.as_query(image)], export.strict)
    headers = {"Content-Disposition": f"attachment; filename=skyseek-hits.{export.format}"}
    return Response(EXPORTS[export.format](answer.hits), mimetype=MEDIA_TYPES[export.format], headers=headers)
