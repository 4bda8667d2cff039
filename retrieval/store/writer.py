"""The one writer of a collection. Data files go to disk first, and count only once the catalog's commit names them."""

import json
import math
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from retrieval.errors import CollectionError
from retrieval.files import checksum, replacing
from retrieval.imagery.georeference import Footprint
from retrieval.imagery.reader import PixelBox
from retrieval.location import reason_of
from retrieval.models.registry import Kind, ModelSource
from retrieval.store.catalog import Catalog
from retrieval.store.files import FileRecord, Skipped
from retrieval.store.health import catalog_problems, damaged_catalog, refuse_lost_catalog
from retrieval.store.items import CORNERS
from retrieval.store.layout import CATALOG, DATA, FIRST_BUILD, TARGETS, WRITER_LOCK
from retrieval.store.migrations import migrate
from retrieval.store.segment import Segment, open_segment, write_segment

ROWS_PER_STATEMENT = 512
SECONDS_BETWEEN_COMMITS = 5.0
COMMITS_BEFORE_SLOWING = 50
"""Each commit makes a segment, which readers hold open, so a long build commits less and less often."""
ALL_IDS = range(2**62)

_ITEM_COLUMNS = (
    *("id", "target", "x0", "y0", "x1", "y1", "west", "south", "east", "north", "corners"),
    *("file", "time", "since", "until", "caption", "label", "confidence"),
)


class NewItem(NamedTuple):
    """An image, a caption or a region to add. A field that does not apply is None."""

    box: PixelBox | None = None
    footprint: Footprint | None = None
    file: int | None = None
    time: float | None = None
    since: float | None = None
    until: float | None = None
    caption: str | None = None
    label: str | None = None
    confidence: float | None = None


class TrackBox(NamedTuple):
    """Where a video's region was in one frame."""

    time: float
    box: PixelBox
    confidence: float


class Writer:
    """Always inside a transaction: whatever has not been committed when it closes never happened."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.db = catalog, catalog.db
        self._committed_changes = self.db.total_changes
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
            self.db.executescript(f"BEGIN IMMEDIATE; {(resources.files(__package__) / 'schema.sql').read_text()}")
            self.set("identity", uuid.uuid4().hex)
        migrate(self.db)
        (catalog.folder / DATA).mkdir(exist_ok=True)
        self.next_id: int = catalog.meta("next_id", 1)
        self._pending: dict[str, list[Segment]] = defaultdict(list)
        self._commits, self._due = 0, math.inf

    # Settings.

    def set(self, key: str, value: object) -> None:
        if self.catalog.meta(key) != json.loads(text := json.dumps(value)):
            self.db.execute("REPLACE INTO meta VALUES (?, ?)", (key, text))

    def keep_model(self, kind: Kind, source: ModelSource) -> None:
        """Copy a model in, so that the collection still gives right answers when the original changes."""
        name = source.file and f"{kind}-{source.fingerprint[:12]}.safetensors"
        if source.file and name:
            with replacing(self.catalog.data(name)) as scratch:
                shutil.copyfile(source.file, scratch)
        self.set(f"{kind}_model", {"name": source.name, "fingerprint": source.fingerprint, "file": name})

    # Files.

    def save_files(self, records: Sequence[FileRecord]) -> None:
        self._insert("REPLACE INTO files", FileRecord._fields, [record.as_row() for record in records])

    def drop_file(self, file: int) -> None:
        for target in TARGETS:
            self.delete_items(target, file)
        self.db.execute("DELETE FROM files WHERE id = ?", (file,))

    def skip(self, path: str, why: Skipped) -> None:
        self.db.execute("REPLACE INTO skipped (path, reason, version) VALUES (?, ?, ?)", (path, *why))

    def unskip(self, paths: Iterable[str]) -> None:
        self.db.executemany("DELETE FROM skipped WHERE path = ?", [(path,) for path in paths])

    # Items.

    def add_items(self, target: str, items: Sequence[NewItem], vectors: np.ndarray) -> range:
        """Add items with a vector for each, and return their ids."""
        ids = range(self.next_id, self.next_id + len(items))
        if items:
            rows = [(id, target, *_place_columns(item), *item[2:]) for id, item in zip(ids, items, strict=True)]
            self._insert("INSERT INTO items", _ITEM_COLUMNS, rows)
            self._pending[target].append(Segment(np.arange(ids.start, ids.stop), np.asarray(vectors, np.float16)))
            self.next_id = ids.stop
        return ids

    def add_tracks(self, file: int, tracks: Mapping[int, Sequence[TrackBox]]) -> None:
        """`tracks` holds the boxes of each region of a video, by the region's id."""
        rows = [(file, time, id, *box, score) for id, boxes in tracks.items() for time, box, score in boxes]
        self._insert("INSERT INTO track_boxes", ("file", "time", "region", "x0", "y0", "x1", "y1", "confidence"), rows)

    def delete_items(self, target: str, file: int, ids: range = ALL_IDS) -> None:
        sql = "DELETE FROM items INDEXED BY items_of_file WHERE target = ? AND file = ? AND id >= ? AND id < ?"
        self.db.execute(sql, (target, file, ids.start, ids.stop))

    def delete_ids(self, ids: Iterable[int]) -> None:
        self.db.executemany("DELETE FROM items WHERE id = ?", [(id,) for id in ids])

    def set_labels(self, labels: Mapping[int, str]) -> None:
        self.db.executemany("UPDATE items SET label = ?2 WHERE id = ?1", labels.items())

    def place_captions(self) -> None:
        """Give each caption its image's place on the map, so that filters and exports treat the two alike."""
        self.db.execute(
            """UPDATE items SET (west, south, east, north, corners)
                = (image.west, image.south, image.east, image.north, image.corners)
            FROM items AS image WHERE items.target = 'captions' AND image.target = 'images' AND image.file = items.file
            AND image.y0 + image.y1 IS NULL AND image.corners IS NOT items.corners"""
        )

    # Data files and commits.

    def new_data_file(self, target: str, suffix: str) -> Path:
        return self.catalog.data(f"{target}-{uuid.uuid4().hex[:12]}{suffix}")

    def add_segment(self, target: str, rows: int, dimension: int, blocks: Iterable[Segment]) -> None:
        path = self.new_data_file(target, ".h5")
        write_segment(path, rows, dimension, blocks)
        ids = open_segment(path, rows).ids
        record = (path.name, target, rows, int(ids[0]), int(ids[-1]), checksum(path))
        self.db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, NULL)", record)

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

    def remove_unused_files(self) -> None:
        """Remove the data files that the last commit does not name. A reader keeps those that it has mapped."""
        needed = self.catalog.files()
        if not all(path.exists() for path in needed):  # A file under another name may be the one that is missing.
            return
        for path in (self.catalog.folder / DATA).iterdir():
            if path not in needed and path.suffix in (".h5", ".faiss", ".safetensors", ".partial"):
                with suppress(OSError):  # Windows refuses while a reader has it open; the next run tries again.
                    path.unlink()

    def _insert(self, statement: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Many rows to a statement, without the empty columns: sqlite3 is slow at each statement and each None."""
        filled = [place for place, values in enumerate(zip(*rows, strict=True)) if values.count(None) < len(rows)]
        names, marks = ", ".join(columns[place] for place in filled), f"({', '.join('?' * len(filled))})"
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            batch = rows[start : start + ROWS_PER_STATEMENT]
            values = [row[place] for row in batch for place in filled]
            self.db.execute(f"{statement} ({names}) VALUES {', '.join([marks] * len(batch))}", values)


@contextmanager
def writing(folder: Path) -> Iterator[Writer]:
    """Open or create a collection for writing. What the block leaves uncommitted is committed if it succeeds."""
    if folder.exists() and not (folder / CATALOG).is_file() and not _is_vacant(folder):
        refuse_lost_catalog(folder)
        raise CollectionError(f"{folder} exists and is not a skyseek collection. Choose another -o.")
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder / WRITER_LOCK, timeout=0),
            closing(Catalog(folder, create=True)) as catalog,
            catalog.translate_errors(),
        ):
            try:
                writer = Writer(catalog)
                writer.remove_unused_files()
                yield writer
                writer.commit()
                writer.remove_unused_files()
            except BaseException:
                catalog.db.rollback()
                if is_new and not catalog.value("PRAGMA user_version"):  # A refused first build leaves nothing.
                    shutil.rmtree(folder, ignore_errors=True)
                raise
    except Timeout as error:
        raise CollectionError(f"Another `skyseek index` is writing to {folder}. Wait for it to end.") from error
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(folder):
            raise CollectionError(f"{error.filename}: {reason_of(error)}.") from error
        raise CollectionError(
            f"Could not write {folder}: {error.strerror or error}. Its last commit stands, and a rerun resumes from it."
        ) from error


def _place_columns(item: NewItem) -> tuple[Any, ...]:
    box = item.box or (None,) * 4
    if not item.footprint:
        return *box, *(None,) * 5
    corners = CORNERS.pack(*(degrees for corner in item.footprint.corners for degrees in corner))
    return *box, *item.footprint.bounds, corners


def _is_vacant(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name in (WRITER_LOCK, ".DS_Store") for entry in folder.iterdir())
