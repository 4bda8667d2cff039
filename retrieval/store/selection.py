"""Finding the items that pass a filter's conditions."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from retrieval.filters import CatalogCondition, Compare, Contains, Touches
from retrieval.store.catalog import Catalog
from retrieval.store.files import FileState
from retrieval.store.items import DATE, read_corners, read_hits


class Field(NamedTuple):
    sql: str
    of_file: bool = False
    description: str | None = None
    """Given if some items lack the field. A filter on it then reports how many it left out."""
    in_video: str | None = None
    """For a field of the file that changes in the course of a video, its SQL for an item there."""

    @property
    def of_item(self) -> str:
        """Its SQL where the item is joined with its file."""
        return f"CASE WHEN items.time IS NULL THEN {self.sql} ELSE {self.in_video} END" if self.in_video else self.sql


# The minute at which an item was first seen. A video without a clock gives hours and minutes from its start.
_SECONDS = "CAST(coalesce(items.since, items.time, 0) AS INTEGER)"
_CLOCK = f"""(SELECT CASE
    WHEN length(coalesce(started, acquired)) > 10
        THEN strftime('%Y-%m-%dT%H:%M', substr(coalesce(started, acquired), 1, 19), {_SECONDS} || ' seconds')
    WHEN items.time NOT NULL THEN printf('%02d:%02d %s', {_SECONDS} / 3600, {_SECONDS} / 60 % 60, acquired)
    ELSE acquired
END FROM files WHERE files.id = items.file)"""

FIELDS = {
    "path": Field("path", of_file=True),
    "split": Field("split", of_file=True, description="split"),
    "date": Field(
        "substr(acquired, 1, 10)", of_file=True, description="acquisition date", in_video=f"substr({DATE}, 1, 10)"
    ),
    "clock": Field(_CLOCK),
    "label": Field("label"),
    "confidence": Field("confidence"),
    "size": Field("max(x1 - x0, y1 - y0)"),
    "west": Field("west", description="place on the map"),
    "south": Field("south"),
    "east": Field("east + 360 * (east < west)"),  # It runs past 180 across the antimeridian.
    "north": Field("north"),
}

# The id and label of each region of an image. A tile has those whose centres it holds, and a frame its tracks.
REGIONS_OF_IMAGE = """(
    SELECT id, label FROM items AS own WHERE items.time IS NULL AND own.target = 'regions' AND own.file = items.file
        AND own.y0 + own.y1 BETWEEN 2 * coalesce(items.y0, 0) AND 2 * coalesce(items.y1, 1e9)
        AND own.x0 + own.x1 BETWEEN 2 * coalesce(items.x0, 0) AND 2 * coalesce(items.x1, 1e9)
    UNION ALL
    SELECT id, label FROM track_boxes AS seen CROSS JOIN items AS own ON own.id = seen.region
    WHERE items.time NOT NULL AND seen.file = items.file AND seen.time = items.time
)"""
_OF_FILE = "file IN (SELECT id FROM files WHERE {})"  # So SQLite tests each file once, and not each of its tiles.
_PLACED = f"state = '{FileState.COMPLETE.value}' AND bounds NOT NULL"
"""A file whose images and regions all lie within its bounds, so that a place filter need not read them to skip them."""
_WEST, _SOUTH, _EAST, _NORTH = (f"json_extract(bounds, '$[{place}]')" for place in range(4))
# Bounds come from a few points of a curved outline, hence the margin. Files across the antimeridian are never skipped.
_MARGIN = f"0.05 * max({_EAST} - {_WEST}, {_NORTH} - {_SOUTH})"
_AWAY = f"{_WEST} <= {_EAST} AND max({_SOUTH} - ?, ? - {_NORTH}, {_WEST} - ?, ? - {_EAST}) > {_MARGIN}"
_AMONG = "IN (SELECT value FROM json_each(?))"
_WANTED = "json_each(?) AS wanted CROSS JOIN items ON items.id = wanted.value"
_REGION_COUNT = f"(SELECT count(*) FROM {REGIONS_OF_IMAGE} AS region WHERE label {_AMONG} OR id {_AMONG})"


def select(catalog: Catalog, target: str, conditions: Sequence[CatalogCondition]) -> np.ndarray:
    """The ids that pass every condition, ascending."""
    clauses = [("target = ?", [target]), *map(_clause, conditions)]
    where, values = " AND ".join(sql for sql, _ in clauses), [value for _, some in clauses for value in some]
    if not (areas := [condition.area for condition in conditions if isinstance(condition, Touches)]):
        return catalog.ids(f"SELECT id FROM items WHERE {where}", *values)
    from retrieval.areas import WIDE_DEGREES, outline, touching

    ids, outlines = read_corners(catalog, where, values)
    wide = np.flatnonzero(np.abs(outlines[:, 2:, 0] - outlines[:, :2, 0]).max(1, initial=0) > WIDE_DEGREES)
    for row, hit in zip(wide, read_hits(catalog, [(id, 0.0) for id in ids[wide].tolist()]), strict=True):
        outlines[row] = outline(hit.bounds or (), hit.corners or ())
    return np.asarray(ids[np.all([touching(area, outlines) for area in areas], axis=0)])


def count_lacking(catalog: Catalog, target: str, conditions: Sequence[CatalogCondition]) -> dict[str, int]:
    """For each field that the conditions need, by its description, how many items do not have it."""
    names = ["west" if isinstance(one, Touches) else one.field for one in conditions if not isinstance(one, Contains)]
    counts = {}
    for field in dict.fromkeys(FIELDS[name] for name in names):
        if field.description:
            lacks = f"{field.sql} IS NULL"
            # Asked apart, each of these is answered from the index of files.
            wheres = ["file IS NULL", _OF_FILE.format(lacks)]
            if not field.of_file:
                wheres = [lacks] if target == "captions" else [f"{_OF_FILE.format(f'NOT ({_PLACED})')} AND {lacks}"]
            count = "SELECT count(*) FROM items WHERE target = ? AND "
            counts[field.description] = sum(catalog.value(count + where, target) for where in wheres)
    return {description: count for description, count in counts.items() if count}


def confidences(catalog: Catalog, ids: np.ndarray) -> np.ndarray:
    return _numbers(catalog, ids, "coalesce(confidence, 1)")


def region_counts(catalog: Catalog, ids: np.ndarray, counted: Sequence[Contains]) -> np.ndarray:
    """For each image, how many of its regions any of these conditions counts."""
    labels, regions = [label for one in counted for label in one.labels], [id for one in counted for id in one.regions]
    return _numbers(catalog, ids, _REGION_COUNT, json.dumps(labels), json.dumps(regions))


def regions_of_images(catalog: Catalog, ids: np.ndarray) -> list[list[int]]:
    """For each image, the ids of its regions."""
    sql = f"SELECT json_group_array(json((SELECT json_group_array(id) FROM {REGIONS_OF_IMAGE}))) FROM {_WANTED}"
    regions: list[list[int]] = json.loads(catalog.value(sql, json.dumps(ids.tolist())))
    return regions


def read_fields(catalog: Catalog, target: str, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Each item's id, followed by these of its `FIELDS`, in order of id."""
    columns = ", ".join(FIELDS[name].of_item for name in names)
    sql = f"SELECT items.id, {columns} FROM items LEFT JOIN files ON files.id = file WHERE target = ? ORDER BY 1"
    return map(tuple, catalog.db.execute(sql, (target,)))


def _numbers(catalog: Catalog, ids: np.ndarray, sql: str, *values: object) -> np.ndarray:
    text = catalog.value(f"SELECT group_concat({sql}) FROM {_WANTED}", *values, json.dumps(ids.tolist()))
    return np.fromstring(text or "", float, sep=",")


def _clause(condition: CatalogCondition) -> tuple[str, Sequence[object]]:
    match condition:
        case Contains(labels, fewest, most, regions):
            return f"{_REGION_COUNT} BETWEEN ? AND ?", [json.dumps(labels), json.dumps(regions), fewest, most]
        case Touches(area):
            # Only the area's bounds are tested here. An item across the antimeridian also lies a turn to the west.
            west, south, east, north = area.bounds
            end = FIELDS["east"].sql
            spans = f"(west <= ? AND {end} >= ? OR {end} >= ?)"
            near, edges = _OF_FILE.format(f"NOT ({_PLACED} AND {_AWAY})"), [north, south, east, west]
            return f"{near} AND south <= ? AND north >= ? AND {spans}", [*edges, *edges, west + 360]
        case Compare(name, operator, value):
            field = FIELDS[name]
            if operator == "matches":
                lowered = "lower" if value.isascii() else "casefold"  # SQLite's own is faster, but knows only ASCII.
                sql, value = f"('/' || {lowered}({field.sql}) || '/') GLOB ?", f"*/{value}/*"
            elif operator == "during":
                sql, value = f"(' ' || {field.sql} || ' ') GLOB ?", f"* {value}[T: ]*"
            elif operator == "in":
                sql, value = f"{field.sql} {_AMONG}", json.dumps(value)
            else:
                sql = f"{field.sql} {operator} ?"
            if field.in_video:
                in_video = f"(SELECT {field.in_video} FROM files WHERE files.id = items.file) {operator} ?"
                # Only a video with a clock is tested item by item. For the rest, the index of files is enough.
                clocked = _OF_FILE.format("started NOT NULL")
                candidates = _OF_FILE.format(f"started NOT NULL OR {sql}")
                return f"{candidates} AND (NOT {clocked} OR {in_video})", [value, value]
            return _OF_FILE.format(sql) if field.of_file else sql, [value]
