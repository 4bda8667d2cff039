"""Checks that keep GDAL within the limits, and away from any address that a file or its sidecars name."""

import os
import re
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

import rasterio

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.blocks import block_bytes, decoded_bytes, needs_decoded_copy
from retrieval.imagery.formats import HEADER_BYTES, VRT, identify, raw_format
from retrieval.imagery.reader import check_pixel_count
from retrieval.imagery.sources import read_bytes, stamp_of
from retrieval.imagery.vrt import vrt_datasets
from retrieval.remote.file import RemoteFile

RASTER_SIDECARS = (".ovr", ".OVR", ".msk", ".MSK")
_PHOTO_DRIVERS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PNM")
_MAX_BYTES_PER_PIXEL = 16


def check_size(name: object, dataset: Any, max_pixels: int) -> None:
    if not dataset.count:
        raise ImageError(name, "it holds no image of its own: save the layer to show as a GeoTIFF")
    is_photo = dataset.driver in _PHOTO_DRIVERS
    check_pixel_count(
        name, dataset.width, dataset.height, min(max_pixels, limits.PHOTO_PIXELS) if is_photo else max_pixels
    )
    for what, size, limit in (
        ("one strip or tile of it", block_bytes(dataset), limits.BLOCK_BYTES),
        ("it is not tiled, and", decoded_bytes(dataset) * needs_decoded_copy(dataset), limits.SEQUENTIAL_BYTES),
    ):
        if size > (limit := min(limit, max_pixels * _MAX_BYTES_PER_PIXEL)):
            sizes = f"{size // 2**20:,} MiB, which is over the limit of {limit // 2**20:,} MiB"
            raise ImageError(name, f"{what} decodes to {sizes}: convert it with gdal_translate -of COG")


def check_local(path: Path, driver: str) -> Hashable:
    """Refuse a file that would lead GDAL to anything but local images. Returns the stamps of all that it reads."""
    stamps = [stamp_of(path), _aux_stamp(path), *_check_sidecars(path)]
    for source in vrt_datasets(path) if driver == "VRT" else ():
        stamps += [stamp := stamp_of(source), *_check_sidecars(source)]
        if reason := _problem_with_source(source, stamp, _aux_stamp(source)):
            raise ImageError(path, f"its source {source.name}: {reason}")
    return tuple(stamps)


def _check_sidecars(path: Path) -> list[Hashable]:
    """GDAL opens overviews and masks with any driver, so one that is really a VRT could name an address."""
    stamps: list[Hashable] = []
    for aux in (f"{stem}{suffix}" for stem in (path, os.path.splitext(path)[0]) for suffix in (".aux", ".AUX")):
        if os.path.isfile(aux) and re.match(rb"(?i)EHFA_HEADER_TAG[^\0]", read_bytes(Path(aux), 0, 16)):
            raise ImageError(path, f"{os.path.basename(aux)} beside it only pretends to hold ERDAS overviews")
    for sidecar in (Path(name) for suffix in RASTER_SIDECARS if os.path.isfile(name := f"{path}{suffix}")):
        check_raster_sidecar(path, sidecar)
        stamps += [stamp_of(sidecar), *_check_sidecars(sidecar)]
        with rasterio.open(sidecar, driver="GTiff") as dataset:
            refuse_overview_file(path, dataset)
    return stamps


def check_raster_sidecar(name: object, sidecar: Path | RemoteFile) -> None:
    format = identify(read_bytes(sidecar, 0, HEADER_BYTES))
    if not format or format.gdal != "GTiff":
        raise ImageError(
            name, f"{os.path.basename(sidecar.name)} beside it is not a TIFF, as overviews and masks must be"
        )


@lru_cache(maxsize=2**16)
def _problem_with_source(source: Path, *version: Hashable) -> str | None:
    """Why a VRT may not draw this file, if it may not. GDAL would open it with whichever driver claims it."""
    header = read_bytes(source, 0, HEADER_BYTES)
    format = identify(header) or raw_format(str(source))
    if format is VRT:  # Its XML and its own sources are checked already, and opening it would open them.
        return None
    if not format or not format.gdal or _may_name_an_address(source, header):
        return "not an image in a format that skyseek reads"
    try:
        with rasterio.open(source, driver=format.gdal) as dataset:
            refuse_overview_file(source, dataset)
            check_size(source, dataset, limits.RASTER_PIXELS)
    except ImageError as error:
        return error.reason
    return None


def _may_name_an_address(source: Path, header: bytes) -> bool:
    """Whether a driver for map services or tile indexes could claim a file that passes for an image."""
    text = header.partition(b"\0")[0]
    is_description = re.search(rb'<\w{4,}[\s>]|^\s*\{\s*"', text)
    if is_description or ".gti." in source.name.lower():
        return True
    return not identify(header) and bool(re.search(rb"(?i)(https?|ftp)://", read_bytes(source, 0, 2**20)))


def refuse_overview_file(name: object, dataset: Any) -> None:
    if any(key.upper() == "OVERVIEW_FILE" for key in dataset.tags(ns="OVERVIEWS")):
        raise ImageError(name, "its metadata names another file for its overviews (OVERVIEW_FILE)")


def _aux_stamp(path: Path) -> Hashable:
    return stamp_of(Path(aux)) if os.path.isfile(aux := f"{path}.aux.xml") else None
