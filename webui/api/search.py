"""Searching and exporting."""

import time
from typing import Any, TypeVar

from flask import Response, request

from retrieval import Answer
from retrieval.errors import QueryError
from retrieval.exports import FORMATS
from webui.api.errors import api_routes
from webui.api.schemas import Batch, BatchResults, Export, Search, SearchForm, TimedResults
from webui.service import reading

MAX_HITS_PER_BATCH = 100_000
EXPORTED: dict[Any, Any] = {200: {"content": {format.media_type: {} for format in FORMATS.values()}}}
Parameters = TypeVar("Parameters", bound=Search)

routes = api_routes("search")


@routes.get("/search", responses={200: TimedResults})
def search(query: Search) -> dict[str, Any]:
    """Search by text or by hits, or list what passes the filters"""
    return _timed(query, None)


@routes.post("/search", responses={200: TimedResults})
def search_by_form(query: Search, form: SearchForm) -> dict[str, Any]:
    """Search by an uploaded image, or with parameters too long for an address"""
    return _timed(_with_form_fields(query), _image_of(form))


@routes.post("/batch", responses={200: BatchResults})
def batch(body: Batch) -> dict[str, Any]:
    """Run several searches

    A query with no known word gets no hits and a notice, and does not fail the others.
    """
    queries = [search.as_query() for search in body.queries]
    if sum(query.offset + query.k for query in queries) > MAX_HITS_PER_BATCH:
        raise QueryError(f"A batch may ask for {MAX_HITS_PER_BATCH:,} hits in all.", "k")
    with reading() as reader:
        return {"results": [answer.as_json() for answer in reader.answer(queries, strict=False)]}


@routes.get("/export", responses=EXPORTED)
def export(query: Export) -> Response:
    """Download the hits of a search"""
    return _download(query, None)


@routes.post("/export", responses=EXPORTED)
def export_by_form(query: Export, form: SearchForm) -> Response:
    """Download the hits for an uploaded image, or with parameters too long for an address"""
    return _download(_with_form_fields(query), _image_of(form))


def _image_of(form: SearchForm) -> bytes | None:
    return None if form.image is None else bytes(form.image.read())


def _with_form_fields(search: Parameters) -> Parameters:
    fields = {name: values if len(values) > 1 else values[0] for name, values in request.form.lists()}
    merged: Parameters = search.model_validate(search.model_dump(by_alias=True, exclude_unset=True) | fields)
    return merged


def _answer(search: Search, image: bytes | None) -> Answer:
    query = search.as_query(image)
    with reading() as reader:
        return reader.answer([query], search.strict)[0]


def _timed(search: Search, image: bytes | None) -> dict[str, Any]:
    start = time.perf_counter()
    return _answer(search, image).as_json() | {"milliseconds": round(1000 * (time.perf_counter() - start), 2)}


def _download(export: Export, image: bytes | None) -> Response:
    format = FORMATS[export.format]
    headers = {"Content-Disposition": f"attachment; filename=skyseek-hits.{export.format}"}
    return Response(format.write(_answer(export, image).hits), mimetype=format.media_type, headers=headers)
