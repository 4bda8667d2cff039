"""Counting what a collection holds, and checking that it is whole."""

import json
from pathlib import Path
from typing import Any

from retrieval.errors import CollectionError
from retrieval.files import checksum
from retrieval.filters import Classes
from retrieval.store.catalog import Catalog
from retrieval.store.files import FileState
from retrieval.store.items import label_counts
from retrieval.store.layout import CATALOG, DATA, FIRST_BUILD, TARGETS


def summary(catalog: Catalog) -> dict[str, Any]:
    count = "SELECT count(*) FROM items WHERE target = ? AND file IS NOT NULL"
    models = {"scene_model": catalog.model("scene"), "region_model": catalog.model("region")}
    return {
        "files": catalog.value("SELECT count(*) FROM files WHERE state != ?", FileState.PARTIAL.value),
        **{target: catalog.value(count, target) for target in TARGETS},
        "class_counts": class_counts(catalog),
        "skipped": [dict(row) for row in catalog.db.execute("SELECT path, reason FROM skipped ORDER BY path")],
        "folder": str(catalog.imagery()),
        **{key: model and str(model) for key, model in models.items()},
        "options": catalog.meta("options"),
        "format": catalog.value("PRAGMA user_version"),
    }


def class_counts(catalog: Catalog) -> dict[str, int]:
    """The regions of each class, with those of its subclasses."""
    classes, labels = Classes(list(catalog.meta("classes", {})), catalog.meta("parents") or {}), label_counts(catalog)
    return {name: sum(labels.get(label, 0) for label in classes.covered_by(name)) for name in classes.names}


def is_intact(path: Path, expected: str) -> bool:
    return path.is_file() and checksum(path) == expected


def problems(catalog: Catalog) -> list[str]:
    """A line for each thing wrong, by the most thorough check."""
    return catalog_problems(catalog, thorough=True) or [
        f"{path} is {'damaged' if path.exists() else 'missing'}" for path in damaged_files(catalog)
    ]


def damaged_files(catalog: Catalog) -> list[Path]:
    """The data files that are missing or fail their checksum. A build can make these again."""
    return [path for path, expected in catalog.files().items() if not is_intact(path, expected)]


def catalog_problems(catalog: Catalog, thorough: bool = False) -> list[str]:
    """Damage to the catalog itself, which no build can repair. `thorough` also checks the large tables' indexes."""
    checks = ["integrity_check"] if thorough else ["quick_check", "integrity_check(segments)"]
    faults = [row[0] for check in checks for row in catalog.db.execute(f"PRAGMA {check}") if row[0] != "ok"]
    if faults:
        return [f"the catalog is damaged ({' '.join(faults[0].split())})"]
    try:
        settings = {key: json.loads(value) for key, value in catalog.db.execute("SELECT key, value FROM meta")}
        catalog.files()
    except (ValueError, TypeError, KeyError):
        return ["the catalog's settings cannot be read"]
    if missing := {"identity", "options", "folder", "scene_model", "next_id"} - settings.keys():
        return [f"the catalog has lost its {', '.join(sorted(missing))}"]
    return [f"the rows and the vectors of {target} disagree" for target in TARGETS if not _agree(catalog, target)]


def refuse_lost_catalog(folder: Path) -> None:
    """Raise if a collection whose catalog is missing or empty has vectors, which shows that it once had contents."""
    if not (folder / FIRST_BUILD).exists() and any((folder / DATA).glob("*.h5")):
        raise damaged_catalog(folder, [f"{CATALOG} is missing or empty"])


def damaged_catalog(folder: Path, faults: list[str]) -> CollectionError:
    return CollectionError(
        f"{folder}: {'; '.join(faults)}. Nothing was changed. Restore it from a copy, or index into a new collection "
        f"with another -o. Its models are in {folder / DATA}, and can be given to --model and --region-model."
    )


def _agree(catalog: Catalog, target: str) -> bool:
    """Whether the rows, live or deleted, are as many as the vectors, in all and in each segment's range of ids."""
    count = """SELECT (SELECT count(*) FROM items WHERE +target = ?1 AND id BETWEEN ?2 AND ?3)
        + (SELECT count(*) FROM deleted WHERE target = ?1 AND id BETWEEN ?2 AND ?3)"""
    total = "SELECT (SELECT count(*) FROM items WHERE target = ?1) + (SELECT count(*) FROM deleted WHERE target = ?1)"
    segments = catalog.segments(target)
    return catalog.value(total, target) == sum(segment.rows for segment in segments) and all(
        catalog.value(count, target, segment.first_id, segment.last_id) == segment.rows for segment in segments
    )
