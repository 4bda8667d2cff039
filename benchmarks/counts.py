"""How long counts and filters take, beside the same count by SQL or by a polygon union.

    python -m benchmarks.counts WORK_FOLDER 100000 1000000

Each size is two generated collections, of regions in videos and of overlapping tiles. They are kept for later runs.
"First" is the first count after opening, which reads the catalog's columns; "again" is any later one.
"""

import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely

from benchmarks.measure import row
from retrieval import Collection
from retrieval.imagery.georeference import Footprint
from retrieval.models.registry import find_model
from retrieval.store.files import FileRecord, FileState
from retrieval.store.items import placed_items
from retrieval.store.writer import NewItem, writing

ITEMS_PER_FILE, TILES_ACROSS, SIDE, STRIDE = 10_000, 100, 0.004, 0.003
LABELS = ("car", "truck", "bus", "van", "motorcycle")
MAX_UNION = 100_000


def region(number, file):
    second = number % ITEMS_PER_FILE * 0.36
    return NewItem((0, 0, 9, 9), None, file, second, second, second + 2, None, LABELS[number % 7 % 5], number % 97 / 97)


def tile(number, file):
    down, across = divmod(number % ITEMS_PER_FILE, TILES_ACROSS)
    west = file % 10 * 0.28 + across * STRIDE
    south = 45 + file // 10 * 0.28 - down * STRIDE + across * STRIDE / 50
    corners = (west, south + SIDE), (west, south), (west + SIDE, south), (west + SIDE, south + SIDE)
    return NewItem((0, 0, 9, 9), Footprint((west, south, west + SIDE, south + SIDE), corners), file)


def make(path, target, size):
    """Counting never reads a vector, so these are short."""
    with writing(path) as writer:
        for kind in ("scene", "region"):
            writer.keep_model(kind, find_model(None, kind))
        writer.set("options", {"bands": None})
        writer.set("folder", [str(path.parent), None])
        writer.set("classes", dict.fromkeys(LABELS, ""))
        for file, first in enumerate(range(0, size, ITEMS_PER_FILE), 1):
            started = str(np.datetime64("2024-05-31T00:00:00") + 3600 * file)
            numbers = range(first, min(size, first + ITEMS_PER_FILE))
            items = [(region if target == "regions" else tile)(number, file) for number in numbers]
            places = np.array([item.footprint.bounds for item in items if item.footprint])
            bounds = (*places.min(0)[:2].tolist(), *places.max(0)[2:].tolist()) if len(places) else None
            record = FileRecord(file, f"{file}.tif", FileState.COMPLETE, 9, 9, bounds=bounds, started=started)
            writer.save_files([record])
            writer.add_items(target, items, np.ones((len(items), 1)))
        writer.commit()


def milliseconds(work):
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def measure(title, path, options, peer, work=Collection.count):
    with Collection.open(path, "cpu") as collection:
        first, *again = (milliseconds(lambda: work(collection, **options)) for _ in range(3))
    other = peer and milliseconds(lambda: peer(path))
    row(title, first, min(again), other or "", other / first if other else "")


def by_sql(keys, where="1"):
    def run(path):
        with closing(sqlite3.connect(path / "skyseek.sqlite")) as db:
            tables = "items JOIN files ON files.id = file"
            db.execute(f"SELECT count(*) FROM {tables} WHERE target = 'regions' AND {where} GROUP BY {keys}").fetchall()

    return run


def by_union(path):
    with Collection.open(path, "cpu") as collection, collection.reading() as reader:
        return shapely.union_all(shapely.polygons(placed_items(reader.catalog, "images")[1])).area


if __name__ == "__main__":
    import retrieval.coverage  # noqa: F401 (so that no import is timed)

    (work := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    hour = "strftime('%Y-%m-%dT%H', started, since || ' seconds')"
    fields = [shapely.Point(0.3 + n % 10 * 0.03, 44.73 + n // 10 * 0.03).buffer(0.01) for n in range(100)]
    features = [{"type": "Feature", "geometry": field.__geo_interface__} for field in fields]
    areas = {"type": "FeatureCollection", "features": features}
    row("count", "first, ms", "again, ms", "peer, ms", "peer / first")
    for size in map(int, sys.argv[2:]):
        regions, images = (work / f"{target}-{size}.sky" for target in ("regions", "images"))
        for path, target in ((regions, "regions"), (images, "images")):
            if not path.exists():
                make(path, target, size)
        measure(f"{size:,} regions by label", regions, {}, by_sql("label"))
        measure("by file", regions, {"by": "file"}, by_sql("path"))
        measure("by hour and label", regions, {"by": ["hour", "label"]}, by_sql(f"{hour}, label"))
        measure("trucks by hour", regions, {"by": "hour", "label": "truck"}, by_sql(hour, "label = 'truck'"))
        measure(f"{size:,} tiles, with km2", images, {"target": "images"}, by_union if size <= MAX_UNION else None)
        measure("by file, with km2", images, {"target": "images", "by": "file"}, None)
        measure("in 100 polygons, with km2", images, {"target": "images", "by": "area", "within": areas}, None)
        measure("a search by label", regions, {"target": "regions", "label": "truck"}, None, Collection.search)
        measure("a search in one polygon", images, {"within": fields[0]}, None, Collection.search)
