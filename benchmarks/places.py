"""Polygon and change queries on a million tiles.

python -m benchmarks.places RASTERS UCM WORK [TILES]

One trial of `benchmarks.changes` is indexed: a scene on two dates, with pasted edits. VRTs repeat the two files over a
grid of places, and each copy gets the scene's vectors with a little noise. The collection is kept in WORK.

Each query is timed in a newly opened collection, after one text query has loaded the model. It is then timed again
with another text or place. Seconds are by the clock, and CPU seconds are summed over the cores.
"""

import logging
import math
import sys
import time
from pathlib import Path

import numpy as np
import rasterio
import shapely

from benchmarks.changes import Trial
from benchmarks.measure import row
from indexer import build
from indexer.building.executors import Models
from indexer.building.search_index import update_search_index
from retrieval import Collection
from retrieval.imagery.georeference import Footprint
from retrieval.models.protocol import unit
from retrieval.store.files import FileRecord, FileState
from retrieval.store.writer import NewItem, writing

STEP = 0.0106
"""Degrees from one copy to the next."""


class InDegrees(Trial):
    """Both dates stay in degrees, so that a copy is moved by adding to its coordinates."""

    def regridded(self, image, grid, crs, utm):
        return image[90:, 70:], grid * rasterio.Affine.translation(70, 90)

    def save(self, path, image, grid, crs, date):
        super().save(path, image, grid, "EPSG:4326", date)


def write_vrt(path, source, size, grid):
    file = f'<SourceFilename relativeToVRT="1">{source}</SourceFilename>'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><NoDataValue>0</NoDataValue>'
        f"<SimpleSource>{file}<SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = f"<SRS>EPSG:4326</SRS><GeoTransform>{','.join(map(repr, grid.to_gdal()))}</GeoTransform>"
    path.write_text(f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}">{place}{bands}</VRTDataset>')


def write_collection(rasters, ucm, path, tiles):
    (folder := path.with_suffix("")).mkdir(parents=True, exist_ok=True)
    InDegrees(ucm, 0, "train").write(rasters / "spacenet_vegas.tif", "vegas", folder, 3, directed=False)
    build(folder, path)
    scenes, random = [], np.random.default_rng(0)
    with Collection.open(path) as collection:
        for source in sorted(folder.glob("*.tif")):
            with rasterio.open(source) as file:
                hits, (_, vectors) = collection.search(path=source.name, k=tiles), collection.vectors(path=source.name)
                scenes.append((source.name, (file.width, file.height), file.transform, hits, vectors))
    copies = math.ceil(tiles / sum(len(scene[3]) for scene in scenes))
    noise, across = random.normal(0, 0.004, (4096, vectors.shape[1])).astype(np.float32), math.ceil(copies**0.5)
    with writing(path) as writer:
        for number, (copy, scene) in enumerate((copy, scene) for scene in scenes for copy in range(1, copies)):
            (source, size, grid, hits, vectors), id = scene, number + 10
            x, y = STEP * (copy % across), STEP * (copy // across)
            write_vrt(folder / f"{id}.vrt", source, size, rasterio.Affine.translation(x, y) * grid)
            writer.save_files([FileRecord(id, f"{id}.vrt", FileState.COMPLETE, *size, acquired=hits[0].date)])
            bounds = (np.array([hit.bounds for hit in hits]) + (x, y) * 2).tolist()
            corners = (np.array([hit.corners for hit in hits]) + np.array([x, y])).tolist()
            items = [NewItem(hit.box, Footprint(*place), id) for hit, *place in zip(hits, bounds, corners, strict=True)]
            writer.add_items("images", items, unit(vectors + noise[random.integers(4096, size=len(hits))]))
        writer.commit()
        update_search_index(writer, "images", Models({"scene": writer.catalog.model("scene")}))


def star(centre, radius):
    """A jagged polygon of 2,000 vertices."""
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    reach = radius * (1 + 0.15 * np.sin(9 * angles) + 0.02 * np.sin(150 * angles))
    return shapely.Polygon(centre + reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))


def timed(collection, **query):
    clock, cpu = time.perf_counter(), time.process_time()
    assert len(collection.search(**query)) == 10
    return time.perf_counter() - clock, time.process_time() - cpu


def main(rasters, ucm, work, tiles=1_000_000):
    logging.disable()
    if not (path := Path(work) / f"places-{tiles}.sky").exists():
        write_collection(Path(rasters), Path(ucm), path, int(tiles))
    with Collection.open(path) as collection:
        count, [corner] = collection.info()["images"], collection.search(path="vegas_later.tif", k=1)
        side = STEP * math.sqrt(collection.info()["files"] / 2)
    centre = np.array(corner.corners[0]) + side / 2
    small, large = star(centre, side / 18), star(centre, side / 2)
    queries = {
        "a polygon around 1%": [{"text": text, "within": small} for text in ("a road", "cars")],
        "a polygon around 75%": [{"text": text, "within": large} for text in ("a road", "cars")],
        "--changed": [{"changed": True}, {"changed": True, "within": small}],
        "--was --now": [{"was": "a road", "now": "buildings"}, {"was": "desert", "now": "airplanes"}],
    }
    row(f"{count:,} tiles", "first, seconds", "CPU seconds", "next, seconds", "CPU seconds")
    for name, (first, then) in queries.items():
        with Collection.open(path, "cpu") as collection:
            collection.search("a harbor")
            row(name, *timed(collection, **first), *timed(collection, **then))


if __name__ == "__main__":
    main(*sys.argv[1:])
