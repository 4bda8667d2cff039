"""Keeping a collection's data files few and whole: compaction, search indexes and repair."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from retrieval.store.catalog import FaissFile, SegmentFile
from retrieval.store.files import FileState
from retrieval.store.health import is_intact
from retrieval.store.segment import Segment, open_segment
from retrieval.store.writer import Writer
from retrieval.terminal import log

MIN_INDEXED_ROWS = 20_000
"""A smaller segment is scanned, and gets no search index."""
MAX_DELETED_SHARE = 0.2
MAX_SMALL_SEGMENTS = 4
COPY_BLOCK = 16_384


def compact(writer: Writer, target: str) -> None:
    """Merge a target's segments if they are many or hold many deleted rows, and commit."""
    if not (segments := writer.catalog.segments(target)):
        return
    deleted = writer.catalog.deleted_ids(target)
    rows = sum(segment.rows for segment in segments)
    unindexed = segments[1:] if segments[0].faiss else segments
    worth_indexing = sum(segment.rows for segment in unindexed) >= max(MIN_INDEXED_ROWS, rows // 50)
    if len(deleted) > MAX_DELETED_SHARE * rows or (worth_indexing and len(segments) > 1):
        _merge(writer, segments, deleted)
    elif len(unindexed) > MAX_SMALL_SEGMENTS:
        _merge(writer, unindexed, deleted)
    writer.commit()
    writer.remove_unused_files()


def segment_to_index(writer: Writer, target: str) -> SegmentFile | None:
    """A target's main segment, if it is large and has no search index."""
    first = writer.catalog.segments(target)[:1]
    return first[0] if first and first[0].rows >= MIN_INDEXED_ROWS and not first[0].faiss else None


def set_search_index(writer: Writer, segment: SegmentFile, index: FaissFile | None) -> None:
    record = index and json.dumps(asdict(index))
    writer.db.execute("UPDATE segments SET faiss = ? WHERE name = ?", (record, segment.name))


def drop_damaged_files(writer: Writer) -> None:
    """Forget each segment or search index that fails its checksum, so that the build makes it again."""
    for segment in writer.catalog.segments():
        if not is_intact(path := writer.catalog.data(segment.name), segment.checksum):
            log.warning("%s is missing or damaged. Its %s are encoded again, under new ids.", path, segment.target)
            _drop_segment(writer, segment)
        elif segment.faiss and not is_intact(path := writer.catalog.data(segment.faiss.name), segment.faiss.checksum):
            log.warning("%s is missing or damaged, and is built again.", path)
            set_search_index(writer, segment, None)


def _drop_segment(writer: Writer, segment: SegmentFile) -> None:
    within, span = "WHERE target = ? AND id BETWEEN ? AND ?", (segment.target, segment.first_id, segment.last_id)
    its_files = f"WHERE id IN (SELECT file FROM items {within})"
    if segment.target == "images":
        writer.db.execute(f"UPDATE files SET state = ?, progress = NULL {its_files}", (FileState.STALE.value, *span))
    elif segment.target == "regions":
        writer.db.execute(f"UPDATE files SET regions = NULL {its_files}", span)
    writer.db.execute(f"DELETE FROM items {within}", span)
    writer.db.execute(f"DELETE FROM deleted {within}", span)
    writer.db.execute("DELETE FROM segments WHERE name = ?", (segment.name,))


def _merge(writer: Writer, files: Sequence[SegmentFile], deleted: np.ndarray) -> None:
    target, span = files[0].target, (files[0].first_id, files[-1].last_id)
    deleted = deleted[deleted >= span[0]]

    def live_blocks() -> Iterator[Segment]:
        for file in files:
            ids, vectors = open_segment(writer.catalog.data(file.name), file.rows)
            for rows in np.array_split(np.flatnonzero(~np.isin(ids, deleted)), file.rows // COPY_BLOCK + 1):
                yield Segment(ids[rows], vectors[rows])

    if rows := sum(file.rows for file in files) - len(deleted):
        dimension = open_segment(writer.catalog.data(files[0].name), files[0].rows).vectors.shape[1]
        writer.add_segment(target, rows, dimension, live_blocks())
    writer.db.executemany("DELETE FROM segments WHERE name = ?", [(file.name,) for file in files])
    writer.db.execute("DELETE FROM deleted WHERE target = ? AND id BETWEEN ? AND ?", (target, *span))
