"""Reading the catalog's items: images, captions and regions."""

import json
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from retrieval.errors import QueryError
from retrieval.imagery.georeference import Bounds, Corners
from retrieval.imagery.reader import PixelBox
from retrieval.store.catalog import Catalog

CORNERS = struct.Struct("<8d")

# A region belongs to the image or tile that holds its centre, at a time when it was in view.
REGION_IN_IMAGE = """
    region.target = 'regions' AND region.file = items.file
    AND region.y0 + region.y1 BETWEEN 2 * coalesce(items.y0, 0) AND 2 * coalesce(items.y1, 1e9)
    AND region.x0 + region.x1 BETWEEN 2 * coalesce(items.x0, 0) AND 2 * coalesce(items.x1, 1e9)
    AND (items.time IS NULL OR items.time BETWEEN region.since AND region.until)
"""


@dataclass(frozen=True)
class Hit:
    """One result. A field that does not apply is None."""

    id: int
    score: float
    target: str
    """`images`, `captions` or `regions`."""
    path: str | None
    """Relative to the indexed folder."""
    caption: str | None = None
    label: str | None = None
    confidence: float | None = None
    box: PixelBox | None = None
    bounds: Bounds | None = None
    corners: Corners | None = None
    time: float | None = None
    """Seconds into a recording."""
    builtin: bool | None = None
    """True for a description that ships with skyseek, where the folder has no captions."""

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None or key == "path"}


def read_hits(catalog: Catalog, scored: Iterable[tuple[int, float]]) -> list[Hit]:
    scores = dict(scored)
    rows = catalog.db.execute(
        """
        SELECT items.id, target, files.path, label, confidence, time, corners, x0, y0, x1, y1, west, south, east, north,
            CASE target WHEN 'images' THEN (
                SELECT caption FROM items AS own WHERE own.target = 'captions' AND own.file = items.file LIMIT 1
            ) ELSE caption END
        FROM json_each(?) AS wanted CROSS JOIN items ON items.id = wanted.value LEFT JOIN files ON files.id = items.file
        """,
        (json.dumps(list(scores)),),
    )
    hits = []
    for id, target, path, label, confidence, time, packed, *numbers, caption in rows:
        box, bounds = (None if part[0] is None else tuple(part) for part in (numbers[:4], numbers[4:]))
        corners = packed and tuple(struct.iter_unpack("<2d", packed))
        builtin = True if path is None else None
        hits.append(Hit(id, scores[id], target, path, caption, label, confidence, box, bounds, corners, time, builtin))
    return hits


def read_item(catalog: Catalog, id: int, field: str = "id") -> Hit:
    if not (hits := read_hits(catalog, [(id, 0.0)])):
        raise UnknownId(f"The collection has no id {id}.", field)
    return hits[0]


class UnknownId(QueryError):
    """An id that the collection never had, or has dropped."""
