"""The one writer of a collection. Files go to disk first; only the catalog's commit makes them count."""

import json
import math
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from retrieval.errors import CollectionError
from retrieval.files import checksum, replacing
from retrieval.imagery.georeference import Footprint
from retrieval.imagery.reader import PixelBox
from retrieval.models.registry import Kind, ModelSource
from retrieval.store.catalog import Catalog
from retrieval.store.health import catalog_problems, damaged_catalog, refuse_lost_catalog
from retrieval.store.items import CORNERS
from retrieval.store.layout import CATALOG, DATA, FIRST_BUILD, FORMAT, TARGETS, WRITER_LOCK
from retrieval.store.segment import Segment, open_segment, write_segment

ROWS_A_STATEMENT = 512
SECONDS_BETWEEN_COMMITS = 5.0
COMMITS_BEFORE_SLOWING = 50
"""Each commit makes a segment, which readers hold open, so a long build commits ever less often."""


class Writer:
    """Always inside a transaction: whatever has not been committed when it closes never happened."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.db = catalog, catalog.db
        if not catalog.version:
            refuse_lost_catalog(catalog.folder)
            (catalog.folder / FIRST_BUILD).touch()
        elif faults := catalog_problems(catalog):
            raise damaged_catalog(catalog.folder, faults)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = FULL")
        if catalog.version:
            self.db.execute("BEGIN IMMEDIATE")
        else:
            schema = files("retrieval.store").joinpath("schema.sql").read_text()
            self.db.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT};")
            self.set("identity", uuid.uuid4().hex)
        (catalog.folder / DATA).mkdir(exist_ok=True)
        self.next_id: int = catalog.meta("next_id", 1)
        self._commits = 0
        self._pending: dict[str, list[Segment]] = defaultdict(list)
        self._committed_changes, self._due = self.db.total_changes, math.inf

    def set(self, key: str, value: object) -> None:
        if self.catalog.meta(key) != json.loads(text := json.dumps(value)):
            self.db.execute("REPLACE INTO meta VALUES (?, ?)", (key, text))

    def add(self, target: str, rows: Sequence[dict[str, Any]], vectors: np.ndarray) -> None:
        """Rows are columns of `items`, the same ones for each."""
        if rows:
            ids = range(self.next_id, self.next_id + len(rows))
            self.insert("items", [{"id": id, "target": target, **row} for id, row in zip(ids, rows, strict=True)])
            block = Segment(np.arange(ids.start, ids.stop), vectors.astype(np.float16, copy=False))
            self._pending[target].append(block)
            self.next_id = ids.stop

    def insert(self, table: str, rows: Sequence[dict[str, Any]], verb: str = "INSERT") -> None:
        """Many rows to a statement and no empty column: sqlite3 is slow at each statement, and at each None."""
        filled = [name for name in rows[0] if any(row[name] is not None for row in rows)] if rows else []
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            some = rows[start : start + ROWS_A_STATEMENT]
            places = ", ".join([f"({', '.join('?' * len(filled))})"] * len(some))
            values = [row[name] for row in some for name in filled]
            self.db.execute(f"{verb} INTO {table} ({', '.join(filled)}) VALUES {places}", values)

    def delete(self, targets: Iterable[str], file: int | None, ids: range = range(2**62)) -> None:
        sql = "DELETE FROM items INDEXED BY items_of_file WHERE target = ? AND file IS ? AND id >= ? AND id < ?"
        self.db.executemany(sql, [(target, file, ids.start, ids.stop) for target in targets])

    def forget(self, file: int) -> None:
        self.delete(TARGETS, file)
        self.db.execute("DELETE FROM files WHERE id = ?", (file,))

    def skip(self, path: str, reason: str) -> None:
        self.db.execute("REPLACE INTO skipped VALUES (?, ?)", (path, reason))

    def add_segment(self, target: str, rows: int, dimension: int, blocks: Iterable[Segment]) -> None:
        path = self.catalog.data(f"{target}-{uuid.uuid4().hex[:12]}.h5")
        write_segment(path, rows, dimension, blocks)
        ids = open_segment(path, rows).ids
        record = (path.name, target, rows, int(ids[0]), int(ids[-1]), checksum(path))
        self.db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, NULL)", record)

    def keep_model(self, kind: Kind, source: ModelSource) -> None:
        """Copy a model in, so that the collection is still answered rightly when the original changes."""
        name = source.file and f"{kind}-{source.fingerprint[:12]}.safetensors"
        if source.file and name:
            with replacing(self.catalog.data(name)) as scratch:
                shutil.copyfile(source.file, scratch)
        self.set(f"{kind}_model", {"name": source.name, "fingerprint": source.fingerprint, "file": name})

    def commit_if_due(self) -> None:
        """The clock starts at the first work after a commit, since each needless segment must later be merged."""
        interval = SECONDS_BETWEEN_COMMITS * 2 ** (self._commits // COMMITS_BEFORE_SLOWING)
        self._due = min(self._due, time.monotonic() + interval)
        if time.monotonic() >= self._due:
            self.commit()

    def commit(self) -> None:
        for target, blocks in self._pending.items():
            whole = Segment(*map(np.concatenate, zip(*blocks, strict=True)))
            self.add_segment(target, len(whole.ids), whole.vectors.shape[1], [whole])
        self._pending.clear()
        self._commits += 1
        if self.db.total_changes != self._committed_changes:
            self.set("next_id", self.next_id)
            self.set("generation", uuid.uuid4().hex)
        self.db.execute("COMMIT")
        (self.catalog.folder / FIRST_BUILD).unlink(missing_ok=True)
        self.db.execute("BEGIN IMMEDIATE")
        self._committed_changes, self._due = self.db.total_changes, math.inf

    def sweep(self) -> None:
        """Remove the files that the last commit does not name. A reader keeps what it has mapped."""
        needed = self.catalog.files()
        if not all(path.exists() for path in needed):  # A file under another name may be the one that is missing.
            return
        for path in (self.catalog.folder / DATA).iterdir():
            if path not in needed and path.suffix in (".h5", ".faiss", ".safetensors", ".partial"):
                with suppress(OSError):  # Windows refuses while a reader has it; the next run tries again.
                    path.unlink()


@contextmanager
def writing(folder: Path) -> Iterator[Writer]:
    if folder.exists() and not (folder / CATALOG).is_file() and not _is_vacant(folder):
        refuse_lost_catalog(folder)
        raise CollectionError(f"{folder} exists and is not a skyseek collection. Choose another -o.")
    try:
        made = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder / WRITER_LOCK, timeout=0),
            closing(Catalog(folder, create=True)) as catalog,
            catalog.translate_errors(),
        ):
            try:
                writer = Writer(catalog)
                writer.sweep()
                yield writer
                writer.commit()
                writer.sweep()
            except BaseException:
                catalog.db.rollback()
                if made and not catalog.value("PRAGMA user_version"):  # A refused first build leaves nothing behind.
                    shutil.rmtree(folder, ignore_errors=True)
                raise
    except Timeout as error:
        raise CollectionError(f"Another `skyseek index` is writing to {folder}. Wait for it to end.") from error
    except OSError as error:
        raise CollectionError(
            f"Could not write {folder}: {error.strerror or error}. Its last commit stands, and a rerun goes on from it."
        ) from error


def place_columns(box: PixelBox | None, footprint: Footprint | None) -> dict[str, Any]:
    x0, y0, x1, y1 = box or (None,) * 4
    west, south, east, north = footprint.bounds if footprint else (None,) * 4
    corners = footprint and CORNERS.pack(*(degrees for corner in footprint.corners for degrees in corner))
    return dict(x0=x0, y0=y0, x1=x1, y1=y1, west=west, south=south, east=east, north=north, corners=corners)  # noqa: C408


def _is_vacant(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name in (WRITER_LOCK, ".DS_Store") for entry in folder.iterdir())
