"""Counting."""

from typing import Any, Literal

from flask import Response
from pydantic import BaseModel, Field, create_model

from retrieval.counting import Count
from retrieval.exports import COUNT_FORMATS, FORMATS
from retrieval.search.counts import count_items
from webui.api.errors import api_routes
from webui.api.schemas import FilterParameters, parameters_of
from webui.service import reading

routes = api_routes("count")


class CountParameters(create_model("Counted", __base__=FilterParameters, **parameters_of(Count))):  # type: ignore[misc]
    format: Literal[tuple(COUNT_FORMATS)] = "json"  # type: ignore[valid-type]


class CountRows(BaseModel):
    rows: list[dict[str, str | int | float | None]] = Field(
        description="Each has the keys of `by`, and `count`. Images on the map also give their merged area, `km2`."
    )
    notices: list[str]
    target: str = Field(description="The set that was counted.")


COUNTED: dict[Any, Any] = {
    200: {
        "content": {
            "application/json": {"schema": CountRows.model_json_schema()},
            **{FORMATS[name].media_type: {} for name in COUNT_FORMATS if name != "json"},
        }
    }
}


@routes.get("/count", responses=COUNTED)
def count(query: CountParameters) -> dict[str, Any] | Response:
    """Count what passes the filters, by label, file, area or time"""
    return _counted(query)


@routes.post("/count", responses=COUNTED)
def count_by_body(body: CountParameters) -> dict[str, Any] | Response:
    """Count, with parameters too long for an address"""
    return _counted(body)


def _counted(given: CountParameters) -> dict[str, Any] | Response:
    request = Count.of(**{name: getattr(given, name) for name in given.model_fields_set - {"format"}})
    with reading() as reader:
        counts = count_items(reader, request, with_geometries=given.format == "geojson")
    if given.format == "json":
        return counts.as_json()
    headers = {"Content-Disposition": f"attachment; filename=skyseek-counts.{given.format}"}
    return Response(COUNT_FORMATS[given.format](counts), mimetype=FORMATS[given.format].media_type, headers=headers)
