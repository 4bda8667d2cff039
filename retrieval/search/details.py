"""All that a collection knows of one item."""

from dataclasses import dataclass

import numpy as np

from retrieval.imagery.reader import PixelBox
from retrieval.query import Query
from retrieval.search.reader import Reader
from retrieval.store.catalog import Catalog
from retrieval.store.items import Hit, read_hits, read_item

LARGEST_SHOWN_WHOLE = 4096
MOST_OBJECTS = 500


@dataclass(frozen=True)
class Details:
    item: Hit
    width: int | None = None
    height: int | None = None
    view: PixelBox | None = None
    """The part of the file that shows the item in its surroundings."""
    split: str | None = None
    acquired: str | None = None
    captions: tuple[str, ...] = ()
    matching_captions: tuple[Hit, ...] = ()
    objects: tuple[Hit, ...] = ()


def details_of(reader: Reader, id: int) -> Details:
    catalog, item = reader.catalog, read_item(reader.catalog, id)
    if not (view := view_of(catalog, item)):
        return Details(item)
    file = catalog.db.execute("SELECT * FROM files WHERE path = ?", (item.path,)).fetchone()
    captions = catalog.db.execute("SELECT caption FROM items WHERE target = 'captions' AND file = ?", (file["id"],))
    objects = catalog.ids(
        """SELECT id FROM items WHERE target = 'regions' AND file = ? AND time IS ?
        AND x0 + x1 BETWEEN 2 * ?3 AND 2 * ?5 AND y0 + y1 BETWEEN 2 * ?4 AND 2 * ?6
        ORDER BY confidence DESC LIMIT ?7""",
        *(file["id"], item.time, *view, MOST_OBJECTS),
    )
    matching = (
        reader.answer([Query(like=[id], target="captions", k=5, distinct=True)])[0].hits
        if item.target == "images"
        else []
    )
    return Details(
        *(item, file["width"], file["height"], view, file["split"], file["acquired"]),
        captions=tuple(dict.fromkeys(row[0] for row in captions)),
        matching_captions=tuple(matching),
        objects=tuple(read_hits(catalog, [(region, 0.0) for region in objects.tolist()])),
    )


def view_of(catalog: Catalog, item: Hit) -> PixelBox | None:
    """The whole file or, in a large scene, the item's neighbourhood."""
    row = catalog.db.execute("SELECT width, height FROM files WHERE path = ?", (item.path,)).fetchone()
    if not row:
        return None
    width, height = row
    if not item.box or max(width, height) <= LARGEST_SHOWN_WHOLE:
        return 0, 0, width, height
    low, high = np.reshape(item.box, (2, 2))
    extent = np.minimum(max(512, 5 * (high - low).max()), (width, height))
    x, y = np.clip((low + high - extent) // 2, 0, (width, height) - extent).tolist()
    return x, y, x + int(extent[0]), y + int(extent[1])
