"""Encoding videos. Each is decoded once, for both the scene model and the object tracker."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.building.encode import Encoded, ReadChunk
from indexer.building.executors import Executor, Models
from indexer.building.options import BuildOptions
from indexer.building.sources import Chunk
from indexer.building.tracks import MIN_CONFIDENCE, Track, Tracker
from indexer.parallel import cores, ordered_map, raise_if_cancelled
from retrieval.errors import ImageError
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.video import frames
from retrieval.models.region.detections import Detections
from retrieval.store.writer import NewItem

MOTION_WIDTH = 160
"""Frames are compared at this width, which averages a camera's noise away."""
MOTION_LEVELS, MOTION_PIXELS = 16, 3
"""A frame has motion if this many of those pixels have changed by more than this many levels of 255."""


class VideoJob(NamedTuple):
    location: Path
    chunk: Chunk | None
    """None if its frames are indexed already, and only its objects are wanted."""


class EncodedVideo(NamedTuple):
    intervals: int
    frames: Encoded | None = None
    tracks: list[Track] | None = None
    error: ImageError | None = None


class _Sample(NamedTuple):
    time: float
    frame: ImageReader
    is_indexed: bool
    has_motion: bool


def encode_videos(
    executor: Executor, jobs: Sequence[VideoJob], options: BuildOptions, advance: Callable[[int], None]
) -> Generator[EncodedVideo, None, None]:
    """`advance` counts the `--every` intervals that are done. A cluster reports them a video at a time."""
    if executor.is_remote:
        for video in executor.map(partial(_encode_video, options, 1, None), jobs):
            advance(video.intervals)
            yield video
    else:
        # The cores that are left over when there are few videos work on several frames of each at once.
        threads = math.ceil(cores() / max(1, len(jobs)))
        yield from executor.map(partial(_encode_video, options, threads, advance), jobs)


def _encode_video(
    options: BuildOptions, threads: int, advance: Callable[[int], None] | None, models: Models, job: VideoJob
) -> EncodedVideo:
    tracker = Tracker() if options.tracks_objects else None
    footprint = job.chunk.source.header.footprint if job.chunk else None

    def look(sample: _Sample) -> tuple[_Sample, np.ndarray | None, Detections | None]:
        pixels = models.scene.view(sample.frame, None)[..., :3] if job.chunk and sample.is_indexed else None
        return sample, pixels, models.region.find(sample.frame, MIN_CONFIDENCE) if sample.has_motion else None

    items, batch, blocks, detections = [], [], [], None
    try:
        for sample, pixels, found in ordered_map(look, _samples(job.location, options, threads), threads):
            raise_if_cancelled()
            detections = found or detections  # Where nothing moved, the last detections still hold.
            if tracker and detections:
                tracker.update(sample.time, detections)
            if sample.is_indexed:
                items.append(NewItem(footprint=footprint, time=sample.time))
                if advance:
                    advance(1)
            if pixels is not None:
                batch.append(pixels)
                if len(batch) == models.scene.batch_size:
                    blocks.append(models.scene.embed_images(np.stack(batch)).astype(np.float16))
                    batch = []
    except ImageError as error:
        return EncodedVideo(len(items), error=error)
    tracks = tracker.tracks() if tracker else None
    if not job.chunk:
        return EncodedVideo(len(items), tracks=tracks)
    last = models.scene.embed_images(np.stack(batch)) if batch else np.empty((0, models.scene.dimension))
    vectors = np.concatenate([*blocks, last], dtype=np.float16)
    return EncodedVideo(len(items), Encoded([ReadChunk.checked(job.chunk, items)], vectors), tracks)


def _samples(location: Path, options: BuildOptions, threads: int) -> Iterable[_Sample]:
    """The frames that are needed: the first of each `--every` interval, and those that the tracker looks at."""
    if not options.tracks_objects:
        return (_Sample(time, frame, True, False) for time, frame in frames(location, options.every, threads))
    return _tracked_samples(location, options.every, options.tracking_interval)


def _tracked_samples(location: Path, every: float, step: float) -> Iterator[_Sample]:
    last_interval, last_detected = -1, None
    for time, frame in frames(location, step):
        interval = math.floor(time / every + 1e-6)
        small = np.asarray(frame.preview(None, MOTION_WIDTH), np.int16)
        # Against the last frame that the detector saw, so that slow motion adds up.
        has_motion = last_detected is None or _differ(small, last_detected)
        yield _Sample(time, frame, interval > last_interval, has_motion)
        last_interval, last_detected = interval, small if has_motion else last_detected


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape != other.shape or (np.abs(one - other).max(2) > MOTION_LEVELS).sum() >= MOTION_PIXELS
