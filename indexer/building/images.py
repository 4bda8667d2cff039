"""Encoding new and changed files into a collection.

A file's old rows stay until its new ones are complete, and a large one records how far it has got.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain

from indexer.building.encoding import Encoder, Part
from indexer.building.options import BuildOptions
from indexer.building.survey import Survey, survey
from indexer.building.workers import Workers
from indexer.building.writer import Writer, place_columns
from indexer.datasets.dataset import Dataset
from indexer.parallel import in_order, in_processes
from retrieval.errors import ImageError
from retrieval.location import is_remote
from retrieval.models.protocol import SceneEncoder
from retrieval.store.layout import TARGETS
from retrieval.terminal import counted, log, progress

CATALOG_BYTES_A_ROW = 250
REMOTE_READERS = 16
CHUNK = 512


@dataclass
class Progress:
    version: str
    parts_done: int
    first_id: int


def add_images(
    writer: Writer, dataset: Dataset, paths: Sequence[str], options: BuildOptions, workers: Workers[SceneEncoder]
) -> None:
    files = list(_surveyed(writer, dataset, paths, options, workers.readers(dataset.root, len(paths))))
    begun = {path for [path] in writer.db.execute("SELECT path FROM files WHERE progress IS NOT NULL")}
    done = {file.path: _parts_done(writer, dataset, file) for file in files if file.path in begun}
    parts = [(file, number) for file in files for number in range(done.get(file.path, 0), file.parts)]
    views = sum(Part(*part).planned_views for part in parts)
    if files:
        _announce(writer, files, views, workers.model.dimension)
    failed, readers = set[str](), workers.readers(dataset.root, views)
    with progress("Encoding images", views) as advance:
        waiting = (Part(file, number) for file, number in parts if file.path not in failed)
        for part in Encoder(dataset.root, options).encode(workers, waiting, readers) if parts else ():
            if part.file.path not in failed and not _store(writer, dataset, part):
                failed.add(part.file.path)
            advance(part.planned_views)
            writer.commit_if_due()


def _surveyed(
    writer: Writer, dataset: Dataset, paths: Sequence[str], options: BuildOptions, readers: int
) -> Iterator[Survey]:
    def read(some: Sequence[str]) -> list[Survey | ImageError]:
        return [survey(dataset.root, path, path in dataset.captions.texts, options) for path in some]

    # On a disk this is Python's own work, which threads would only slow; over a network it is waiting.
    if is_remote(dataset.root):
        chunks = in_order(read, ([path] for path in paths), REMOTE_READERS)
    else:
        chunks = in_processes(read, [paths[at : at + CHUNK] for at in range(0, len(paths), CHUNK)], readers)
    with progress("Reading headers", len(paths)) as advance:
        for path, file in zip(paths, chain.from_iterable(chunks), strict=True):
            if isinstance(file, ImageError):
                _give_up(writer, path, file.reason)
            else:
                yield file
            advance(1)


def _announce(writer: Writer, files: Sequence[Survey], views: int, dimension: int) -> None:
    needed, free = (views * (2 * dimension + CATALOG_BYTES_A_ROW), shutil.disk_usage(writer.catalog.folder).free)
    work = f"{counted(len(files), 'file')}" + (f" as up to {views:,} tiles and images" if views != len(files) else "")
    log.info("Encoding %s: about %s MB on disk, of %s MB free.", work, f"{needed / 1e6:,.1f}", f"{free // 10**6:,}")


def _version(dataset: Dataset, file: Survey) -> str:
    return f"{dataset.listing.images[file.path]} {file.sides}"


def _state(writer: Writer, path: str) -> tuple[int | None, Progress | None]:
    row = writer.db.execute("SELECT id, progress FROM files WHERE path = ?", (path,)).fetchone()
    return (row["id"], row["progress"] and Progress(**json.loads(row["progress"]))) if row else (None, None)


def _parts_done(writer: Writer, dataset: Dataset, file: Survey) -> int:
    _, state = _state(writer, file.path)
    if state and state.version == _version(dataset, file):
        return state.parts_done
    if state:
        _undo(writer, file.path)
    return 0


def _store(writer: Writer, dataset: Dataset, part: Part) -> bool:
    """Add a part's rows, and return whether its file is still good."""
    file = part.file
    if part.error:
        return _give_up(writer, file.path, part.error)
    known, state = _state(writer, file.path)
    new_file = "INSERT INTO files (path, width, height) VALUES (?, ?, ?)"
    id = known or writer.db.execute(new_file, (file.path, file.width, file.height)).lastrowid
    state = Progress(_version(dataset, file), part.number + 1, state.first_id if state else writer.next_id)
    rows = [{"file": id, "time": view.time, **place_columns(view.box, view.footprint)} for view in part.views]
    writer.add("images", rows, part.vectors)
    if not part.is_last:
        writer.db.execute("UPDATE files SET progress = ? WHERE id = ?", (json.dumps(asdict(state)), id))
        return True
    if known:
        writer.delete(("images", "regions"), id, range(state.first_id))
    if not rows and not writer.catalog.value("SELECT 1 FROM items WHERE target = 'images' AND file = ?", id):
        writer.db.execute("UPDATE files SET stamp = NULL WHERE id = ?", (id,))
        return _give_up(writer, file.path, "it is empty: every pixel is nodata, or each tile is one colour")
    writer.db.execute(
        """UPDATE files SET stamp = ?, digest = ?, tiling = ?, width = ?, height = ?, metres = ?, bounds = ?,
        acquired = ?, split = ?, progress = NULL, regions = NULL WHERE id = ?""",
        (
            *(dataset.listing.images[file.path], part.digest, str(list(file.sides)), file.width, file.height),
            *(file.metres, file.bounds and json.dumps(file.bounds), file.acquired, dataset.split_of(file.path), id),
        ),
    )
    return True


def _give_up(writer: Writer, path: str, reason: str) -> bool:
    _undo(writer, path)
    writer.skip(path, reason)
    return False


def _undo(writer: Writer, path: str) -> None:
    """Go back to the file's last whole version, or forget the file if it never had one."""
    id, state = _state(writer, path)
    if id and not writer.catalog.value("SELECT stamp IS NOT NULL FROM files WHERE id = ?", id):
        writer.delete(TARGETS, id)
        writer.db.execute("DELETE FROM files WHERE id = ?", (id,))
    elif state:
        writer.delete(["images"], id, range(state.first_id, writer.next_id))
        writer.db.execute("UPDATE files SET progress = NULL WHERE id = ?", (id,))
