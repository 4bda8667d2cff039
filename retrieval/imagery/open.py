"""The one way in for an image, indexed or asked for: its first bytes choose the reader."""

import re
from collections.abc import Sequence
from pathlib import Path

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.photo import FORMATS, Photo
from retrieval.imagery.products import band_files
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.vrt import sources_of
from retrieval.location import as_os_errors, is_remote, reason_of

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".jp2", ".vrt"})

_HEAD = 256
_GDAL_DRIVERS = {
    "JPEG": re.compile(rb"\xff\xd8\xff"),
    "PNG": re.compile(rb"\x89PNG"),
    "WEBP": re.compile(rb"RIFF....WEBP", re.S),
    "BMP": re.compile(rb"BM"),
    "GTiff": re.compile(rb"II[*+]\0|MM\0[*+]"),
    "JP2OpenJPEG": re.compile(rb"\0\0\0\x0cjP  |\xffO\xffQ"),
    "VRT": re.compile(rb".*<VRTDataset", re.S),
}


def open_image(source: Path | bytes, bands: Sequence[int] | None = None) -> ImageReader:
    """Open a file, or an upload's bytes.

    `bands` picks what to show as red, green and blue, counting from 1. A plain photo is in colour, and ignores it.
    """
    if isinstance(source, bytes):
        return _open_upload(source, bands)
    try:
        with as_os_errors(source):
            return _open_file(source, bands)
    except OSError as error:
        raise ImageError(source, reason_of(error)) from error


def _open_upload(data: bytes, bands: Sequence[int] | None) -> ImageReader:
    name = "the uploaded image"
    driver, plain = _identify(data[:_HEAD], name, allow_vrt=False)  # A VRT can name other files and addresses.
    if plain:
        return Photo(data, name, limits.UPLOAD_PIXELS)
    from retrieval.imagery.raster import Raster

    return Raster([data], name, driver, bands, limits.UPLOAD_PIXELS)


def _open_file(path: Path, bands: Sequence[int] | None) -> ImageReader:
    with path.open("rb") as file:
        head = file.read(_HEAD)
        driver, plain = _identify(head, path, allow_vrt=not is_remote(path))
        # GDAL keeps a photo's coordinate system in this file, and no place is known without one.
        if plain and not path.with_name(f"{path.name}.aux.xml").exists():
            return Photo(head + file.read() if is_remote(path) else path, str(path), limits.PHOTO_PIXELS)
    from retrieval.imagery.raster import Raster

    if driver == "VRT":
        sources_of(path)
    files = band_files(path, bands)
    return Raster(files or [path], str(path), driver, None if files else bands, limits.RASTER_PIXELS)


def _identify(head: bytes, name: object, allow_vrt: bool) -> tuple[str, bool]:
    """GDAL's name for the format, and whether Pillow reads it rightly."""
    driver = next((driver for driver, magic in _GDAL_DRIVERS.items() if magic.match(head)), None)
    if driver is None or (driver == "VRT" and not allow_vrt):
        raise ImageError(name, "not a JPEG, PNG, WebP, BMP, TIFF or JPEG 2000 image" if head else "the file is empty")
    deep = driver == "PNG" and head[24:25] == b"\x10"  # Pillow would clip 16 bits to white.
    return driver, driver in FORMATS and not deep
