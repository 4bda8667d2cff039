"""Taught classes and the user's judgements, in a database beside the catalog.

No build opens this file. So judgements can be saved while `skyseek index` holds the catalog's lock, and they outlive
any damage to the catalog.
"""

import json
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from retrieval.errors import CollectionError
from retrieval.imagery.reader import PixelBox
from retrieval.store.catalog import Catalog
from retrieval.store.layout import TAUGHT

FORMAT = 1
_SCHEMA = (
    "CREATE TABLE revision (value TEXT NOT NULL)",
    """CREATE TABLE classes (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        target TEXT NOT NULL,
        model TEXT NOT NULL,        -- The fingerprint of the model that made its vectors.
        weights BLOB,               -- float32: the classifier's weights, then its bias.
        deleted INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE rounds (
        id INTEGER PRIMARY KEY,
        class INTEGER NOT NULL REFERENCES classes ON DELETE CASCADE,
        sampled INTEGER NOT NULL,
        text TEXT,
        text_vector BLOB            -- float32
    )""",
    """CREATE TABLE judgements (
        round INTEGER NOT NULL REFERENCES rounds ON DELETE CASCADE,
        verdict INTEGER NOT NULL,
        item INTEGER,
        path TEXT NOT NULL,
        digest TEXT,
        time REAL,
        x0 INTEGER, y0 INTEGER, x1 INTEGER, y1 INTEGER,
        vector BLOB NOT NULL        -- float32
    )""",
    "CREATE INDEX judgements_of_round ON judgements (round)",
)


class Place(NamedTuple):
    """Where a judged item is, in terms that outlast its id."""

    item: int | None
    """Its id when it was judged."""
    path: str
    digest: str | None
    time: float | None
    box: PixelBox | None


class Judgement(NamedTuple):
    verdict: bool
    place: Place
    vector: np.ndarray


class Round(NamedTuple):
    """What one call added, which is also what one undo removes."""

    judgements: Sequence[Judgement]
    sampled: bool = False
    """Whether its items came from the random sample."""
    text: str | None = None
    text_vector: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class StoredClass:
    id: int
    name: str
    target: str
    model: str
    weights: np.ndarray
    rounds: Sequence[Round]
    deleted: bool

    @property
    def description(self) -> Round:
        """The last round that gave a text, or else an empty one."""
        return next((one for one in reversed(self.rounds) if one.text), Round(()))

    @property
    def judgements(self) -> list[Judgement]:
        return [judgement for one in self.rounds for judgement in one.judgements]

    @property
    def trained(self) -> int:
        """How many of `judgements` the classifier has learnt from. The rest are the current random sample."""
        last = max((number for number, one in enumerate(self.rounds) if not one.sampled), default=-1)
        return sum(len(one.judgements) for one in self.rounds[: last + 1])


class TaughtClasses(NamedTuple):
    revision: str | None = None
    """Changes with each write."""
    classes: Sequence[StoredClass] = ()


class Judgements:
    """One transaction on the database."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def revision(self) -> str:
        return str(self._db.execute("SELECT value FROM revision").fetchone()[0])

    def classes(self, name: str | None = None) -> list[StoredClass]:
        """All of them or the one of this name, deleted or not."""
        rows = self._db.execute("SELECT * FROM classes WHERE name = coalesce(?, name) ORDER BY name", (name,))
        return [
            StoredClass(id, name, target, model, _array(weights or b""), self._rounds(id), bool(deleted))
            for id, name, target, model, weights, deleted in rows.fetchall()
        ]

    def create(self, name: str, target: str, model: str) -> StoredClass:
        self._db.execute("INSERT INTO classes (name, target, model) VALUES (?, ?, ?)", (name, target, model))
        return self.classes(name)[0]

    def rename(self, taught: StoredClass, name: str) -> None:
        self._db.execute("UPDATE classes SET name = ? WHERE id = ?", (name, taught.id))

    def set_deleted(self, taught: StoredClass, deleted: bool) -> None:
        self._db.execute("UPDATE classes SET deleted = ? WHERE id = ?", (deleted, taught.id))

    def erase(self, taught: StoredClass) -> None:
        self._db.execute("DELETE FROM classes WHERE id = ?", (taught.id,))

    def set_weights(self, taught: StoredClass, weights: np.ndarray) -> None:
        self._db.execute("UPDATE classes SET weights = ? WHERE id = ?", (_bytes(weights), taught.id))

    def add_round(self, taught: StoredClass, added: Round) -> None:
        text_vector = None if added.text_vector is None else _bytes(added.text_vector)
        record = (taught.id, added.sampled, added.text, text_vector)
        id = self._db.execute("INSERT INTO rounds VALUES (NULL, ?, ?, ?, ?)", record).lastrowid
        rows = [
            (id, verdict, *place[:4], *(place.box or (None,) * 4), _bytes(vector))
            for verdict, place, vector in added.judgements
        ]
        self._db.executemany("INSERT INTO judgements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def remove_last_round(self, taught: StoredClass) -> None:
        self._db.execute("DELETE FROM rounds WHERE id = (SELECT max(id) FROM rounds WHERE class = ?)", (taught.id,))

    def _rounds(self, taught: int) -> list[Round]:
        judgements = defaultdict(list)
        sql = "SELECT * FROM judgements WHERE round IN (SELECT id FROM rounds WHERE class = ?) ORDER BY rowid"
        for row in self._db.execute(sql, (taught,)):
            place = Place._make((*row[2:6], None if row[6] is None else row[6:10]))
            judgements[row[0]].append(Judgement(bool(row[1]), place, _array(row[10])))
        rows = self._db.execute("SELECT * FROM rounds WHERE class = ? ORDER BY id", (taught,))
        return [
            Round(judgements[id], bool(sampled), text, vector and _array(vector))
            for id, _, sampled, text, vector in rows
        ]


def read_taught(folder: Path, known: TaughtClasses | None = None) -> TaughtClasses:
    """The classes that are not deleted. `known` is returned as it is if nothing has been written since."""
    if not (folder / TAUGHT).is_file():
        return TaughtClasses()
    with _connected(folder, "rw") as db:  # Only a writable connection can recover from a kill during a commit.
        db.execute("BEGIN")
        if not _format(db, folder):
            return TaughtClasses()
        store = Judgements(db)
        if known and known.revision == store.revision():
            return known
        return TaughtClasses(store.revision(), [one for one in store.classes() if not one.deleted])


@contextmanager
def editing(folder: Path) -> Iterator[Judgements]:
    """All of the block's changes are on disk when it ends, or none. A second editor waits for its turn."""
    with _connected(folder, "rwc") as db:
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("BEGIN IMMEDIATE")
        if not _format(db, folder):
            for statement in (*_SCHEMA, "INSERT INTO revision VALUES ('')", f"PRAGMA user_version = {FORMAT}"):
                db.execute(statement)
        yield Judgements(db)
        db.execute("UPDATE revision SET value = ?", (uuid.uuid4().hex[:12],))
        db.execute("COMMIT")


def file_digests(catalog: Catalog, paths: Iterable[str]) -> dict[str, str | None]:
    """Of those of the paths that are indexed."""
    sql = "SELECT path, digest FROM files WHERE path IN (SELECT value FROM json_each(?))"
    return dict(catalog.db.execute(sql, (json.dumps(list(paths)),)))


def paths_by_digest(catalog: Catalog, digests: Iterable[str]) -> dict[str, str]:
    sql = "SELECT digest, min(path) FROM files WHERE digest IN (SELECT value FROM json_each(?)) GROUP BY 1"
    return dict(catalog.db.execute(sql, (json.dumps(list(digests)),)))


def image_at(catalog: Catalog, file: int, time: float | None, box: PixelBox | None) -> int | None:
    """The id of the image, tile or frame that is exactly this part of a file."""
    sql = """SELECT max(id) FROM items WHERE target = 'images' AND file = ?1 AND time IS ?2
        AND y0 + y1 IS ?4 + ?6 AND x0 IS ?3 AND y0 IS ?4 AND x1 IS ?5"""
    id: int | None = catalog.value(sql, file, time, *(box or (None,) * 4))
    return id


@contextmanager
def _connected(folder: Path, mode: str) -> Iterator[sqlite3.Connection]:
    path = (folder / TAUGHT).absolute()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=60, isolation_level=None)) as db:
            yield db
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            advice = "Teaching needs permission to write in the collection's folder"
        elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY")):
            advice = "Earlier judgements are safe. Check the disk's free space, and try again"
        else:
            advice = "It holds the taught classes. Restore it from a copy, or move it away to start again"
        raise CollectionError(f"{path}: {error}. {advice}.") from error


def _format(db: sqlite3.Connection, folder: Path) -> int:
    if (found := int(db.execute("PRAGMA user_version").fetchone()[0])) > FORMAT:
        raise CollectionError(f"{folder / TAUGHT} has format {found}, newer than this skyseek's. Upgrade skyseek.")
    return found


def _bytes(values: np.ndarray) -> bytes:
    return np.asarray(values, "<f4").tobytes()


def _array(data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f4")
