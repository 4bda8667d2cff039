"""The API's parameters and answers. They validate requests and generate the OpenAPI document."""

import re
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import flask
from flask_openapi3 import FileStorage  # type: ignore[attr-defined]
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

from retrieval import Filter, Hit, Query, limits
from retrieval.errors import QueryError
from retrieval.exports import FORMATS
from retrieval.options import Option, options_of
from retrieval.search.details import Details, Overview
from retrieval.typed_counts import TypedCount
from webui.service import service

MAX_HITS = 10_000
MAX_CHANGE_HITS = 1_000
"""Each is read from its files."""
MAX_QUERIES_PER_BATCH = 1_000
MAX_REPEATS: dict[type, int] = {int: 100, str: 20}
FILE_FORMATS = {
    "parquet": ("skyseek.parquet", "application/vnd.apache.parquet"),
    "crops": ("skyseek-crops.zip", "application/zip"),
}
"""Downloads that are not text, each with its file name and media type."""

Id = Annotated[int, Field(ge=1, le=2**53)]
Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]
_TYPES: dict[type, Any] = {str: Text, int: int, float: float, bool: bool}
_DECLARED = options_of(Query).keys() | options_of(Filter).keys()
_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Parameters(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    @classmethod
    @cache
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:  # type: ignore[override]
        """flask-openapi3 asks on every request, and making it takes longer than a search."""
        return super().model_json_schema(*args, **kwargs)


def _parameter(option: Option) -> tuple[Any, Any]:
    """The type and the field of a declared option."""
    kind: Any = Literal[option.choices] if option.choices else _TYPES[option.type]
    details: dict[str, Any] = {"alias": option.name, "description": option.help}
    if option.metavar and option.type is str:
        details["description"] += f" ({option.metavar})"
    if option.multiple:
        listed = Annotated[list[kind], Field(max_length=MAX_REPEATS[option.type]), _Listed]
        return listed, Field([], **details)
    bounded = Annotated[kind, Field(ge=option.minimum, le=MAX_HITS if kind is int else option.maximum)]
    return bounded | None if option.default is None else bounded, Field(option.default, **details)


def parameters_of(cls: type, **replaced: Any) -> dict[str, Any]:
    """For `create_model`. A request never names a file on the server, so an option that does must be `replaced`."""
    return {name: _parameter(one) for name, one in options_of(cls).items() if one.type is not Path} | replaced


def _as_object(value: Any) -> Any:
    """Text is parsed here, since `Filter` would take it for a file's name."""
    if isinstance(value, str) and re.fullmatch("[0-9a-f]{24}", value):
        return flask.json.loads(service().upload("within", value))
    if isinstance(value, str) and not isinstance(value := flask.json.loads(value), dict):
        raise ValueError("must be a GeoJSON object")
    return value


_WITHIN = (
    Annotated[str | dict[str, Any] | None, AfterValidator(_as_object)],
    Field(
        None, description="Only what touches these polygons: GeoJSON, as an object or as text, or an id from /api/area."
    ),
)
FilterParameters = create_model("FilterParameters", __base__=Parameters, **parameters_of(Filter, within=_WITHIN))
QueryParameters = create_model("QueryParameters", __base__=FilterParameters, **parameters_of(Query))


class Search(QueryParameters):  # type: ignore[misc, valid-type]
    strict: bool = Field(True, description="If false, a text with no known word gets a notice and no hits, not a 400.")
    upload: Text | None = Field(None, description="Search with this image: an id from /api/uploads.")

    def as_query(self, image: bytes | None = None) -> Query:
        if image is None and self.upload:
            image = service().upload("upload", self.upload)
        query = Query.of(image=image, **{name: getattr(self, name) for name in self.model_fields_set & _DECLARED})
        if query.is_change and query.offset + query.k > MAX_CHANGE_HITS:
            raise QueryError(f"A change search gives at most {MAX_CHANGE_HITS:,} hits over HTTP.", "k")
        return query


class Export(Search):
    format: Literal[(*FORMATS, *FILE_FORMATS)] = "csv"  # type: ignore[valid-type]


class Upload(Parameters):
    model_config = ConfigDict(extra="allow")
    image: FileStorage


class SearchForm(Parameters):
    """Any search parameter may come as a form field."""

    model_config = ConfigDict(extra="allow")
    image: FileStorage = None  # type: ignore[assignment]  # flask-openapi3 does not see a file in a union.


class AreaUpload(Parameters):
    file: FileStorage


class Batch(Parameters):
    queries: list[Search] = Field(max_length=MAX_QUERIES_PER_BATCH)


class ItemPath(Parameters):
    id: Id


class Version(Parameters):
    v: Text | None = Field(
        None, description="The collection's `generation`. With it, the answer may be cached for good."
    )


class Moment(Version):
    time: float = Field(ge=0, le=1e8, description="Seconds into the video.")


class Video(BaseModel):
    duration: float = Field(description="In seconds.")


class Earlier(Version):
    earlier_id: Id = Field(description="From a hit of a change search.")


class TilePath(Parameters):
    z: int = Field(ge=0, le=24)
    x: int = Field(ge=0, lt=2**24)
    y: int = Field(ge=0, lt=2**24)


class Results(BaseModel):
    hits: list[Hit]
    unknown_words: dict[str, list[str]] = Field(description="Words that were left out, each with near spellings.")
    notices: list[str]
    counts: list[TypedCount] = Field(description="The counts that were understood in the text.")


class TimedResults(Results):
    milliseconds: float


class BatchResults(BaseModel):
    results: list[Results]


class ItemDetails(BaseModel):
    details: Details


class Heat(BaseModel):
    cells: list[list[float]] = Field(description="Rows of scores over the item, from the top.")


class Preview(BaseModel):
    url: str = Field(description="A data: address that any browser shows.")
    width: int
    height: int


class Health(BaseModel):
    status: Literal["ok"]
    generation: str


ServedOverview = create_model(
    "Overview",
    name=(str, ...),
    basemap=(str | None, ...),
    read_only=(bool, ...),
    **{one.name: (one.type, ...) for one in fields(Overview)},  # type: ignore[call-overload]
)


class Area(BaseModel):
    id: str
    geometry: dict[str, Any] = Field(description="GeoJSON, in degrees.")
    bounds: list[float]


class Problem(BaseModel):
    message: str
    field: str | None = Field(description="The parameter at fault, if one is.")
    unknown_words: dict[str, list[str]] = {}


class Error(BaseModel):
    error: Problem
