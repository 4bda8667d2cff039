"""Searching and exporting."""

import shutil
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any, TypeVar

from flask import Response, request, send_file

from retrieval import Answer, Filter
from retrieval.crops import save_crops
from retrieval.errors import QueryError
from retrieval.exports import FORMATS
from retrieval.options import options_of
from retrieval.search.reader import Reader
from retrieval.vectors import export_hits, export_items, listing
from webui.api.errors import api_routes
from webui.api.schemas import (
    FILE_FORMATS,
    MAX_CHANGE_HITS,
    Batch,
    BatchResults,
    Export,
    Search,
    SearchForm,
    TimedResults,
)
from webui.service import reading

MAX_HITS_PER_BATCH = 100_000
MAX_CROPS = 1000
EXPORTED: dict[Any, Any] = {200: {"content": {media: {} for _, media in (*FORMATS.values(), *FILE_FORMATS.values())}}}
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
    if sum(query.offset + query.k + 100 for query in queries if query.is_change) > 2 * MAX_CHANGE_HITS:
        raise QueryError("The batch has too many change searches. Send them one by one.", "queries")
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
    if format := FORMATS.get(export.format):
        headers = {"Content-Disposition": f"attachment; filename=skyseek-hits.{export.format}"}
        return Response(format.write(_answer(export, image).hits), mimetype=format.media_type, headers=headers)
    name, media_type = FILE_FORMATS[export.format]
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with tempfile.TemporaryDirectory() as folder, reading() as reader:
        path = _write_file(reader, export, image, Path(folder))
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)
    file.seek(0)
    return send_file(file, media_type, as_attachment=True, download_name=name)


def _write_file(reader: Reader, export: Export, image: bytes | None, folder: Path) -> Path:
    """Parquet with nothing but `in` and filters holds all that passes them, as `skyseek export` writes."""
    path, given = folder / "hits.parquet", export.model_fields_set - {"format", "strict"}
    if export.format == "parquet" and image is None and given <= {"target", *options_of(Filter)}:
        export_items(reader, listing(**{name: getattr(export, name) for name in given}), path)
        return path
    query = export.as_query(image)
    if export.format == "crops" and query.k > MAX_CROPS:
        raise QueryError(f"A download may hold the crops of {MAX_CROPS:,} hits.", "k")
    [answer] = reader.answer([query], export.strict)
    if export.format == "parquet":
        export_hits(reader, reader.retargeted(query).target, answer.hits, path)
        return path
    with zipfile.ZipFile(folder / "crops.zip", "w") as archive:
        for crop in save_crops(reader, answer.hits, folder):
            archive.write(crop, crop.name)
    return folder / "crops.zip"
