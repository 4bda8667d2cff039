"""Camera recordings, as frames at a steady interval."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from retrieval.errors import ImageError
from retrieval.imagery.reader import ImageReader, PixelBox, Size
from retrieval.location import reason_of

VIDEO_SUFFIXES = frozenset({".mp4", ".mkv", ".avi", ".mov"})


class Frame(ImageReader):
    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self.width, self.height = image.size

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        return (self._image.crop(box) if box else self._image).resize(size, Image.Resampling.BILINEAR)

    def close(self) -> None:
        """A frame holds nothing open."""


def is_video(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES


def frames(path: Path, every: float) -> Iterator[tuple[float, Frame]]:
    """The first frame of each interval, with its time in seconds."""
    with _opened(path) as (container, stream):
        due = 0.0
        for frame in container.decode(stream):
            if (time := _time_of(frame, stream)) >= due:
                yield time, _upright(frame)
                due = round((math.floor(time / every + 1e-6) + 1) * every, 3)


def frame_at(path: Path, time: float) -> Frame:
    with _opened(path) as (container, stream):
        if time:
            container.seek(int(time / stream.time_base) + (stream.start_time or 0), stream=stream)
        for frame in container.decode(stream):
            if _time_of(frame, stream) >= time:
                return _upright(frame)
    raise ImageError(path, f"it has no frame at {time:g} seconds")


def duration(path: Path) -> float:
    with _opened(path) as (container, _):
        return float(container.duration or 0) / 1e6


def _time_of(frame: Any, stream: Any) -> float:
    return round(float(((frame.pts or 0) - (stream.start_time or 0)) * stream.time_base), 3)


def _upright(frame: Any) -> Frame:
    return Frame(frame.to_image().rotate(frame.rotation, expand=True))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        import av
    except ImportError as error:
        raise ImageError(path, "recordings need PyAV: install skyseek's `video` extra") from error
    # A playlist under a recording's name could otherwise point FFmpeg at other files and addresses.
    options = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
    try:
        with path.open("rb") as file, av.open(file, "r", options=options) as container:
            if not container.streams.video:
                raise ImageError(path, "it holds no video")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise ImageError(path, f"damaged: {error.strerror}") from error
    except OSError as error:
        raise ImageError(path, reason_of(error)) from error
