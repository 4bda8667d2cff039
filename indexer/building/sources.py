"""The files that a build reads: what their headers say, which version they are, and how they split into chunks."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from indexer.building.tiling import WHOLE, count_tiles
from indexer.datasets.walk import Listing, file_stamp
from retrieval.errors import ImageError
from retrieval.files import checksum
from retrieval.imagery.formats import is_video
from retrieval.imagery.georeference import Footprint
from retrieval.imagery.open import open_image
from retrieval.imagery.photo import Photo
from retrieval.imagery.video import VideoInfo, probe
from retrieval.location import is_remote

TILES_PER_CHUNK = 256
DIGEST_BYTES, DIGEST_BYTES_PER_IMAGE = 64 * 2**20, 2**19
"""A file gets a digest if it is within these, where hashing costs little beside encoding."""


class Header(NamedTuple):
    width: int
    height: int
    metres: float | None = None
    """The ground size of a pixel. It is None without a georeference, and 0 if the centre is off the Earth."""
    footprint: Footprint | None = None
    acquired: str | None = None
    started: str | None = None
    seconds: float | None = None
    """The length of a video."""
    has_windows: bool = False
    """Whether a part of it can be read without decoding the whole."""
    notices: tuple[str, ...] = ()


def read_header(location: Path, bands: Sequence[int] | None = None) -> Header | ImageError:
    try:
        if is_video(location.name):
            return _video_header(probe(location))
        with open_image(location, bands) as image:
            width, height, grid = image.width, image.height, image.georeference
            return Header(
                width,
                height,
                metres=(grid.metres_per_pixel(width / 2, height / 2) or 0.0) if grid else None,
                footprint=image.footprint(),
                acquired=image.acquired.isoformat() if image.acquired else None,
                has_windows=not isinstance(image, Photo),
                notices=image.notices,
            )
    except ImageError as error:
        return error


def _video_header(video: VideoInfo) -> Header:
    return Header(
        video.width,
        video.height,
        footprint=video.position.footprint if video.position else None,
        acquired=video.start.date().isoformat() if video.start else None,
        started=video.start.isoformat(timespec="seconds") if video.start else None,
        seconds=video.duration,
    )


class Version(NamedTuple):
    """An image as the folder's listing found it."""

    stamp: str
    files: Sequence[Path]
    """Its own file, then its companions: sidecars, other bands, a VRT's sources."""

    @classmethod
    def of(cls, listing: Listing, path: str) -> "Version":
        return cls(listing.images[path], [listing.root / path, *listing.companions.get(path, ())])

    def is_current(self) -> bool:
        """Whether the files are still as listed. A bucket is not asked: its files have no digest to get wrong."""
        try:
            return is_remote(self.files[0]) or self.stamp == " ".join(file_stamp(file.stat()) for file in self.files)
        except OSError:
            return False

    def digest(self, images: float = math.inf) -> str | None:
        """A checksum, by which copied or touched files are known as unchanged. `images` is how many they give."""
        try:
            limit = DIGEST_BYTES + DIGEST_BYTES_PER_IMAGE * images
            if is_remote(self.files[0]) or sum(file.stat().st_size for file in self.files) > limit:
                return None
            sums = [checksum(file) for file in self.files]
        except OSError:
            return None
        return hashlib.sha256("".join(sums).encode()).hexdigest() if sums[1:] else sums[0]


class Source(NamedTuple):
    """A file to encode."""

    path: str
    location: Path
    header: Header
    sides: Sequence[int] = (WHOLE,)
    """The side in pixels of the tiles at each scale."""
    images: int = 1
    """How many tiles, frames or whole images it gives, if none is empty."""
    version: Version | None = None

    @classmethod
    def of(cls, path: str, version: Version, header: Header, sides: Sequence[int], every: float) -> "Source":
        if header.seconds is None:
            images = count_tiles(header.width, header.height, sides)
        else:
            images = max(1, math.ceil(header.seconds / every))
        return cls(path, version.files[0], header, sides, images, version)

    @property
    def chunks(self) -> int:
        return math.ceil(self.images / TILES_PER_CHUNK) if self.header.has_windows else 1

    @property
    def progress_key(self) -> str:
        """Chunks that an interrupted build committed still hold if this is unchanged."""
        return f"{self.version and self.version.stamp} {list(self.sides)}"


class Chunk(NamedTuple):
    """What is encoded and committed as one: some of a raster's tiles, or all of another file."""

    source: Source
    number: int = 0

    @property
    def is_last(self) -> bool:
        return self.number == self.source.chunks - 1

    @property
    def images(self) -> range:
        start = self.number * TILES_PER_CHUNK
        return range(start, self.source.images if self.is_last else start + TILES_PER_CHUNK)
