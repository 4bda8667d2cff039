"""What later formats add to the catalog of schema.sql. To add a table or a column, add a row to ADDITIONS.

A writer makes the missing additions in its transaction. A reader never writes: it puts a temporary view in the place
of each table that lacks something. So all other SQL is written for the current format alone.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from retrieval.store.layout import FORMAT


@dataclass(frozen=True)
class NewColumn:
    table: str
    name: str
    type: str
    initial: str = "NULL"
    """An SQL expression for its value in existing rows."""


@dataclass(frozen=True)
class NewTable:
    name: str
    definition: str
    """What follows the name in CREATE TABLE."""
    initial: str | None = None
    """A SELECT over format 1's tables that gives its first rows. Without one it starts empty."""
    extras: Sequence[str] = ()
    """Statements that create its indexes and triggers."""


ADDITIONS: list[NewColumn | NewTable] = [
    # Format 2.
    NewColumn(
        "files",
        "state",  # A FileState.
        "TEXT",
        initial="CASE WHEN stamp IS NULL THEN 'partial' WHEN stamp = '' THEN 'stale' ELSE 'complete' END",
    ),
    NewColumn("files", "started", "TEXT"),  # The clock time of a video's first frame, in ISO 8601.
    NewColumn("skipped", "version", "TEXT"),  # Set for a file that need not be read again until it changes.
    NewTable(
        "track_boxes",  # A video region's box in each frame where it was detected.
        """(
            file INTEGER, time REAL, region INTEGER,
            x0 INTEGER, y0 INTEGER, x1 INTEGER, y1 INTEGER, confidence REAL,
            PRIMARY KEY (file, time, region)
        ) WITHOUT ROWID""",
        # Format 1 kept one box for each track, which has to stand for it in all of its frames.
        initial="""
            SELECT frame.file AS file, frame.time AS time, region.id AS region,
                region.x0 AS x0, region.y0 AS y0, region.x1 AS x1, region.y1 AS y1, region.confidence AS confidence
            FROM main.items AS frame CROSS JOIN main.items AS region
            WHERE frame.target = 'images' AND frame.time NOT NULL AND region.target = 'regions'
                AND region.file = frame.file AND frame.time BETWEEN region.since AND region.until
        """,
        extras=[
            """CREATE TRIGGER drop_track AFTER DELETE ON items WHEN old.since NOT NULL BEGIN
                DELETE FROM track_boxes
                WHERE file = old.file AND time BETWEEN old.since AND old.until AND region = old.id;
            END"""
        ],
    ),
]
INDEXES = ["items_of_label ON items (target, label) WHERE label NOT NULL"]
"""These only make queries faster, so a reader does without them and a new one needs no new format."""


def migrate(db: sqlite3.Connection) -> None:
    """Bring a catalog to the current format, within the caller's write transaction."""
    _drop_stand_ins(db)
    for addition in _missing(db):
        if isinstance(addition, NewColumn):
            db.execute(f"ALTER TABLE {addition.table} ADD COLUMN {addition.name} {addition.type}")
            if addition.initial != "NULL":
                db.execute(f"UPDATE {addition.table} SET {addition.name} = {addition.initial}")
            continue
        db.execute(f"CREATE TABLE {addition.name} {addition.definition}")
        if addition.initial:
            db.execute(f"INSERT OR IGNORE INTO {addition.name} {addition.initial}")
        for statement in addition.extras:
            db.execute(statement)
    for index in INDEXES:
        db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
    if _pragma(db, "user_version") != FORMAT:
        db.execute(f"PRAGMA user_version = {FORMAT}")


def begin_reading(db: sqlite3.Connection) -> None:
    """Begin a read transaction in which a catalog of any format looks like a current one."""
    db.execute("BEGIN")
    # The connection's temporary database records which schema its stand-ins were made for.
    while (schema := _pragma(db, "main.schema_version")) != _pragma(db, "temp.user_version"):
        _drop_stand_ins(db)
        _make_stand_ins(db)
        db.execute(f"PRAGMA temp.user_version = {schema}")
        db.execute("COMMIT")
        db.execute("BEGIN")


def _make_stand_ins(db: sqlite3.Connection) -> None:
    """SQLite looks for a name among the temporary tables and views first."""
    columns = defaultdict(list)
    for addition in _missing(db):
        if isinstance(addition, NewColumn):
            columns[addition.table].append(f"{addition.initial} AS {addition.name}")
        elif addition.initial:
            db.execute(f"CREATE TEMP VIEW {addition.name} AS {addition.initial}")
        else:
            db.execute(f"CREATE TEMP TABLE {addition.name} {addition.definition}")
    for table, added in columns.items():
        db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {', '.join(added)} FROM main.{table}")


def _drop_stand_ins(db: sqlite3.Connection) -> None:
    names = {addition.table if isinstance(addition, NewColumn) else addition.name for addition in ADDITIONS}
    for kind, name in db.execute("SELECT type, name FROM sqlite_temp_master").fetchall():
        if name in names:
            db.execute(f"DROP {kind} temp.{name}")


def _missing(db: sqlite3.Connection) -> list[NewColumn | NewTable]:
    def columns(table: str) -> list[str]:
        return [row[1] for row in db.execute(f"PRAGMA main.table_info({table})")]

    return [
        addition
        for addition in ADDITIONS
        if (
            addition.name not in columns(addition.table)
            if isinstance(addition, NewColumn)
            else not columns(addition.name)
        )
    ]


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
