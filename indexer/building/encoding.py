"""From files to image vectors. Nothing here touches the collection, so a job can run on any worker."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from indexer.building.options import BuildOptions
from indexer.building.survey import TILES_A_PART, Survey
from indexer.building.tiling import is_empty, tiles
from indexer.building.workers import Workers
from indexer.parallel import in_order, in_processes
from retrieval.errors import ImageError
from retrieval.files import checksum
from retrieval.imagery.georeference import Footprint
from retrieval.imagery.opening import open_picture
from retrieval.imagery.picture import Box
from retrieval.imagery.video import frames, is_video
from retrieval.location import is_remote
from retrieval.models.protocol import SceneEncoder

if TYPE_CHECKING:
    from torch import Tensor

CARD_FEEDERS = 2
LARGEST_DIGESTED = 64 * 2**20
FEWEST_VIEWS_A_JOB = 32


class View(NamedTuple):
    """What one vector shows."""

    box: Box | None = None
    footprint: Footprint | None = None
    time: float | None = None


@dataclass
class Part:
    file: Survey
    number: int
    views: list[View] = field(default_factory=list)
    vectors: np.ndarray = field(default_factory=lambda: np.empty(0))
    digest: str | None = None
    error: str | None = None

    @property
    def is_last(self) -> bool:
        return self.number == self.file.parts - 1

    @property
    def planned_views(self) -> int:
        return self.file.views - self.number * TILES_A_PART if self.is_last else TILES_A_PART


@dataclass(frozen=True)
class Encoder:
    root: Path
    options: BuildOptions

    def encode(self, workers: Workers[SceneEncoder], parts: Iterable[Part], readers: int = 0) -> Iterator[Part]:
        """Fill each part with its views and vectors, or its error. `readers` are processes that decode."""
        model = workers.model
        todo = jobs(parts, max(FEWEST_VIEWS_A_JOB, model.batch_size))
        if readers:
            read = in_processes(partial(self._read_ahead, model), list(todo), readers)
            done = in_order(lambda job: self.encode_job(model, *job), read, CARD_FEEDERS)
        else:
            done = workers.map(self.encode_job, todo)
        for job in done:
            yield from job

    def encode_job(self, model: SceneEncoder, job: Sequence[Part], pixels: "Tensor | None" = None) -> Sequence[Part]:
        """`pixels` are the job's views, if they have been read already."""
        batches: Iterable[np.ndarray] = self._batches(model, job) if pixels is None else [pixels.numpy()]
        vectors = np.concatenate([np.empty((0, model.dimension), np.float32), *map(model.embed_images, batches)])
        for part, end in zip(job, accumulate(len(part.views) for part in job), strict=True):
            part.vectors = vectors[end - len(part.views) : end]
        return job

    def _read_ahead(self, model: SceneEncoder, job: Sequence[Part]) -> "tuple[Sequence[Part], Tensor | None]":
        import torch

        if sum(part.planned_views for part in job) > 2 * model.batch_size:  # A recording may not fit in memory.
            return job, None
        views = [view for part in job for view in self._read(model, part)]
        return job, torch.from_numpy(np.stack(views)) if views else None

    def _batches(self, model: SceneEncoder, job: Sequence[Part]) -> Iterator[np.ndarray]:
        views = (view for part in job for view in self._read(model, part))
        while batch := list(islice(views, model.batch_size)):
            yield np.stack(batch)

    def _read(self, model: SceneEncoder, part: Part) -> Iterator[np.ndarray]:
        try:
            if part.is_last:  # Before the pixels, so that a file edited meanwhile is read again next time.
                part.digest = digest_of(self.root / part.file.path)
            for view, pixels in self._views(model, part):
                part.views.append(view)
                yield pixels[..., :3]
        except ImageError as error:
            part.error = error.reason

    def _views(self, model: SceneEncoder, part: Part) -> Iterator[tuple[View, np.ndarray]]:
        file, path = part.file, self.root / part.file.path
        if is_video(file.path):
            for time, frame in frames(path, self.options.every):
                yield View(time=time), model.view(frame, None)
            return
        first = part.number * TILES_A_PART
        with open_picture(path, self.options.bands) as picture:
            for box in islice(tiles(file.width, file.height, file.sides), first, first + part.planned_views):
                if not is_empty(pixels := model.view(picture, box), tile=box is not None):
                    yield View(box, picture.footprint(box)), pixels


def jobs(parts: Iterable[Part], fewest_views: int) -> Iterator[list[Part]]:
    job, views = [], 0
    for part in parts:
        job.append(part)
        if (views := views + part.planned_views) >= fewest_views:
            yield job
            job, views = [], 0
    if job:
        yield job


def digest_of(path: Path) -> str | None:
    """A file's checksum, by which a copy or a touched file is known as unchanged. None if that would take long."""
    try:
        return checksum(path) if not is_remote(path) and path.stat().st_size <= LARGEST_DIGESTED else None
    except OSError:
        return None
