"""Reading the catalog's items (images, captions and regions) and the files that they come from."""

import json
import struct
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from retrieval.query import Hit, UnknownId
from retrieval.store.catalog import Catalog

CORNERS = struct.Struct("<8d")

# An item's date. In a video with a clock, it is the time at which the item was first seen, in the video's time zone.
DATE = """coalesce(
    strftime('%Y-%m-%dT%H:%M:%S', substr(started, 1, 19), CAST(coalesce(since, time) AS INTEGER) || ' seconds')
        || substr(started, 20),
    acquired
)"""

# Each field of a hit that the catalog holds as one value, with its SQL.
_HIT_FIELDS = {
    "id": "items.id",
    "target": "target",
    "path": "files.path",
    "caption": """CASE target WHEN 'images' THEN (
        SELECT caption FROM items AS own WHERE own.target = 'captions' AND own.file = items.file LIMIT 1
    ) ELSE caption END""",
    "label": "label",
    "confidence": "confidence",
    "time": "time",
    "date": DATE,
    "first_seen": "since",
    "last_seen": "until",
}
_READ_HITS = f"""
    SELECT x0, y0, x1, y1, west, south, east, north, corners, {", ".join(_HIT_FIELDS.values())}
    FROM json_each(?) AS wanted CROSS JOIN items ON items.id = wanted.value LEFT JOIN files ON files.id = items.file
"""


class FileRecord(NamedTuple):
    id: int
    path: str
    stamp: str | None
    """Changes when the file does."""
    width: int
    height: int
    metres: float | None
    """The ground size of a pixel."""
    bounds: tuple[float, ...] | None
    date: str | None
    split: str | None


def read_hits(catalog: Catalog, scored: Iterable[tuple[int, float]]) -> list[Hit]:
    """The items with these ids and scores, in the same order."""
    scores, hits = dict(scored), []
    for row in catalog.db.execute(_READ_HITS, (json.dumps(list(scores)),)):
        values = dict(zip(_HIT_FIELDS, row[9:], strict=True))
        hits.append(
            Hit(
                **values,
                score=scores[values["id"]],
                builtin=True if values["path"] is None else None,
                box=None if row[0] is None else row[:4],
                bounds=None if row[4] is None else row[4:8],
                corners=row[8] and tuple(struct.iter_unpack("<2d", row[8])),
            )
        )
    return hits


def read_item(catalog: Catalog, id: int, field: str = "id") -> Hit:
    """`field` is the parameter to blame if there is no such item."""
    if not (hits := read_hits(catalog, [(id, 0.0)])):
        raise UnknownId(f"The collection has no id {id}.", field)
    return hits[0]


def read_file(catalog: Catalog, path: str | None) -> FileRecord | None:
    return next(iter(_read_files(catalog, "path = ?", path)), None)


def placed_files(catalog: Catalog) -> list[FileRecord]:
    """Those with a place on the map, coarsest first."""
    return _read_files(catalog, "bounds NOT NULL ORDER BY metres DESC")


def captions_of(catalog: Catalog, file: FileRecord) -> list[str]:
    rows = catalog.db.execute("SELECT caption FROM items WHERE target = 'captions' AND file = ?", (file.id,))
    return [caption for (caption,) in rows]


def regions_in(catalog: Catalog, file: FileRecord, time: float | None, box: Iterable[int], limit: int) -> list[Hit]:
    """The highest-confidence regions whose centres lie in a part of a file.

    With a `time`, they are the tracks that are in that frame of a video, each with its box and confidence there.
    """
    source = "items WHERE target = 'regions' AND" if time is None else "track_boxes WHERE time = :time AND"
    rows = catalog.db.execute(
        f"""SELECT {"id" if time is None else "region"}, x0, y0, x1, y1, confidence FROM {source} file = :file
        AND x0 + x1 BETWEEN 2 * :x0 AND 2 * :x1 AND y0 + y1 BETWEEN 2 * :y0 AND 2 * :y1
        ORDER BY confidence DESC LIMIT :limit""",
        {"file": file.id, "time": time, "limit": limit, **dict(zip(("x0", "y0", "x1", "y1"), box, strict=True))},
    )
    found = {row[0]: row for row in rows}
    hits = read_hits(catalog, [(id, 0.0) for id in sorted(found)])
    if time is None:
        return hits
    return [replace(hit, time=time, box=found[hit.id][1:5], confidence=found[hit.id][5]) for hit in hits]


def placed_items(catalog: Catalog, target: str) -> tuple[np.ndarray, np.ndarray]:
    """The ids [N], ascending, and corners [N, 4, 2] of the items that have a place on the map."""
    return read_corners(catalog, "target = ?", [target])


def read_corners(catalog: Catalog, where: str, values: Iterable[object]) -> tuple[np.ndarray, np.ndarray]:
    """Rows come joined into one value, which is several times quicker than one by one."""
    ids, corners, step = [np.empty(0, np.int64)], [np.empty(0)], 2**22  # A value may have 10^9 bytes.
    for start in range(0, (catalog.value("SELECT max(id) FROM items") or 0) + 1, step):
        sql = f"FROM items WHERE corners NOT NULL AND id BETWEEN {start} AND {start + step - 1} AND {where}"
        joined = f"SELECT group_concat(id), CAST(group_concat(corners, '') AS BLOB) {sql}"
        text, packed = catalog.db.execute(joined, list(values)).fetchone()
        if text:
            ids.append(np.fromstring(text, np.int64, sep=","))
            if len(packed) != CORNERS.size * len(ids[-1]):  # SQLite before 3.37 stops at the first zero byte.
                packed = b"".join(row[0] for row in catalog.db.execute(f"SELECT corners {sql}", list(values)))
            corners.append(np.frombuffer(packed, "<f8"))
    all_ids, all_corners = np.concatenate(ids), np.concatenate(corners).reshape(-1, 4, 2)
    if (np.diff(all_ids) > 0).all():
        return all_ids, all_corners
    order = np.argsort(all_ids, kind="stable")
    return all_ids[order], all_corners.take(order, 0)


def splits(catalog: Catalog) -> list[str]:
    return [row[0] for row in catalog.db.execute("SELECT DISTINCT split FROM files WHERE split NOT NULL ORDER BY 1")]


def dates(catalog: Catalog) -> list[str]:
    """Every day on which a file was acquired, in order."""
    sql = "SELECT DISTINCT substr(acquired, 1, 10) FROM files WHERE acquired NOT NULL ORDER BY 1"
    return [row[0] for row in catalog.db.execute(sql)]


def label_counts(catalog: Catalog) -> dict[str, int]:
    sql = "SELECT label, count(*) FROM items WHERE target = 'regions' AND label NOT NULL GROUP BY 1"
    return dict(catalog.db.execute(sql))


def _read_files(catalog: Catalog, where: str, *values: object) -> list[FileRecord]:
    sql = f"SELECT id, path, stamp, width, height, metres, bounds, acquired, split FROM files WHERE {where}"
    files = map(FileRecord._make, catalog.db.execute(sql, values))
    return [file._replace(bounds=file.bounds and tuple(json.loads(str(file.bounds)))) for file in files]
