"""The last stage of a build: write the plan's changes and the encoded files to the collection.

A file's old rows stay until its new ones are complete, and a large raster records how much of it is done.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np

from indexer.building.encode import Encoded, ReadChunk
from indexer.building.plan import Plan, skip_version
from indexer.building.regions import Regions
from indexer.datasets.dataset import Dataset
from retrieval.errors import ImageError, UnavailableError
from retrieval.store.files import FileRecord, FileState, Progress, Skipped, has_items, read_skipped
from retrieval.store.writer import NewItem, Writer
from retrieval.terminal import counted, log

EMPTY = "it is empty: every pixel is nodata, or each tile is one colour"


class Committer:
    def __init__(self, writer: Writer, dataset: Dataset, plan: Plan) -> None:
        """Starts by making the plan's changes that need no encoding."""
        self._writer, self._dataset = writer, dataset
        self.files = dict(plan.kept)
        """The collection's files by path, as they now stand."""
        self._new_ids = count(max((file.id for file in (*plan.kept.values(), *plan.dropped)), default=0) + 1)
        self._failed, self._changed = set[str](), set[str]()
        for file in plan.dropped:
            writer.drop_file(file.id)
        if plan.dropped:
            log.info("Dropped %s.", counted(len(plan.dropped), "file"))
        writer.save_files(plan.updated)
        skipped_before = read_skipped(writer.catalog)
        writer.unskip(skipped_before.keys() - plan.skipped.keys())
        for path, why in plan.skipped.items() - skipped_before.items():
            writer.skip(path, why)

    def add_images(self, encoded: Encoded) -> None:
        """All chunks go in together, since a statement for each file would take longer than a GPU's encoding."""
        for read in encoded.chunks:
            if read.error:
                self.fail(read.chunk.source.path, read.error)
        good = [read.chunk.source.path not in self._failed for read in encoded.chunks]
        items: list[NewItem] = []
        records, maybe_empty = {}, []
        for read in (read for read, is_good in zip(encoded.chunks, good, strict=True) if is_good):
            record = self._record(read, self._writer.next_id + len(items))
            records[record.path] = self.files[record.path] = record
            items += [item._replace(file=record.id) for item in read.items]
            if read.chunk.is_last and not read.items:
                maybe_empty.append(record)
        self._writer.save_files(list(records.values()))
        rows = np.repeat(good, [len(read.items) for read in encoded.chunks])
        self._writer.add_items("images", items, encoded.vectors[rows])
        for record in maybe_empty:
            if not has_items(self._writer.catalog, "images", record.id):
                self._writer.drop_file(self.files.pop(record.path).id)
                version = None if record.path in self._changed else skip_version(self._dataset, record.path)
                self._writer.skip(record.path, Skipped(EMPTY, version))

    def add_regions(self, regions: Regions, labels: Sequence[str]) -> None:
        """Replace a file's regions."""
        file = self.files[regions.path] = self.files[regions.path]._replace(regions=regions.made_from)
        self._writer.delete_items("regions", file.id)
        items = [item._replace(file=file.id, label=label) for item, label in zip(regions.items, labels, strict=True)]
        ids = self._writer.add_items("regions", items, regions.vectors)
        if regions.tracks:
            self._writer.add_tracks(file.id, dict(zip(ids, regions.tracks, strict=True)))
        self._writer.save_files([file])

    def fail(self, path: str, error: ImageError) -> None:
        """List a file as skipped. It keeps its last whole version, if it has one."""
        if path not in self._failed:
            self._failed.add(path)
            if not isinstance(error, UnavailableError):  # After an outage, the next run resumes where this one stopped.
                self._undo_progress(path)
            self._writer.skip(path, Skipped(error.reason))

    def _record(self, read: ReadChunk, next_id: int) -> FileRecord:
        """The file's record after a chunk whose first item gets `next_id`. The last chunk deletes the old rows."""
        source, header = read.chunk.source, read.chunk.source.header
        if not read.chunk.number:
            self._undo_progress(source.path)
        if read.changed and source.path not in self._changed:
            self._changed.add(source.path)
            log.warning("%s changed while it was being indexed. The next run will read it again.", source.path)
        old, changed = self.files.get(source.path), source.path in self._changed
        id = old.id if old else next(self._new_ids)
        first_id = old.progress.first_id if old and old.progress else next_id
        if not read.chunk.is_last:
            done = Progress("" if changed else source.progress_key, read.chunk.number + 1, first_id)
            return (old or FileRecord(id, source.path, FileState.PARTIAL, header.width, header.height))._replace(
                progress=done
            )
        for target in ("images", "regions") if old else ():
            self._writer.delete_items(target, id, range(first_id))
        return FileRecord(
            id,
            source.path,
            FileState.STALE if changed else FileState.COMPLETE,
            header.width,
            header.height,
            stamp=self._dataset.listing.images[source.path],
            digest=read.digest,
            tiling=source.sides,
            metres=header.metres,
            bounds=header.footprint.bounds if header.footprint else None,
            acquired=header.acquired,
            started=header.started,
            split=self._dataset.split_of(source.path),
        )

    def _undo_progress(self, path: str) -> None:
        """Go back to the file's last whole version, or drop the file if it never had one."""
        if not (file := self.files.get(path)) or not file.progress:
            return
        if file.state == FileState.PARTIAL:
            self._writer.drop_file(self.files.pop(path).id)
            return
        self._writer.delete_items("images", file.id, range(file.progress.first_id, self._writer.next_id))
        self.files[path] = file._replace(progress=None)
        self._writer.save_files([self.files[path]])
