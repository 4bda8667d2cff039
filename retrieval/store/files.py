"""The catalog's record of each indexed file: what a build compares a folder with."""

import json
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from retrieval.imagery.georeference import Bounds
from retrieval.store.catalog import Catalog


class FileState(StrEnum):
    COMPLETE = "complete"
    """Its rows show the version that its stamp names."""
    PARTIAL = "partial"
    """Its first version is only partly encoded."""
    STALE = "stale"
    """It must be encoded again: its vectors were damaged, or it changed while it was being read."""


class Progress(NamedTuple):
    """How much of a large file's new version is encoded, so that a build can resume in the middle of it."""

    version: str
    parts_done: int
    first_id: int
    """The file's rows from this id on belong to the new version."""


class FileRecord(NamedTuple):
    """A row of the table `files`."""

    id: int
    path: str
    state: FileState
    width: int
    height: int
    stamp: str | None = None
    digest: str | None = None
    tiling: Sequence[int] = ()
    metres: float | None = None
    bounds: Bounds | None = None
    acquired: str | None = None
    started: str | None = None
    split: str | None = None
    regions: str | None = None
    progress: Progress | None = None

    def as_row(self) -> tuple[Any, ...]:
        progress = self.progress and json.dumps(self.progress._asdict())
        bounds = self.bounds and json.dumps(self.bounds)
        changed: dict[str, Any] = {"tiling": str(list(self.tiling)), "bounds": bounds, "progress": progress}
        return self._replace(state=self.state.value, **changed)  # type: ignore[arg-type]


class Skipped(NamedTuple):
    """Why a file is not indexed."""

    reason: str
    version: str | None = None
    """Set where reading this version of the file again would give the same result."""


def has_files(catalog: Catalog) -> bool:
    return bool(catalog.value("SELECT 1 FROM files"))


def read_files(catalog: Catalog) -> dict[str, FileRecord]:
    """Every file by its path, in the order of their ids."""
    tilings: dict[str | None, list[int]] = {None: []}  # Few are distinct, and parsing each file's would be slow.
    records = {}
    for row in catalog.db.execute(f"SELECT {', '.join(FileRecord._fields)} FROM files ORDER BY id"):
        if row["tiling"] not in tilings:
            tilings[row["tiling"]] = json.loads(row["tiling"])
        records[row["path"]] = FileRecord(*row)._replace(
            state=FileState(row["state"]),
            tiling=tilings[row["tiling"]],
            bounds=row["bounds"] and tuple(json.loads(row["bounds"])),
            progress=row["progress"] and Progress(**json.loads(row["progress"])),
        )
    return records


def read_skipped(catalog: Catalog) -> dict[str, Skipped]:
    return {path: Skipped(*rest) for path, *rest in catalog.db.execute("SELECT path, reason, version FROM skipped")}


def read_captions(catalog: Catalog) -> dict[int | None, dict[int, str]]:
    """For each file's id, its captions by their ids. The built-in descriptions are under None."""
    captions: dict[int | None, dict[int, str]] = defaultdict(dict)
    for id, file, text in catalog.db.execute("SELECT id, file, caption FROM items WHERE target = 'captions'"):
        captions[file][id] = text
    return dict(captions)


def has_items(catalog: Catalog, target: str, file: int) -> bool:
    return bool(catalog.value("SELECT 1 FROM items WHERE target = ? AND file = ?", target, file))


def files_with(catalog: Catalog, target: str) -> set[int]:
    """The ids of the files that have at least one item of a target."""
    sql = "SELECT id FROM files WHERE EXISTS (SELECT 1 FROM items WHERE target = ? AND file = files.id)"
    return set(catalog.ids(sql, target).tolist())
