"""From files to image vectors. Nothing here touches the collection, so a job can run on any worker."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.building.options import BuildOptions
from indexer.building.reading import Batch, Outcome, Reader
from indexer.building.survey import Part
from indexer.building.workers import Workers
from indexer.processes import in_processes
from retrieval.models.protocol import JpegsRefused, SceneEncoder
from retrieval.terminal import log

FEWEST_VIEWS_A_JOB = 32
JPEG_PIXELS_A_JOB = 2**25
"""This bounds the memory that a card decodes into."""

Read = tuple[list[Outcome], Iterable[Batch]]


class Encoded(NamedTuple):
    parts: Sequence[Part]
    outcomes: list[Outcome]
    vectors: np.ndarray
    """A row for each view of each outcome."""


@dataclass(frozen=True)
class Encoder:
    root: Path
    options: BuildOptions
    precision: type = np.float16
    """Rounding is slow enough that the workers should do it, and not the one writer."""

    def encode(
        self, workers: Workers[SceneEncoder], parts: Iterable[Part], readers: int = 0
    ) -> Generator[Encoded, None, None]:
        """`readers` are processes that read for a card."""
        model = workers.model
        todo = jobs(parts, max(FEWEST_VIEWS_A_JOB, model.batch_size))
        if readers:
            listed = list(todo)
            read = partial(_read_ahead, self._reader(model, chain.from_iterable(listed)))
            with in_processes(read, listed, readers, partial(self._job, model)) as done:
                yield from done
        else:
            yield from workers.map(self._job, todo)

    def _job(self, model: SceneEncoder, job: Sequence[Part], read: Read | None = None) -> Encoded:
        try:
            outcomes, batches = read or _reading(self._reader(model, job), job)
            vectors = _embedded(model, batches)
        except JpegsRefused as error:
            log.debug("Pillow reads the files from %s on: %s", job[0].file.path, error)
            outcomes, batches = _reading(Reader(self.root, self.options, model, keeps_jpegs=False), job)
            vectors = _embedded(model, batches)
        return Encoded(job, outcomes, vectors.astype(self.precision))

    def _reader(self, model: SceneEncoder, parts: Iterable[Part]) -> Reader:
        keeps_jpegs = any(part.file.jpeg_bytes for part in parts) and bool(model.jpeg_encoder())
        return Reader(self.root, self.options, model, keeps_jpegs)


def jobs(parts: Iterable[Part], fewest_views: int) -> Iterator[list[Part]]:
    job, views, pixels = [], 0, 0
    for part in parts:
        job.append(part)
        views += part.planned_views
        pixels += part.file.jpeg_bytes and part.file.width * part.file.height
        if views >= fewest_views or pixels >= JPEG_PIXELS_A_JOB:
            yield job
            job, views, pixels = [], 0, 0
    if job:
        yield job


def _reading(reader: Reader, job: Sequence[Part]) -> Read:
    outcomes: list[Outcome] = []
    return outcomes, reader.batches(job, outcomes)


def _read_ahead(reader: Reader, job: Sequence[Part]) -> Read | None:
    if sum(part.planned_views for part in job) > 2 * reader.model.batch_size:  # A recording may not fit in memory.
        return None
    outcomes, batches = _reading(reader, job)
    return outcomes, list(batches)


def _embedded(model: SceneEncoder, batches: Iterable[Batch]) -> np.ndarray:
    blocks = [np.empty((0, model.dimension), np.float32)]
    for lengths, jpegs, pixels in batches:
        is_jpeg, vectors = np.array(lengths) > 0, np.empty((len(lengths), model.dimension), np.float32)
        if len(jpegs) and (embed_jpegs := model.jpeg_encoder()):
            vectors[is_jpeg] = embed_jpegs(jpegs, list(filter(None, lengths)))
        if len(pixels):
            vectors[~is_jpeg] = model.embed_images(pixels)
        blocks.append(vectors)
    return np.concatenate(blocks)
