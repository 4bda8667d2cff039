"""Making test files, and reading a collection back without the search engine."""

import json
import sqlite3
from contextlib import closing
from functools import cache

import h5py
import numpy as np
import rasterio
from rasterio.transform import from_origin

from indexer.sample import draw_scene

UTM = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_000_000, 0.5, 0.5)}


@cache
def scene(seed=0, kind=None, size=96):
    return draw_scene(9000 + seed, kind, size).image


def save(path, seed=0, kind=None, size=96, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    scene(seed, kind, size).save(path, **options)
    return path


def bands_of(image):
    return np.asarray(image).transpose(2, 0, 1)


def write_raster(path, bands, colours=None, tags=None, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    profile = {"driver": "GTiff", **UTM, **profile}
    with rasterio.open(path, "w", width=width, height=height, count=count, dtype=bands.dtype, **profile) as file:
        if colours:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours]
        file.write(bands)
        file.update_tags(**tags or {})
    return path


def write_captions(folder, captions, split="train"):
    images = [
        {"filename": name, "split": split, "sentences": [{"raw": text} for text in texts]}
        for name, texts in captions.items()
    ]
    (folder / "dataset.json").write_text(json.dumps({"images": images}))


def stored(collection, target="images"):
    """Each live id's (path, box, caption) and vector, by the documented format alone."""
    with closing(sqlite3.connect(collection / "skyseek.sqlite")) as db:
        vectors = {}
        for (name,) in db.execute("SELECT name FROM segments WHERE target = ?", (target,)):
            with h5py.File(collection / "data" / name) as file:
                vectors |= dict(zip(file["ids"][:].tolist(), file["vectors"][:].astype(float), strict=True))
        sql = "SELECT items.id, path, x0, y0, x1, y1, caption FROM items LEFT JOIN files ON file = files.id"
        rows = db.execute(f"{sql} WHERE target = ? ORDER BY 1", (target,))
        return {id: ((path, tuple(box), caption), vectors[id]) for id, path, *box, caption in rows}


def contents(collection):
    """All that a collection holds but its ids, for comparing two."""
    items = [*stored(collection).values(), *stored(collection, "captions").values()]
    return sorted((repr(key), vector.tobytes()) for key, vector in items)


def ids_by_path(collection):
    return {key[0]: id for id, (key, _) in stored(collection).items()}


def brute_force(collection, query, target="images"):
    scores = {id: round(float(vector @ query), 7) for id, (_, vector) in stored(collection, target).items()}
    return sorted(scores, key=lambda id: (-scores[id], id))


def difference(one, other):
    return np.abs(np.asarray(one, float)[..., :3] - np.asarray(other, float)[..., :3]).mean()
