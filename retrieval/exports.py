"""Hits as JSON, CSV and GeoJSON."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

from retrieval.store.items import Hit

_COLUMNS = ("id", "score", "path", "caption", "label", "confidence", "time", "builtin")
CSV_HEADER = ("rank", *_COLUMNS, "x0", "y0", "x1", "y1", "west", "south", "east", "north")


def to_json(hits: Sequence[Hit]) -> str:
    return json.dumps([hit.as_json() for hit in hits], ensure_ascii=False) + "\n"


def csv_rows(hits: Sequence[Hit]) -> list[list[object]]:
    return [
        [rank, *(getattr(hit, column) for column in _COLUMNS), *(hit.box or [None] * 4), *(hit.bounds or [None] * 4)]
        for rank, hit in enumerate(hits, 1)
    ]


def to_csv(hits: Sequence[Hit]) -> str:
    return csv_text([CSV_HEADER, *csv_rows(hits)])


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([map(_inert, row) for row in rows])
    return file.getvalue()


def to_geojson(hits: Sequence[Hit]) -> str:
    """A hit with no place is a feature with no geometry."""
    features = [
        {
            "type": "Feature",
            "id": hit.id,
            "geometry": _geometry(hit),
            "properties": {"rank": rank, **{key: value for key, value in hit.as_json().items() if key != "corners"}},
        }
        for rank, hit in enumerate(hits, 1)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False) + "\n"


EXPORTS = {"json": to_json, "csv": to_csv, "geojson": to_geojson}


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula; an apostrophe keeps it text."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r"))
        else cell
    )


def _geometry(hit: Hit) -> dict[str, Any] | None:
    if not hit.bounds or not hit.corners:
        return None
    west, south, east, north = hit.bounds
    # Around a pole or the whole Earth, four corners say nothing.
    ring = [(west, north), (west, south), (east, south), (east, north)] if east - west == 360 else list(hit.corners)
    if sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in _sides([(x - ring[0][0], y - ring[0][1]) for x, y in ring])) < 0:
        ring.reverse()  # GeoJSON's outer rings run anticlockwise.
    if west <= east:
        return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    halves = [_cut_at_antimeridian(ring, -1), [(x - 360, y) for x, y in _cut_at_antimeridian(ring, 1)]]
    return {"type": "MultiPolygon", "coordinates": [[[*half, half[0]]] for half in halves if len(half) >= 3]}


Ring = list[tuple[float, float]]


def _sides(ring: Ring) -> Iterable[tuple[tuple[float, float], tuple[float, float]]]:
    return zip(ring, ring[1:] + ring[:1], strict=True)


def _cut_at_antimeridian(ring: Ring, side: int) -> Ring:
    """The part of a ring west (-1) or east (1) of longitude 180."""
    kept = []
    for (x0, y0), (x1, y1) in _sides(ring):
        if side * (x0 - 180) >= 0:
            kept.append((x0, y0))
        if (x0 - 180) * (x1 - 180) < 0:
            kept.append((180.0, y0 + (y1 - y0) * (180 - x0) / (x1 - x0)))
    return kept
