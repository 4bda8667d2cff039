"""Hits and counts as a table, JSON, CSV and GeoJSON. The columns of hits come from the fields of `Hit`."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple

from retrieval.query import Hit

if TYPE_CHECKING:
    from shapely import Geometry

    from retrieval.search.counts import Counts

_CSV_COLUMNS = {one.name: one.metadata.get("columns") for one in fields(Hit)}
CSV_HEADER = ("rank", *(name for field, own in _CSV_COLUMNS.items() for name in ([field] if own is None else own)))
# A caption is the widest column, so it comes last.
TABLE_HEADER = sorted((one.name for one in fields(Hit) if one.metadata.get("in_table", True)), key="caption".__eq__)

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""A terminal obeys them, and a spreadsheet starts a new row at a carriage return."""


def json_text(value: object) -> str:
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False)) + "\n"


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([map(_inert, row) for row in rows])
    return file.getvalue()


def csv_rows(hits: Sequence[Hit]) -> list[list[object]]:
    rows: list[list[object]] = [[rank] for rank in range(1, len(hits) + 1)]
    for row, hit in zip(rows, hits, strict=True):
        for name, columns in _CSV_COLUMNS.items():
            value = getattr(hit, name)
            row += [value] if columns is None else (value or [None] * len(columns))[: len(columns)]
    return rows


def table_rows(hits: Sequence[Hit]) -> list[list[object]]:
    def cell(hit: Hit, name: str) -> object:
        value = getattr(hit, name)
        if name == "path" and hit.builtin:
            return "(built-in description)"
        if name == "score" and value == hit.count:
            return None
        if name in ("score", "probability") and value is not None:
            return f"{value:.3f}"
        return ",".join(map(str, value)) if isinstance(value, tuple) else value

    return [[cell(hit, name) for name in TABLE_HEADER] for hit in hits]


def to_json(hits: Sequence[Hit]) -> str:
    return json_text([hit.as_json() for hit in hits])


def to_csv(hits: Sequence[Hit]) -> str:
    return csv_text([CSV_HEADER, *csv_rows(hits)])


def to_geojson(hits: Sequence[Hit]) -> str:
    """A hit with no place is a feature with no geometry."""
    features = [
        {
            "type": "Feature",
            "id": hit.id,
            "geometry": getattr(geometry_of(hit), "__geo_interface__", None),
            "properties": {"rank": rank, **{key: value for key, value in hit.as_json().items() if key != "corners"}},
        }
        for rank, hit in enumerate(hits, 1)
    ]
    return json_text({"type": "FeatureCollection", "features": features})


def geometry_of(hit: Hit) -> "Geometry | None":
    from retrieval.areas import footprint

    return footprint(hit.bounds, hit.corners) if hit.bounds and hit.corners else None


class Format(NamedTuple):
    write: Callable[[Sequence[Hit]], str]
    media_type: str


FORMATS = {
    "json": Format(to_json, "application/json"),
    "csv": Format(to_csv, "text/csv"),
    "geojson": Format(to_geojson, "application/geo+json"),
}


def count_table(counts: "Counts") -> list[list[object]]:
    """The header, and then the rows."""
    header = [*counts.keys, "count", *["km2"] * any("km2" in row for row in counts.rows)]
    return [[*header], *([row.get(name) for name in header] for row in counts.rows)]


def _counts_to_geojson(counts: "Counts") -> str:
    features = [
        {"type": "Feature", "geometry": getattr(geometry, "__geo_interface__", None), "properties": row}
        for row, geometry in zip(counts.rows, counts.geometries or (), strict=True)
    ]
    return json_text({"type": "FeatureCollection", "features": features})


COUNT_FORMATS: dict[str, Callable[["Counts"], str]] = {
    "json": lambda counts: json_text(counts.rows),
    "csv": lambda counts: csv_text(count_table(counts)),
    "geojson": _counts_to_geojson,
}


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula; an apostrophe keeps it text."""
    if not isinstance(cell, str):
        return cell
    text = _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") or text[:1] == "\t" else text
