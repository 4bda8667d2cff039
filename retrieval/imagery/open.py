"""The one way to open an image, whether it is indexed, shown or used as a query. Its first bytes choose the reader."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from retrieval import limits
from retrieval.errors import ImageError, UnavailableError
from retrieval.imagery.dates import date_in_name, product_date
from retrieval.imagery.formats import (
    HEADER_BYTES,
    UNSUPPORTED,
    Format,
    identify,
    raw_format,
    suffix_of,
    world_suffixes,
)
from retrieval.imagery.photo import Photo
from retrieval.imagery.products import band_files
from retrieval.imagery.reader import ImageReader
from retrieval.location import Asset, as_os_errors, is_remote, reason_of

if TYPE_CHECKING:
    from retrieval.imagery.raster import Raster
    from retrieval.imagery.sources import Source


def open_image(source: Path | bytes | Asset, bands: Sequence[int] | None = None, *, query: bool = False) -> ImageReader:
    """Open a file, an upload's bytes, or an image of a URL or STAC source.

    `bands` picks what to show as red, green and blue, counting from 1. A plain photo ignores it. So does a `query`
    that is an ordinary colour image, or that does not have those bands.
    """
    try:
        if isinstance(source, bytes):
            return _open_upload(source, bands, query)
        if isinstance(source, Asset):
            image = _open_asset(source, bands)
        else:
            with as_os_errors(source):
                image = _open_file(source, bands, query)
    except OSError as error:
        raise UnavailableError(source, reason_of(error)) from error
    image.acquired = image.acquired or date_in_name(source.name)
    return image


def _open_upload(data: bytes, bands: Sequence[int] | None, query: bool) -> ImageReader:
    name = "the uploaded image"
    format = _format_of(data[:HEADER_BYTES], name, is_local=False)
    if format.pillow:
        return Photo(data, name, format.pillow, limits.UPLOAD_PIXELS)
    return _open_raster([(data, format)], name, bands, query, limits.UPLOAD_PIXELS)


def _open_file(path: Path, bands: Sequence[int] | None, query: bool) -> ImageReader:
    name, is_local = str(path), not is_remote(path)
    with path.open("rb") as file:
        format = _format_of(header := file.read(HEADER_BYTES), name, is_local)
        if format.pillow:
            return _open_photo(path, path if is_local else header + file.read(), format, bands)
    if files := band_files(path, bands):
        raster = _open_raster([(file, format) for file in files], name, None)
    else:
        raster = _open_raster([(path, format)], name, bands, query)
    # Sentinel-2's COGs are named B04.tif and so on, in a folder that has the scene's name.
    raster.acquired = raster.acquired or date_in_name(path.name) or product_date(path.parent.name)
    return raster


def _open_photo(path: Path, content: Path | bytes, format: Format, bands: Sequence[int] | None) -> ImageReader:
    """A photo is read by GDAL only if its sidecars give it a georeference."""
    name = str(path)
    stem, suffix = os.path.splitext(name)
    notices: tuple[str, ...] = ()
    sidecars = (f"{name}.aux.xml", f"{stem}.prj", stem + world_suffixes(suffix)[0], f"{stem}.PRJ", f"{name}.prj")
    if format.gdal and _any_exists(path, sidecars):
        raster = _open_raster([(path, format)], name, None)
        if raster.georeference:
            return _with_bands(raster, bands, query=False) if bands and max(bands) <= raster.band_count else raster
        notices = raster.notices
        raster.close()
    photo = Photo(content, name, str(format.pillow), limits.PHOTO_PIXELS)
    photo.notices = notices
    return photo


def _open_asset(asset: Asset, bands: Sequence[int] | None) -> ImageReader:
    from retrieval.imagery.sources import read_bytes
    from retrieval.remote.assets import open_files

    files = open_files(asset)
    bands = None if files[1:] else bands or asset.bands  # With a file for each band, the listing has chosen them.
    formats = [_format_of(read_bytes(file, 0, HEADER_BYTES), asset.name, isinstance(file, Path)) for file in files]
    image: ImageReader
    if len(files) == 1 and formats[0].pillow:
        file = files[0]
        if not isinstance(file, Path) and file.size > 4 * limits.PHOTO_PIXELS:
            raise ImageError(asset, f"{file.size:,} bytes is too large for a photo")
        content = file if isinstance(file, Path) else file.read(0, file.size)
        image = Photo(content, asset.name, formats[0].pillow, limits.PHOTO_PIXELS)
    else:
        image = raster = _open_raster(list(zip(files, formats, strict=True)), asset.name, bands)
        if asset.bbox:
            raster.restrict_to(asset.bbox)
    if asset.date:
        image.acquired = date.fromisoformat(asset.date)
    elif not image.acquired:
        image.acquired = date_in_name(asset.name) or product_date(asset.stored()["addresses"][0])
    return image


def _open_raster(
    files: Sequence[tuple["Source", Format]],
    name: str,
    bands: Sequence[int] | None,
    query: bool = False,
    max_pixels: int | None = None,
) -> "Raster":
    from retrieval.imagery.raster import Raster  # GDAL takes a while to import, and photos do not need it.

    sources = [(source, format.gdal or "GTiff") for source, format in files]
    return _with_bands(Raster(sources, name, max_pixels or limits.RASTER_PIXELS), bands, query)


def _with_bands(raster: "Raster", bands: Sequence[int] | None, query: bool) -> "Raster":
    try:
        if bands and not (query and (max(bands) > raster.band_count or raster.is_colour)):
            raster.show_bands(bands)
    except ImageError:
        raster.close()
        raise
    return raster


def _any_exists(beside: Path, names: Sequence[str]) -> bool:
    if is_remote(beside):
        return any(beside.with_name(name.rpartition("/")[2]).exists() for name in names)
    return any(os.access(name, os.F_OK) for name in names)  # Much faster than Path.exists, and this is every photo.


def _format_of(header: bytes, name: str, is_local: bool) -> Format:
    if not header:
        raise ImageError(name, "the file is empty")
    suffix = suffix_of(name)
    format = identify(header, name)
    # Bare pixels can start like any signature, so a .hdr file overrules one unless the suffix agrees with it.
    if is_local and not (format and suffix in format.suffixes.split()):
        format = raw_format(name) or format
    if not format:
        raise ImageError(name, UNSUPPORTED.get(suffix, "not a JPEG, PNG, TIFF or other image that skyseek reads"))
    if not (format.is_self_contained or is_local):
        raise ImageError(name, f"a {format.gdal} file can name other files, so it is read only from a local disk")
    return format
