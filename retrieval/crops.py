"""Saving hits as image files: GeoTIFFs where they have a georeference, and otherwise PNGs."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from retrieval.errors import ImageError, SkyseekError
from retrieval.files import claim_output, replacing
from retrieval.imagery.georeference import Georeference
from retrieval.imagery.reader import PixelBox
from retrieval.query import Hit
from retrieval.search.reader import Reader
from retrieval.terminal import counted

MAX_SIDE = 8192
"""A larger hit, which is a whole scene, is reduced to this."""


def save_crops(reader: Reader, hits: Sequence[Hit], folder: Path, force: bool = False) -> list[Path]:
    """A hit of a change search gets a second file, which shows the same pixels' ground on the earlier date."""
    paths = {hit: _paths(folder, rank, hit) for rank, hit in enumerate(hits, 1) if hit.path}
    for own in paths.values():
        for path in own:
            claim_output(path, force)
    unreadable = []
    for hit, own in paths.items():
        try:
            _save(reader, hit, own)
        except ImageError as error:
            unreadable.append(f"{hit.path}: {error.reason}")
    if unreadable:
        raise SkyseekError(
            f"Saved the crops of {len(paths) - len(unreadable):,} of {counted(len(paths), 'hit')}. "
            f"Could not read {unreadable[0]}. If the imagery has moved, give --folder."
        )
    return [path for own in paths.values() for path in own]


def _paths(folder: Path, rank: int, hit: Hit) -> list[Path]:
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(hit.path or "").stem)[:50]
    has_extent = hit.bounds and hit.bounds[:2] != hit.bounds[2:]  # A photo's GPS position is only a point.
    endings = ["", "_earlier"] if hit.earlier_id else [""]
    return [folder / f"{rank:03}_{stem}_{hit.id}{ending}.{'tif' if has_extent else 'png'}" for ending in endings]


def _save(reader: Reader, hit: Hit, paths: Sequence[Path]) -> None:
    with reader.snapshot.open_image(hit) as source:
        box = hit.box or source.box
        crop = source.preview(box, MAX_SIDE)
        _write(paths[0], crop, source.georeference, box, hit.date)
        if hit.earlier_id:
            from retrieval.search.comparison import same_ground

            with reader.snapshot.open_image(reader.item(hit.earlier_id)) as earlier:
                _write(
                    paths[1], same_ground(earlier, source, box, crop.size), source.georeference, box, hit.earlier_date
                )


def _write(path: Path, crop: Image.Image, place: Georeference | None, box: PixelBox, date: str | None) -> None:
    with replacing(path) as scratch:
        if path.suffix == ".png":
            crop.save(scratch, "PNG")
        else:
            scratch.write_bytes(_geotiff(crop, place, box, date))


def _geotiff(crop: Image.Image, place: Georeference | None, box: PixelBox, date: str | None) -> bytes:
    from rasterio import Affine, MemoryFile

    if not place:
        raise ImageError("the image", "it has lost its georeference")
    x0, y0, x1, y1 = box
    grid = Affine(*place.transform) * Affine((x1 - x0) / crop.width, 0, x0, 0, (y1 - y0) / crop.height, y0)
    pixels = np.asarray(crop).transpose(2, 0, 1)
    with MemoryFile() as memory:
        options = {"photometric": "RGB", "compress": "deflate"}
        with memory.open("GTiff", *crop.size, 3, place.crs, grid, "uint8", **options) as file:
            file.write(pixels[:3])
            if len(pixels) == 4 and not pixels[3].all():
                file.write_mask(pixels[3] > 127)
            if date:
                file.update_tags(ACQUISITION_DATE=date)
        return bytes(memory.read())
