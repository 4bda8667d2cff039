"""The SQLite catalog: the one place where a change to a collection commits."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from retrieval.errors import CollectionError
from retrieval.location import locate
from retrieval.models.registry import Kind, ModelSource
from retrieval.store.layout import CATALOG, DATA, FORMAT
from retrieval.store.migrations import begin_reading

_ADVICE = {
    ("SQLITE_CORRUPT", "SQLITE_NOTADB"): " Restore it from a copy, or index into a new collection.",
    ("SQLITE_FULL", "SQLITE_IOERR"): " Check the disk's free space. The last commit stands.",
}


@dataclass(frozen=True)
class FaissFile:
    name: str
    checksum: str
    nprobe: int
    shortlist: int
    """How many candidates are scored again for the first hits."""
    recall: float


@dataclass(frozen=True)
class SegmentFile:
    name: str
    target: str
    rows: int
    first_id: int
    last_id: int
    checksum: str
    faiss: FaissFile | None


class _Stamp(NamedTuple):
    file: tuple[int, int]
    modified: tuple[int, int]
    log_bytes: int


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    try:
        log_bytes = os.stat(f"{path}-wal").st_size
    except OSError:
        log_bytes = 0
    return _Stamp((status.st_dev, status.st_ino), (status.st_mtime_ns, status.st_size), log_bytes)


class Catalog:
    """One connection. It may move between threads, but serves one at a time."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder, self._path = folder, folder / CATALOG
        if not create and not self._path.is_file():
            problem = "is not a skyseek collection" if folder.exists() else "does not exist"
            raise CollectionError(f"{folder} {problem}. Make one with `skyseek index FOLDER -o {folder}`.")
        self._opened_as, self._immutable = _stamp(self._path), False
        with self.translate_errors():
            try:
                self._connect("rwc" if create else "rw")
            except sqlite3.OperationalError:
                # On a read-only or full disk SQLite cannot make its shared-memory file. If the write-ahead log is
                # empty, the main file is the whole catalog, and can be read without one for as long as it is unchanged.
                if create or not self._opened_as or self._opened_as.log_bytes:
                    raise
                self._immutable = True
                self._connect("ro&immutable=1")
        if self.version > FORMAT:
            raise CollectionError(
                f"{folder} has format {self.version}, newer than this skyseek's {FORMAT}. Upgrade skyseek."
            )
        if not self.version and not create:
            raise CollectionError(f"{folder} has nothing committed yet. Run `skyseek index` to build it.")

    def _connect(self, mode: str) -> None:
        address = f"{self._path.absolute().as_uri()}?mode={mode}"
        self.db = sqlite3.connect(address, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            self.db.row_factory = sqlite3.Row
            self.version: int = self.value("PRAGMA user_version")
            self.db.execute("PRAGMA temp_store = MEMORY")  # So that a sort needs no disk.
            self.db.create_function("casefold", 1, lambda text: text and text.lower(), deterministic=True)
        except sqlite3.Error:
            self.db.close()
            raise

    def is_current(self) -> bool:
        """Whether this connection still sees each new commit. It does not if the collection was deleted or rebuilt."""
        then, now = self._opened_as, _stamp(self._path)
        return bool(then and now and (now == then if self._immutable else now.file == then.file))

    def begin(self) -> None:
        """Start a read transaction, which sees one commit until `end`."""
        begin_reading(self.db)

    def end(self) -> None:
        self.db.rollback()

    def check_unchanged(self) -> None:
        """A connection without shared memory takes no locks, so a writer may have changed what it has just read."""
        then, now = self._opened_as, self._immutable and _stamp(self._path)
        if then and now and now.modified != then.modified:
            raise CollectionError(f"{self.folder} was updated while it was being read. Try again.")

    def value(self, sql: str, *parameters: object) -> Any:
        row = self.db.execute(sql, parameters).fetchone()
        return row and row[0]

    def ids(self, sql: str, *parameters: object) -> np.ndarray:
        """The one column of a query, ascending. It comes as one text, which is far quicker than row by row."""
        text = self.value(f"WITH found (id) AS ({sql}) SELECT group_concat(id) FROM found", *parameters)
        return np.sort(np.fromstring(text or "", np.int64, sep=","))

    def meta(self, key: str, default: Any = None) -> Any:
        text = self.value("SELECT value FROM meta WHERE key = ?", key)
        return json.loads(text) if text else default

    def segments(self, target: str | None = None) -> list[SegmentFile]:
        rows = self.db.execute("SELECT * FROM segments WHERE target = coalesce(?, target) ORDER BY first_id", (target,))
        return [SegmentFile(**{**row, "faiss": row["faiss"] and FaissFile(**json.loads(row["faiss"]))}) for row in rows]

    def deleted_ids(self, target: str) -> np.ndarray:
        """Of deleted items whose vectors are still in a segment."""
        return self.ids("SELECT id FROM deleted WHERE target = ?", target)

    def model(self, kind: Kind) -> ModelSource | None:
        if not (record := self.meta(f"{kind}_model")):
            return None
        return ModelSource(record["name"], record["fingerprint"], record["file"] and self.data(record["file"]))

    def files(self) -> dict[Path, str]:
        """Every file that this commit needs, with its checksum."""
        segments, models = self.segments(), (self.model("scene"), self.model("region"))
        records: list[SegmentFile | FaissFile] = [*segments, *(segment.faiss for segment in segments if segment.faiss)]
        files = {self.data(record.name): record.checksum for record in records}
        return files | {model.file: model.fingerprint for model in models if model and model.file}

    def data(self, name: str) -> Path:
        return self.folder / DATA / Path(name).name

    def imagery(self) -> Path:
        """The indexed folder: where it was, or else where it would be had it moved along with the collection."""
        absolute, relative = self.meta("folder")
        if relative and not Path(absolute).is_dir() and (moved := self.folder.resolve() / relative).is_dir():
            return Path(moved).resolve()
        return locate(absolute, self.meta("assets", {}))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            advice = next((text for code, text in _ADVICE.items() if name.startswith(code)), "")
            raise CollectionError(f"{self.folder / CATALOG}: {error}.{advice}") from error

    def close(self) -> None:
        self.db.close()
