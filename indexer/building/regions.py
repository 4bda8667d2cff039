"""A collection's regions: which files need them, finding them, and labelling them by description."""

import hashlib
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.building.executors import Executor, Models
from indexer.building.options import BuildOptions
from indexer.building.sources import read_header
from indexer.building.tracks import Track
from indexer.building.video import VideoJob, encode_videos
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.classes import describe
from indexer.datasets.dataset import Dataset
from retrieval.errors import ImageError
from retrieval.imagery.formats import is_video
from retrieval.imagery.georeference import Footprint, Georeference, Position
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import PixelBox
from retrieval.imagery.tiling import LARGEST_FRAME
from retrieval.models.region.detections import Detections, as_stored, from_stored
from retrieval.store.catalog import Catalog
from retrieval.store.files import FileRecord, FileState
from retrieval.store.segment import open_segment
from retrieval.store.writer import NewItem, TrackBox
from retrieval.terminal import progress

PIXELS_PER_JOB = 4096**2
FEWEST_PIXELS_PER_JOB, SCENE_JOBS = 800**2, 8
LABELS_PER_BLOCK = 4096


class RegionTask(NamedTuple):
    """A file whose regions are missing or out of date."""

    path: str
    location: Path
    made_from: str
    """Stored with the file, so that a later build sees when its regions should be made in another way."""
    own: Boxes | None = None
    """The dataset's own boxes, if those are wanted in place of detections."""
    footprint: Footprint | None = None
    """Where a video was taken, if its file says."""
    parts: int = 1
    """A large scene is searched in several jobs."""


class Regions(NamedTuple):
    """All regions of one file."""

    path: str
    made_from: str
    items: Sequence[NewItem]
    vectors: np.ndarray
    """As they are stored, with the confidence folded in."""
    tracks: Sequence[Sequence[TrackBox]] = ()

    @classmethod
    def of_tracks(
        cls, path: str, tracks: Sequence[Track], options: BuildOptions, footprint: Footprint | None
    ) -> "Regions":
        """A region for each track, shown by its highest-confidence detection."""
        items, boxes = [], []
        for track in tracks:
            rounded = [round(confidence, 3) for confidence in track.confidences]
            boxes.append(list(map(TrackBox, track.times, _pixel_boxes(np.array(track.boxes)), rounded)))
            time, box, confidence = boxes[-1][track.best]
            items.append(
                NewItem(box, footprint, time=time, since=track.times[0], until=track.times[-1], confidence=confidence)
            )
        confidences = np.array([track.confidences[track.best] for track in tracks])
        vectors = as_stored(np.array([track.vector for track in tracks]), confidences) if tracks else np.empty((0, 0))
        return cls(path, _made_from(path, None, options), items, vectors, boxes)


class Labeller:
    """Labels each region with the class whose description is nearest to it."""

    def __init__(self, models: Models, dataset: Dataset, options: BuildOptions) -> None:
        self._models, about = models, models.sources["region"].about
        known, self.parents = about["classes"], about.get("parents", {})
        if options.own_boxes:
            self.classes = describe(dict.fromkeys(dataset.boxes.classes), known)
        else:
            self.classes = known | describe(options.classes, known)

    def labels(self, stored: np.ndarray) -> list[str]:
        if not len(stored):
            return []
        names, vectors = list(self.classes), from_stored(stored.astype(np.float16))
        return [names[best] for best in self._models.region.best_descriptions(vectors, self._descriptions)]

    def relabel(self, catalog: Catalog) -> Iterator[dict[int, str]]:
        """New labels by id for the committed regions, a block at a time. No image is read."""
        for file in catalog.segments("regions"):
            ids, vectors = open_segment(catalog.data(file.name), file.rows)
            for block in (slice(start, start + LABELS_PER_BLOCK) for start in range(0, file.rows, LABELS_PER_BLOCK)):
                yield dict(zip(ids[block].tolist(), self.labels(vectors[block]), strict=True))

    @cached_property
    def _descriptions(self) -> np.ndarray:
        return self._models.region.embed_texts(list(self.classes.values()))


def plan_regions(files: Iterable[FileRecord], dataset: Dataset, options: BuildOptions) -> list[RegionTask]:
    tasks = []
    for file in files:
        own = dataset.boxes.images.get(file.path, Boxes(file.path, "")) if options.own_boxes else None
        made_from = _made_from(file.path, own, options)
        # Only the version whose images are indexed: the regions of another would not lie on them.
        is_indexed = file.state == FileState.COMPLETE and file.stamp == dataset.listing.images.get(file.path)
        if is_indexed and file.regions != made_from:
            parts = 1 if own or is_video(file.path) else _parts(file)
            tasks.append(RegionTask(file.path, dataset.root / file.path, made_from, own, _point_of(file), parts))
    return tasks


def find_regions(
    executor: Executor, tasks: Sequence[RegionTask], options: BuildOptions
) -> Generator[tuple[RegionTask, Regions | ImageError], None, None]:
    """Each task's regions, or why its file could not be read."""
    images, videos = list[RegionTask](), list[RegionTask]()
    for task in tasks:
        if task.own and (not task.own.labels or is_video(task.path)):
            yield task, Regions(task.path, task.made_from, [], np.empty((0, 0)))
        else:
            (videos if is_video(task.path) else images).append(task)
    jobs = [(task, part) for task in images for part in range(task.parts)]
    results = executor.map(partial(_detect, options.bands), jobs)
    with progress("Finding objects", len(jobs)) as advance, closing(results):
        for task in images:
            parts = []
            for part in islice(results, task.parts):
                parts.append(part)
                advance(1)
            yield task, _merged(task, parts)
    headers = (read_header(task.location) for task in videos)
    seconds = sum(header.seconds or 0 for header in headers if not isinstance(header, ImageError))
    with progress("Tracking objects", math.ceil(seconds / options.every)) as advance:
        tracked = encode_videos(executor, [VideoJob(task.location, None) for task in videos], options, advance)
        with closing(tracked):
            for task, video in zip(videos, tracked, strict=True):
                yield task, video.error or Regions.of_tracks(task.path, video.tracks or [], options, task.footprint)


class _Detected(NamedTuple):
    detections: Detections
    place: Georeference | Position | None


def _detect(bands: Sequence[int] | None, models: Models, job: tuple[RegionTask, int]) -> _Detected | ImageError:
    task, part = job
    try:
        with open_image(task.location, bands) as image:
            if not task.own:
                return _Detected(models.region.find(image, part=part, parts=task.parts), image.place)
            boxes = task.own.in_pixels(image.width, image.height)
            vectors = models.region.embed_boxes(image, boxes)
            return _Detected(Detections(boxes, np.ones(len(boxes)), vectors), image.place)
    except ImageError as error:
        return error


def _merged(task: RegionTask, results: Sequence[_Detected | ImageError]) -> Regions | ImageError:
    if errors := [result for result in results if isinstance(result, ImageError)]:
        return errors[0]
    parts, places = zip(*results, strict=True)
    boxes, confidences, vectors = Detections.merged(parts) if parts[1:] else parts[0]
    rounded = _pixel_boxes(boxes)
    footprints = places[0].footprints(rounded) if places[0] else [None] * len(rounded)
    items = [
        NewItem(box, footprint, confidence=round(confidence, 3))
        for box, footprint, confidence in zip(rounded, footprints, confidences.tolist(), strict=True)
    ]
    return Regions(task.path, task.made_from, items, as_stored(vectors, confidences))


def _parts(file: FileRecord) -> int:
    """A scene is shared among the cores even if it is not huge. A camera's frame has only two or three windows."""
    pixels, covers_ground = file.width * file.height, file.bounds and file.bounds[:2] != file.bounds[2:]
    is_scene = covers_ground or max(file.width, file.height) > LARGEST_FRAME
    return max(math.ceil(pixels / PIXELS_PER_JOB), min(SCENE_JOBS, pixels // FEWEST_PIXELS_PER_JOB) if is_scene else 1)


def _point_of(file: FileRecord) -> Footprint | None:
    return Footprint(file.bounds, (file.bounds[:2],) * 4) if file.bounds and is_video(file.path) else None


def _made_from(path: str, own: Boxes | None, options: BuildOptions) -> str:
    if own:
        return hashlib.sha256(repr((own.labels, own.corners)).encode()).hexdigest()[:16]
    return f"tracked every {options.track_every}" if options.track_every and is_video(path) else "found"


def _pixel_boxes(boxes: np.ndarray) -> list[PixelBox]:
    """In whole pixels, and at least one pixel each way."""
    rounded = boxes.round().astype(int).tolist()
    return [(x0 - (x0 == x1 > 0), y0 - (y0 == y1 > 0), max(x1, 1), max(y1, 1)) for x0, y0, x1, y1 in rounded]
