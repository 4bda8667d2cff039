"""The one way in for an image, indexed or asked for: its first bytes choose the reader."""

import re
from collections.abc import Sequence
from pathlib import Path

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.photo import Photo
from retrieval.imagery.picture import Picture
from retrieval.imagery.products import band_files
from retrieval.imagery.vrt import sources_of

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
_PHOTOS = ("JPEG", "PNG", "WEBP", "BMP")


def open_picture(source: Path | bytes, bands: Sequence[int] | None = None) -> Picture:
    """Open a file, or an upload's bytes. `bands` picks what to show as red, green and blue, counting from 1;
    a plain photo is in colour already and ignores it.
    """
    name = "the uploaded image" if isinstance(source, bytes) else str(source)
    head = source[:_HEAD] if isinstance(source, bytes) else _head_of(source)
    driver = next((driver for driver, magic in _GDAL_DRIVERS.items() if magic.match(head)), None)
    # A VRT can name other files and addresses, so an upload is never read as one.
    if driver is None or (driver == "VRT" and isinstance(source, bytes)):
        raise ImageError(name, "not a JPEG, PNG, WebP, BMP, TIFF or JPEG 2000 image" if head else "the file is empty")
    uploaded = isinstance(source, bytes)
    deep = driver == "PNG" and head[24:25] == b"\x10"  # Pillow would clip 16 bits to white.
    if driver in _PHOTOS and not deep and not (isinstance(source, Path) and _is_georeferenced(source)):
        return Photo(source, name, limits.UPLOAD_PIXELS if uploaded else limits.PHOTO_PIXELS)

    from retrieval.imagery.raster import Raster

    if driver == "VRT" and isinstance(source, Path):
        sources_of(source)
    if isinstance(source, Path) and (files := band_files(source, bands)):
        return Raster(files, name, driver, None, limits.RASTER_PIXELS)
    return Raster([source], name, driver, bands, limits.UPLOAD_PIXELS if uploaded else limits.RASTER_PIXELS)


def _head_of(path: Path) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(_HEAD)
    except OSError as error:
        raise ImageError(path, (error.strerror or "cannot be read").lower()) from error


def _is_georeferenced(path: Path) -> bool:
    """GDAL keeps a photo's coordinate system in this file, and no place is known without one."""
    return Path(f"{path}.aux.xml").exists()
