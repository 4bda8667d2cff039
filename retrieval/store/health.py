"""Counting what a collection holds, and checking that it is whole."""

from pathlib import Path
from typing import Any

import numpy as np

from retrieval.files import checksum
from retrieval.store.catalog import Catalog
from retrieval.store.layout import TARGETS
from retrieval.store.segment import open_segment


def summary(catalog: Catalog) -> dict[str, Any]:
    count = "SELECT count(*) FROM items WHERE target = ? AND file IS NOT NULL"
    models = {"scene_model": catalog.model("scene"), "region_model": catalog.model("region")}
    return {
        "files": catalog.value("SELECT count(*) FROM files WHERE stamp IS NOT NULL"),
        **{target: catalog.value(count, target) for target in TARGETS},
        "skipped": [dict(row) for row in catalog.db.execute("SELECT path, reason FROM skipped ORDER BY path")],
        "folder": str(catalog.imagery()),
        **{key: model and str(model) for key, model in models.items()},
        "options": catalog.meta("options"),
        "format": catalog.value("PRAGMA user_version"),
    }


def is_intact(path: Path, expected: str) -> bool:
    return path.is_file() and checksum(path) == expected


def problems(catalog: Catalog) -> list[str]:
    """A line for each thing wrong."""
    found = [f"the catalog: {row[0]}" for row in catalog.db.execute("PRAGMA integrity_check") if row[0] != "ok"]
    segments = catalog.segments()
    damaged = [path for path, expected in catalog.files().items() if not is_intact(path, expected)]
    found += [f"{path} is {'damaged' if path.exists() else 'missing'}" for path in damaged]
    for target in TARGETS:
        paths = {catalog.data(segment.name): segment.rows for segment in segments if segment.target == target}
        if not any(path in damaged for path in paths):
            stored = np.concatenate([np.empty(0, int), *(open_segment(path, rows).ids for path, rows in paths.items())])
            listed = "SELECT id FROM items WHERE target = ?1 UNION ALL SELECT id FROM deleted WHERE target = ?1"
            if not np.array_equal(stored, catalog.ids(listed, target)):
                found.append(f"the rows and the vectors of {target} disagree")
    return found
