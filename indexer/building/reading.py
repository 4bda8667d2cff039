"""From files to what a model takes: views as pixels or, for a card that decodes them itself, as JPEGs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.building.options import BuildOptions
from indexer.building.survey import Part, Survey
from indexer.building.tiling import is_empty, tiles
from retrieval.errors import ImageError
from retrieval.files import checksum
from retrieval.imagery.georeference import Footprint
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import PixelBox
from retrieval.imagery.video import frames, is_video
from retrieval.location import as_os_errors, is_remote
from retrieval.models.protocol import SceneEncoder

LARGEST_DIGESTED = 64 * 2**20
END_OF_JPEG = b"\xff\xd9"


class View(NamedTuple):
    """What one vector shows."""

    box: PixelBox | None = None
    footprint: Footprint | None = None
    time: float | None = None


WHOLE_IMAGE = (View(),)


class Outcome(NamedTuple):
    """Of reading one part."""

    views: Sequence[View]
    digest: str | None = None
    error: str | None = None


class Batch(NamedTuple):
    lengths: list[int]
    """For each view, its number of bytes in `jpegs`, or 0 if it is in `pixels`."""
    jpegs: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, views: Sequence[np.ndarray | bytes]) -> "Batch":
        jpegs = np.frombuffer(bytearray().join(view for view in views if isinstance(view, bytes)), np.uint8)
        pixels = np.array([view for view in views if not isinstance(view, bytes)])
        return cls([len(view) if isinstance(view, bytes) else 0 for view in views], jpegs, pixels)


@dataclass(frozen=True)
class Reader:
    root: Path
    options: BuildOptions
    model: SceneEncoder
    keeps_jpegs: bool

    def batches(self, job: Sequence[Part], outcomes: list[Outcome]) -> Iterator[Batch]:
        """`outcomes` gains one for each part as it is read."""
        views = (view for part in job for view in self._read(part, outcomes))
        while batch := list(islice(views, self.model.batch_size)):
            yield Batch.of(batch)

    def _read(self, part: Part, outcomes: list[Outcome]) -> Iterator[np.ndarray | bytes]:
        path = self.root / part.file.path
        if self.keeps_jpegs and (data := _as_surveyed(path, part.file)):
            outcomes.append(Outcome(WHOLE_IMAGE, digest_of(path, data)))
            yield data
            return
        # Before the pixels, so that a file edited meanwhile is read again next time.
        views, digest = [], digest_of(path) if part.is_last else None
        try:
            for view, pixels in self._views(path, part):
                views.append(view)
                yield pixels[..., :3]
        except ImageError as error:
            outcomes.append(Outcome(views, error=error.reason))
        else:
            outcomes.append(Outcome(views, digest))

    def _views(self, path: Path, part: Part) -> Iterator[tuple[View, np.ndarray]]:
        file = part.file
        if is_video(file.path):
            for time, frame in frames(path, self.options.every):
                yield View(time=time), self.model.view(frame, None)
            return
        boxes = tiles(file.width, file.height, file.sides)
        with open_image(path, self.options.bands) as picture:
            for box in islice(boxes, part.first_view, part.first_view + part.planned_views):
                if not is_empty(pixels := self.model.view(picture, box), tile=box is not None):
                    yield View(box, picture.footprint(box)), pixels


def digest_of(path: Path, data: bytes | None = None) -> str | None:
    """A file's checksum, by which a copy or a touched file is known as unchanged. None if that would take long."""
    if is_remote(path):
        return None
    try:
        if data:
            return hashlib.sha256(data).hexdigest()
        return checksum(path) if path.stat().st_size <= LARGEST_DIGESTED else None
    except OSError:
        return None


def _as_surveyed(path: Path, file: Survey) -> bytes | None:
    """A plain JPEG's bytes. A card decodes a cut file without a word, so any doubtful one is left to Pillow."""
    try:
        with as_os_errors(path):
            data = path.read_bytes() if file.jpeg_bytes else b""
    except OSError:
        return None
    return data if len(data) == file.jpeg_bytes and data.endswith(END_OF_JPEG) else None
