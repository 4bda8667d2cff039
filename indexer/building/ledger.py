"""Entering encoded files in the catalog.

A file's old rows stay until its new ones are complete, and a large one records how far it has got.
"""

import json
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np

from indexer.building.encoding import Encoded
from indexer.building.survey import Part, Survey
from indexer.building.writer import Writer, place_columns
from indexer.datasets.dataset import Dataset


class Progress(NamedTuple):
    version: str
    parts_done: int
    first_id: int


class Ledger:
    def __init__(self, writer: Writer, dataset: Dataset) -> None:
        self._writer, self._dataset, self._db = writer, dataset, writer.db
        self._ids: dict[str, int] = dict(self._db.execute("SELECT path, id FROM files"))
        begun = self._db.execute("SELECT path, progress FROM files WHERE progress IS NOT NULL")
        self._begun = {path: Progress(**json.loads(progress)) for path, progress in begun}
        self._new_ids = count(max(self._ids.values(), default=0) + 1)
        self.failed = set[str]()

    def parts_done(self, file: Survey) -> int:
        """How many an earlier run left that still hold."""
        if not (state := self._begun.get(file.path)):
            return 0
        if state.version == self._version(file):
            return state.parts_done
        self._undo(file.path)
        return 0

    def enter(self, job: Encoded) -> None:
        """A job at a time, since a statement for each file would take longer than a card does to encode it."""
        for part, outcome in zip(job.parts, job.outcomes, strict=True):
            if outcome.error and part.file.path not in self.failed:
                self.give_up(part.file.path, outcome.error)
        good = [part.file.path not in self.failed for part in job.parts]
        rows: list[dict[str, Any]] = []
        files, empty = [], []
        for part, (views, digest, _) in compress(zip(job.parts, job.outcomes, strict=True), good):
            path = part.file.path
            state, known = self._begun.pop(path, None), self._ids.get(path)
            id, first_id = known or next(self._new_ids), state.first_id if state else self._writer.next_id + len(rows)
            rows += [{"file": id, "time": view.time, **place_columns(view.box, view.footprint)} for view in views]
            if not part.is_last:
                self._note_progress(part, id, first_id)
                continue
            if known:
                self._writer.delete(("images", "regions"), id, range(first_id))
            files.append(self._record(part.file, id, digest))
            if not views:
                empty.append((path, id))
        self._writer.insert("files", files, verb="REPLACE")
        self._writer.add("images", rows, job.vectors[np.repeat(good, [len(one.views) for one in job.outcomes])])
        for path, id in empty:
            if not self._writer.catalog.value("SELECT 1 FROM items WHERE target = 'images' AND file = ?", id):
                self._writer.forget(id)
                self._writer.skip(path, "it is empty: every pixel is nodata, or each tile is one colour")

    def give_up(self, path: str, reason: str) -> None:
        self.failed.add(path)
        self._undo(path)
        self._writer.skip(path, reason)

    def _record(self, file: Survey, id: int, digest: str | None) -> dict[str, Any]:
        return {
            "id": id,
            "path": file.path,
            "stamp": self._dataset.listing.images[file.path],
            "digest": digest,
            "tiling": str(list(file.sides)),
            "width": file.width,
            "height": file.height,
            "metres": file.metres,
            "bounds": file.bounds and json.dumps(file.bounds),
            "acquired": file.acquired,
            "split": self._dataset.split_of(file.path),
        }

    def _note_progress(self, part: Part, id: int, first_id: int) -> None:
        file = part.file
        self._ids[file.path], self._begun[file.path] = id, Progress(self._version(file), part.number + 1, first_id)
        self._db.execute(
            """INSERT INTO files (id, path, width, height, progress) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET progress = excluded.progress""",
            (id, file.path, file.width, file.height, json.dumps(self._begun[file.path]._asdict())),
        )

    def _version(self, file: Survey) -> str:
        return f"{self._dataset.listing.images[file.path]} {file.sides}"

    def _undo(self, path: str) -> None:
        """Go back to the file's last whole version, or forget the file if it never had one."""
        id, state = self._ids.get(path), self._begun.pop(path, None)
        if id and not self._writer.catalog.value("SELECT stamp IS NOT NULL FROM files WHERE id = ?", id):
            self._writer.forget(self._ids.pop(path))
        elif state:
            self._writer.delete(["images"], id, range(state.first_id, self._writer.next_id))
            self._db.execute("UPDATE files SET progress = NULL WHERE id = ?", (id,))
