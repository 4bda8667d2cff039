"""Listing a dataset folder."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from retrieval.errors import DatasetError
from retrieval.imagery.files import group_files, is_imagery_file
from retrieval.location import AssetRoot, as_os_errors, is_remote, reason_of
from retrieval.store.layout import CATALOG

ANNOTATION_SUFFIXES = frozenset(
    {".json", ".jsonl", ".csv", ".tsv", ".parquet", ".txt", ".xml", ".mat", ".yaml", ".yml", ".names", ".labels"}
)
_UNREAD = {
    "a spreadsheet. If it holds captions, save it as CSV": (".xlsx", ".xls", ".ods"),
    "a vector file, which is not read as labels. --within takes it as an area": (".geojson", ".shp"),
    "a packed dataset. Unpack it to image files with a caption or box file": (".arrow", ".tfrecord", ".tfrecords"),
}
UNREAD_ANNOTATIONS = {suffix: reason for reason, suffixes in _UNREAD.items() for suffix in suffixes}
"""Files that may hold annotations, in a form that no reader takes."""
CLUTTER = frozenset({"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"})


@dataclass
class Listing:
    """Paths are relative to `root`, with forward slashes, and sorted."""

    root: Path
    images: dict[str, str] = field(default_factory=dict)
    """Each image, with a stamp that changes when its content does."""
    companions: dict[str, list[Path]] = field(default_factory=dict)
    """The other files that an image is read from, if it has any, in the order of its stamp."""
    annotations: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Each file or subfolder that cannot be read, with the reason."""

    def ending(self, *endings: str) -> list[str]:
        return [path for path in self.annotations if path.lower().endswith(endings)]


def walk(source: Path) -> Listing:
    """List a folder, or one file. The root of a file's listing is the folder that it is in."""
    if isinstance(source, AssetRoot):
        raise DatasetError(f"{source}: only `index` takes a URL. Download the dataset, and give its folder.")
    if is_remote(source):
        listing = _list_bucket(source)
    else:
        listing = _list_beside(source) if source.is_file() else _list_disk(source)
    root, stamps = listing.root, listing.images
    files = group_files(root, stamps)
    images, skipped = files.images, files.skipped
    if root != source:
        skipped = {source.name: skipped[source.name]} if source.name in skipped else {}
        images = {} if skipped else {source.name: images.get(source.name, [])}
    listing.images = {}
    listing.unreadable |= skipped
    for path, others in images.items():
        try:
            parts = [stamps.get(part) or file_stamp((root / part).stat()) for part in (path, *others)]
        except OSError as error:
            listing.unreadable[path] = reason_of(error)
            continue
        listing.images[path] = " ".join(parts)
        if others:
            listing.companions[path] = [root / other for other in others]
    listing.annotations.sort()
    return listing


def _list_beside(file: Path) -> Listing:
    """The files that may belong to this one: its sidecars, or its product's other bands."""
    listing = Listing(file.parent)
    with suppress(OSError), os.scandir(file.parent) as entries:
        for entry in entries:
            _list(entry, "", listing)
    return Listing(file.parent, listing.images)


def _list_bucket(root: Any) -> Listing:
    listing, prefix = Listing(root), f"{root.path.rstrip('/')}/"
    try:
        with as_os_errors(root):
            root.fs.invalidate_cache()
            objects = root.fs.find(root.path, detail=True)
    except OSError as error:
        raise DatasetError(f"{root} cannot be listed: {reason_of(error)}") from error
    if list(objects) == [root.path]:
        listing, prefix = Listing(root.parent), root.path.removesuffix(root.name)
    for key, about in objects.items():
        path, suffix = key.removeprefix(prefix), os.path.splitext(key)[1].lower()
        if not any(map(_is_clutter, path.split("/"))):
            if is_imagery_file(path):
                listing.images[path] = f"{about['size']}:{about['ETag']}"
            elif suffix in ANNOTATION_SUFFIXES:
                listing.annotations.append(path)
            elif suffix in UNREAD_ANNOTATIONS:
                listing.unreadable[path] = UNREAD_ANNOTATIONS[suffix]
    return listing


def _list_disk(root: Path) -> Listing:
    if not root.is_dir():
        raise DatasetError(f"{root} is not a folder." if root.exists() else f"{root}: no such folder or file.")
    listing, seen = Listing(root), set[tuple[int, int]]()
    folders, links = [""], list[str]()
    while folders or links:
        # Links wait, so that a folder is listed under its own name and not under an alias.
        folder = folders.pop() if folders else links.pop(0)
        try:
            status = (root / folder).stat()
            if (status.st_dev, status.st_ino) not in seen and not (root / folder / CATALOG).exists():
                seen.add((status.st_dev, status.st_ino))
                with os.scandir(root / folder) as entries:
                    for entry in entries:
                        if not _is_clutter(entry.name) and _list(entry, folder, listing):
                            (links if entry.is_symlink() else folders).append(f"{folder}{entry.name}/")
                links.sort()
        except OSError as error:
            listing.unreadable[folder] = reason_of(error)
    return listing


def _list(entry: os.DirEntry[str], folder: str, listing: Listing) -> bool:
    """Add a file to the listing; return whether the entry is a folder to look into instead."""
    path = folder + entry.name
    suffix, printable = path[path.rfind(".") :].lower(), path.encode(errors="replace").decode()
    try:
        if printable != path:
            listing.unreadable[printable] = "its name is not valid UTF-8"
        elif entry.is_dir():
            return True
        elif is_imagery_file(entry.name):
            status = entry.stat()  # Raises for a link to a disk that is not mounted.
            if entry.is_file():
                listing.images[path] = file_stamp(status)
        elif suffix in ANNOTATION_SUFFIXES and entry.is_file():
            listing.annotations.append(path)
        elif suffix in UNREAD_ANNOTATIONS:
            listing.unreadable[path] = UNREAD_ANNOTATIONS[suffix]
        elif entry.is_symlink():
            entry.stat()
    except OSError as error:
        listing.unreadable[path] = reason_of(error)
    return False


def file_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in CLUTTER
