"""Videos, as frames at a steady interval. Only the packets that those frames depend on are decoded."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image

from retrieval import limits
from retrieval.errors import ImageError, UnavailableError
from retrieval.imagery.dates import time_in_name
from retrieval.imagery.georeference import Position
from retrieval.imagery.reader import ImageReader, PixelBox, Size, check_pixel_count
from retrieval.location import Asset, as_os_errors, reason_of
from retrieval.terminal import log

# No playlist format is among these: under a video's name, one could point FFmpeg at other files and addresses.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,ogg,dv,dhav,nut,ivf,yuv4mpegpipe"
BARE_STREAMS = "h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe"
_SEEKABLE = ("mov", "matroska", "avi", "asf", "mxf", "flv")
"""The others have no index, and their clocks may restart, so they are scanned from the start without decoding."""
_EXACT_TIMES = ("mov", "matroska", "mpegts", "flv")
"""These store each packet's display time. For the others FFmpeg guesses it."""
MAX_CLOCK_STEP_BACK, MAX_CLOCK_STEP_FORWARD = 0.5, 3600
"""In seconds. A larger step between two packets means that the clock was set anew."""
MAX_HELD_BYTES = 64 * 2**20
MAX_ERRORS_IN_A_ROW = 100
MAX_DECODING_THREADS = 8
"""Each delays the output by a frame, and so decodes one more after each frame that is wanted."""


@dataclass(frozen=True)
class VideoInfo:
    width: int
    height: int
    duration: float
    """In seconds, or 0 if the file does not say."""
    start: datetime | None = None
    """The clock time of the first frame. It has no time zone if it comes from the file's name."""
    position: Position | None = None


class Frame(ImageReader):
    """A decoded frame. It is converted to RGB when it is first read."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._rotation = frame, 90 * round(frame.rotation / 90)
        size = frame.width, frame.height
        self.width, self.height = size[::-1] if self._rotation % 180 else size

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        return (self._image.crop(box) if box else self._image).resize(size, Image.Resampling.BILINEAR)

    def close(self) -> None:
        """A frame holds nothing open."""

    @cached_property
    def _image(self) -> Image.Image:
        image = Image.fromarray(self._frame.to_ndarray(format="rgb24"))
        return image.rotate(self._rotation, expand=True) if self._rotation else image


def probe(path: Path) -> VideoInfo:
    with _opened(path) as video:
        _, frame = next(video.frames(0, lambda _: math.inf), (0, None))
        if not frame:
            raise ImageError(path, "damaged: none of its frames can be decoded")
        tags = {key.lower(): value for key, value in (video.stream.metadata | video.container.metadata).items()}
        seconds = max(0, video.container.duration or 0) / 1e6
        return VideoInfo(frame.width, frame.height, seconds, _start_time(tags, path.name), _position(tags))


def frames(path: Path, every: float, threads: int = 1) -> Iterator[tuple[float, Frame]]:
    """The first frame of each interval, with its time in seconds. Damaged packets are passed over."""
    with _opened(path) as video:
        if threads > 1:  # By default FFmpeg shares out only the slices of a frame, and most videos have one.
            decoder = video.stream.codec_context
            decoder.thread_type, decoder.thread_count = "AUTO", min(threads + 1, MAX_DECODING_THREADS)
        yield from video.frames(0, lambda time: round((math.floor(time / every + 1e-6) + 1) * every, 3))
        if video.has_lost_frames:
            log.warning("%s is damaged in places. The frames that could be decoded are used.", path)


def frame_at(path: Path, time: float) -> Frame:
    """The first frame at or after `time`. For a time that `frames` gave, it is the frame that came with it."""
    for lead in (0, 5, math.inf):
        with _opened(path) as video:
            is_at_start = lead >= time or not video.seek(time - lead)
            found = next(video.frames(time, lambda _: math.inf, is_at_start), None)
            if found and (is_at_start or not video.has_lost_frames):  # Filling in for a loss takes earlier frames.
                return found[1]
            if is_at_start:
                break
    raise ImageError(path, f"it has no frame at {time:g} seconds")


class _Video:
    def __init__(self, container: Any, stream: Any) -> None:
        self.container, self.stream = container, stream
        self._format = container.format.name.partition(",")[0]
        self._origin = stream.start_time or 0
        self._step = max(1, round(1 / (stream.guessed_rate or 25) / stream.time_base))
        # A guessed time can be a few frames out, so decoding starts well before the frame that is wanted.
        self._margin = 0 if self._format in _EXACT_TIMES else max(1, 4 * float(self._step * stream.time_base))
        self.has_lost_frames = False

    def seek(self, time: float) -> bool:
        """Go to a keyframe before `time`, if the container has an index."""
        import av

        if self._format in _SEEKABLE and time > self._margin:
            with suppress(av.FFmpegError):
                self.container.seek(
                    int((time - self._margin) / self.stream.time_base) + self._origin, stream=self.stream
                )
                return True
        return False

    def frames(
        self, due: float, next_due: Callable[[float], float], is_at_start: bool = True
    ) -> Iterator[tuple[float, Frame]]:
        """The first frame at or after `due`, then the first at or after `next_due` of its time, and so on.

        Packets wait until one of them is due. A keyframe before then makes those that wait unnecessary.
        """

        def those_due(decoded: Iterable[Any]) -> Iterator[tuple[float, Frame]]:
            nonlocal due
            for frame in decoded:
                if (time := self._seconds(frame.pts)) >= due:
                    yield time, Frame(frame)
                    due = next_due(time)

        waiting: list[Any] = []
        group: list[Any] = []  # The packets since the last keyframe.
        passed_over: list[Any] = []  # The group before the waiting packets, if it was not decoded to its end.
        held_bytes, latest = 0, -math.inf
        for packet in self._packets():
            time = self._seconds(packet.pts)
            if not is_at_start and latest == -math.inf and time > due - self._margin:
                return  # The seek went too far.
            if packet.is_keyframe:
                if waiting and max(time, latest + 1e-3) <= due - self._margin:
                    passed_over, waiting = group, []
                group, held_bytes = [], 0
            waiting.append(packet)
            group.append(packet)
            held_bytes, latest = held_bytes + packet.size, max(latest, time)
            if latest >= due or held_bytes > MAX_HELD_BYTES:
                yield from those_due(self._decode(waiting, passed_over, due))
                waiting, passed_over = [], []
            if held_bytes > MAX_HELD_BYTES:  # Some streams have hardly any keyframes.
                group, held_bytes = [], 0
        if latest >= due:
            yield from those_due(self._decode([None], [], due))  # The decoder holds a few frames back.

    def _decode(self, packets: list[Any], passed_over: list[Any], due: float) -> Iterator[Any]:
        import av

        decoder = self.stream.codec_context
        if passed_over:
            decoder.flush_buffers()
        for packet in packets:
            if decoder.name == "h264" and not self._margin:  # No other frame is predicted from these.
                decoder.skip_frame = "NONREF" if packet is not None and self._seconds(packet.pts) < due else "DEFAULT"
            try:
                yield from (frame for frame in decoder.decode(packet) if frame.pts is not None)
            except av.FFmpegError:
                self.has_lost_frames = True
                if packet is packets[0]:  # The decoder fills in for a lost keyframe from the frames before it.
                    yield from self._decode(passed_over, [], due)

    def _packets(self) -> Iterator[Any]:
        """Each packet, with a display time on one continuous clock."""
        shift, expected, last_dts = 0, self._origin, None
        for packet in self._demux():
            stored = packet.pts if packet.pts is not None else packet.dts
            if self._format not in _SEEKABLE and packet.dts is not None:
                step = 0 if last_dts is None else (packet.dts - last_dts) * self.stream.time_base
                if not -MAX_CLOCK_STEP_BACK < step < MAX_CLOCK_STEP_FORWARD:
                    shift = expected - stored  # Clips were joined, or the camera restarted.
                last_dts = packet.dts
            packet.pts = expected if stored is None else stored + shift
            expected = max(expected, packet.pts + self._step)
            yield packet

    def _demux(self) -> Iterable[Any]:
        import av

        errors = 0
        while errors < MAX_ERRORS_IN_A_ROW:
            try:
                for packet in self.container.demux(self.stream):
                    if packet.size:
                        errors = 0
                        yield packet
                return
            except (av.InvalidDataError, av.EOFError):
                errors += 1
                self.has_lost_frames = True
            except IndexError:  # PyAV cannot flush a stream that damage in the file made appear.
                return

    def _seconds(self, timestamp: int) -> float:
        return round(float((timestamp - self._origin) * self.stream.time_base), 3)


def _start_time(tags: dict[str, str], name: str) -> datetime | None:
    for key in ("com.apple.quicktime.creationdate", "creation_time", "date"):
        with suppress(ValueError):
            # A camera without a clock writes the start of 1904 or 1970.
            if ":" in (text := tags.get(key, "")) and (start := datetime.fromisoformat(text)).year > 1980:
                return start
    return time_in_name(name)


def _position(tags: dict[str, str]) -> Position | None:
    text = tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", "")
    match = re.match(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)(?!\d)", text)
    return Position.checked(float(match[2]), float(match[1])) if match else None


@contextmanager
def _opened(path: Path) -> Iterator[_Video]:
    try:
        import av
    except ImportError as error:
        raise UnavailableError(path, "videos need PyAV: install skyseek's `video` extra") from error
    if isinstance(path, Asset):
        raise ImageError(path, "a video is not read from a URL: download it first")
    options = {"format_whitelist": f"{CONTAINERS},{BARE_STREAMS}", "protocol_whitelist": "file"}
    try:
        with (
            as_os_errors(path),
            path.open("rb") as file,
            av.open(file, "r", options=options) as container,
        ):
            stream: Any = container.streams.best("video") if container.streams.video else None
            if not stream or not stream.codec_context:
                raise ImageError(path, "it holds no video that can be decoded")
            check_pixel_count(path, stream.codec_context.width, stream.codec_context.height, limits.PHOTO_PIXELS)
            yield _Video(container, stream)
    except av.FFmpegError as error:
        raise ImageError(path, f"damaged, or not a video: {reason_of(OSError(0, error.strerror))}") from error
    except OSError as error:
        raise UnavailableError(path, reason_of(error)) from error
