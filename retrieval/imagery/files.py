"""Sorting the files of a folder into images, the files that belong to each image, and the files that are skipped."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from retrieval.errors import ImageError
from retrieval.imagery.formats import IMAGE_SUFFIXES, UNSUPPORTED, VIDEO_SUFFIXES, suffix_of, world_suffixes
from retrieval.imagery.products import group_products, is_product_mask
from retrieval.imagery.vrt import vrt_sources
from retrieval.location import is_remote

AUX_XML = ".aux.xml"
_READABLE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_WORLD_SUFFIXES = {world for image in IMAGE_SUFFIXES for world in world_suffixes(image)}
_SIDECAR_SUFFIXES = _WORLD_SUFFIXES | {".prj", ".tab", ".hdr", ".msk"}
_ENVI_SUFFIXES = ("", ".dat", ".raw", ".bin")
_LISTED_SUFFIXES = _READABLE_SUFFIXES | _SIDECAR_SUFFIXES | set(UNSUPPORTED)


@dataclass(frozen=True)
class ImageFiles:
    images: dict[str, list[str]]
    """Each image or video, with the other files that it depends on or stands for: sidecars, a product's bands and
    masks, and a VRT's sources. A VRT's sources are absolute paths, since they may lie outside the folder."""
    skipped: dict[str, str]
    """Each file that looks like imagery and will not be indexed, with the reason."""


def is_imagery_file(name: str) -> bool:
    """Whether `group_files` needs to know of a file with this name."""
    return suffix_of(name) in _LISTED_SUFFIXES or name.lower().endswith(AUX_XML)


def group_files(root: Path, paths: Iterable[str]) -> ImageFiles:
    """`paths` are relative to `root`, with forward slashes."""
    images: dict[str, list[str]] = {}
    sidecars, skipped = defaultdict(list), {}
    for path in sorted(paths):
        stem, suffix = os.path.splitext(path)
        if suffix.lower() in _READABLE_SUFFIXES:
            images[path] = []
        elif suffix.lower() in UNSUPPORTED:
            skipped[path] = UNSUPPORTED[suffix.lower()]
        elif suffix.lower() in _SIDECAR_SUFFIXES:
            sidecars[stem].append(path)
        elif path.lower().endswith(AUX_XML):
            sidecars[path[: -len(AUX_XML)]].append(path)

    if not is_remote(root):
        images = dict(sorted((images | {path: [] for path in _envi_files(root, sidecars)}).items()))

    def sidecars_of(path: str) -> list[str]:
        return sidecars.get(path, []) + sidecars.get(os.path.splitext(path)[0], [])

    for red, members in group_products(root, images).items():
        images[red] = members
        for member in members:
            del images[member]
    for path in list(images):
        if is_product_mask(path):
            skipped[path] = "it is a mask of a satellite product whose red, green and blue bands are not here"
            del images[path]
            continue
        if sidecars:
            images[path] += sidecars_of(path)
        if path[-4:].lower() == ".vrt" and not is_remote(root):
            try:
                images[path] += map(str, vrt_sources((root / path).absolute()))
            except ImageError as error:
                skipped[path] = error.reason
                del images[path]
    return ImageFiles(images, skipped)


def _envi_files(root: Path, sidecars: Mapping[str, list[str]]) -> Iterator[str]:
    """ENVI gives its pixels a suffix that says nothing, or none, so they are found by their .hdr file."""
    for stem, paths in sidecars.items():
        if any(suffix_of(path) == ".hdr" for path in paths):
            yield from (
                path for suffix in ("", ".dat", ".raw", ".bin") if os.path.isfile(root / (path := stem + suffix))
            )
