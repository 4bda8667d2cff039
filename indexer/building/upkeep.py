"""Merging segments, and giving large ones a compressed index, when either pays."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

import numpy as np

from indexer.building.compression import compress
from indexer.building.writer import Writer
from retrieval.files import checksum
from retrieval.search.index_file import write_index
from retrieval.store.catalog import FaissFile, SegmentFile
from retrieval.store.segment import Segment, open_segment
from retrieval.terminal import log

LARGE = 20_000
"""From this many rows, a set has a compressed index."""
MOST_DELETED = 0.2
MOST_SEGMENTS = 4
COPY_BLOCK = 16_384


def tidy(writer: Writer, target: str, queries: Callable[[], np.ndarray]) -> None:
    """`queries` gives vectors like those that this set will be asked, to tune its index on."""
    segments = writer.catalog.segments(target)
    if not segments:
        return
    deleted = writer.catalog.ids("SELECT id FROM deleted WHERE target = ?", target)
    rows = sum(segment.rows for segment in segments)
    newer = segments[1:] if segments[0].faiss else segments
    outgrown = sum(segment.rows for segment in newer) >= max(LARGE, rows // 50)
    if len(deleted) > MOST_DELETED * rows or (outgrown and len(segments) > 1):
        _merge(writer, segments, deleted)
    elif len(newer) > MOST_SEGMENTS:
        _merge(writer, newer, deleted)
    writer.commit()
    writer.sweep()
    for first in writer.catalog.segments(target)[:1]:
        if first.rows >= LARGE and not first.faiss:
            _index(writer, first, queries())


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


def _index(writer: Writer, file: SegmentFile, queries: np.ndarray) -> None:
    log.info("Building the search index of %s %s.", f"{file.rows:,}", file.target)
    compressed, recall = compress(open_segment(writer.catalog.data(file.name), file.rows).vectors, queries)
    path = writer.catalog.data(f"{file.target}-{uuid.uuid4().hex[:12]}.faiss")
    write_index(compressed.index, path)
    record = FaissFile(path.name, checksum(path), compressed.nprobe, compressed.shortlist, recall)
    writer.db.execute("UPDATE segments SET faiss = ? WHERE name = ?", (json.dumps(asdict(record)), file.name))
    writer.commit()
