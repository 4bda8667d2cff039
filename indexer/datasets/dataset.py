"""A folder of images with its captions, boxes, classes and splits: what `index`, `train` and `eval` all read."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from indexer.datasets.boxes.discovery import BoxSet, read_boxes
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.boxes.structured import looks_like_coco
from indexer.datasets.captions.discovery import find_captions
from indexer.datasets.classes import folder_classes
from indexer.datasets.names import stem_of
from indexer.datasets.splits import SplitFolders, Splits
from indexer.datasets.text import Fault, report_faults
from indexer.datasets.walk import Listing, walk
from retrieval.errors import DatasetError
from retrieval.imagery.formats import is_video
from retrieval.location import locate

T = TypeVar("T")
MAX_FILES_SNIFFED = 20


@dataclass(frozen=True)
class Captioned:
    """Image files, each with its captions."""

    paths: list[Path]
    captions: list[list[str]]

    @classmethod
    def of(cls, captions: dict[Path, list[str]]) -> "Captioned":
        return cls(list(captions), list(captions.values()))

    @property
    def texts(self) -> list[str]:
        return [text for texts in self.captions for text in texts]

    @property
    def owners(self) -> np.ndarray:
        """The position in `paths` of each of `texts`."""
        return np.repeat(np.arange(len(self.paths)), [len(texts) for texts in self.captions])


class Dataset:
    """Paths are relative to `root`. Where a method takes a split, None means every image."""

    def __init__(self, listing: Listing, captions: str | Path | None = None, name: str | None = None) -> None:
        """`captions` is the caption file to read, or `none`. By default they are found in the folder."""
        self.listing, self.root = listing, listing.root
        self._name = name
        self._folders = SplitFolders(listing)
        self.captions = find_captions(listing, self._folders, captions)

    @classmethod
    def read(cls, folder: str | Path, captions: str | Path | None = None) -> "Dataset":
        return cls(walk(locate(folder) if isinstance(folder, str) else folder), captions)

    @property
    def name(self) -> str:
        return self._name or self.root.resolve().name

    def split_of(self, path: str) -> str | None:
        return self._splits.of(path)

    @cached_property
    def splits(self) -> list[str]:
        """The names of the splits that have images."""
        return sorted({split for split in map(self.split_of, self.listing.images) if split})

    def paths(self, split: str | None = None) -> list[str]:
        """The images and videos of a split. There is at least one."""
        if not self.listing.images:
            example = "".join(
                f" {path or '.'}: {reason}." for path, reason in list(self.listing.unreadable.items())[:1]
            )
            raise DatasetError(f"{self.root} holds no images or videos that skyseek can read.{example}")
        if not (paths := [path for path in self.listing.images if not split or split == self.split_of(path)]):
            others = (
                f"Its splits are {', '.join(self.splits)}." if self.splits else "It has no splits: use --split all."
            )
            raise DatasetError(f"{self.root} has no images in a {split!r} split. {others}")
        return paths

    def captioned(self, split: str | None = None) -> dict[str, list[str]]:
        return self._within(split, self.captions.texts, "captions", "Name their file with --captions.")

    def captions_by_name(self, split: str | None = None) -> dict[str, list[str]]:
        """The caption files' entries in order and under their own names, whether or not their images are there."""
        texts: dict[str, list[str]] = {}
        for entry in self.captions.entries:
            if split in (None, self.split_of(entry.image) if entry.image else entry.split) and entry.captions:
                texts.setdefault(entry.image or entry.name, entry.captions)
        return texts

    def boxed(self, split: str | None = None) -> dict[str, Boxes]:
        return self._within(split, self.boxes.images, "annotated images", "Try --split all.")

    def classified(self, split: str | None = None) -> dict[str, str]:
        return self._within(split, self.image_classes, "class folders", "Give each class a folder of its own.")

    @cached_property
    def boxes(self) -> BoxSet:
        """Raises `DatasetError` if the folder has none."""
        found = self._box_files
        read = {one.source for one in (*found.images.values(), *found.missing)} | {one.source for one in found.faults}
        stems = {stem_of(posixpath.basename(path)) for path in found.images}
        unread = (path for path in self._label_files if path not in read and _image_stem(path) not in stems)
        found = replace(found, faults=found.faults + [Fault(path, "no boxes in a known layout") for path in unread])
        found.report()
        return replace(
            found, images={path: replace(boxes, split=self.split_of(path)) for path, boxes in found.images.items()}
        )

    @cached_property
    def image_classes(self) -> dict[str, str]:
        """Each image's class in words, if the dataset has a folder for each class. Otherwise empty."""
        return folder_classes([path for path in self.listing.images if not is_video(path)], self._folders)

    @property
    def skipped(self) -> dict[str, str]:
        """Each file that was left out in whole or in part, with the reason. Box files count once `boxes` is read."""
        faults = [*self.captions.faults, *self._splits.faults, *(self.boxes.faults if "boxes" in vars(self) else ())]
        details = defaultdict(list)
        for fault in dict.fromkeys(faults):
            details[fault.source].append(fault.detail)
        return self.listing.unreadable | {
            source: first + (f" (and {len(more):,} more)" if more else "") for source, (first, *more) in details.items()
        }

    def likely_box_files(self) -> list[str]:
        """By their names and first bytes alone. Reading them all could take longer than an update."""
        others = [path for path in self.listing.ending(".json") if path not in self.captions.files]
        coco = [path for path in others[:MAX_FILES_SNIFFED] if looks_like_coco(self.root / path)]
        return [*coco, *self.listing.ending("vehicleinfo.mat"), *self._label_files]

    @cached_property
    def _label_files(self) -> list[str]:
        """The text and XML files that are named after an image, but are not its captions."""
        files = set(self.listing.ending(".txt", ".xml")) - set(self.captions.sources.values())
        stems = {stem_of(posixpath.basename(path)) for path in self.listing.images} if files else set()
        return sorted(path for path in files if _image_stem(path) in stems)

    def _within(self, split: str | None, values: Mapping[str, T], what: str, advice: str) -> dict[str, T]:
        if not (chosen := {path: values[path] for path in self.paths(split) if path in values}):
            where = f" in its {split} split" if split and values else ""
            raise DatasetError(f"{self.root} has no {what}{where}. {advice}")
        return chosen

    @cached_property
    def _box_files(self) -> BoxSet:
        return read_boxes(self.listing, self._folders)

    @cached_property
    def _splits(self) -> Splits:
        splits = Splits(self.listing, self._folders, self.captions.splits, self._annotation_splits())
        report_faults(splits.faults)
        return splits

    def _annotation_splits(self) -> Iterator[tuple[str, str | None]]:
        yield from self.captions.file_splits.items()
        # Box files can be large, so they are read only if one is named for a split that no image folder is named for.
        known = {None, *map(self._folders.split_of, self.listing.images)}
        of_many = set(self.listing.ending(".json", ".mat")) - set(self.captions.files)
        named = {*map(self._folders.split_of_annotations, of_many)}
        if (named | {*map(self._folders.split_of, self.listing.ending(".xml", ".txt"))}) - known:
            with suppress(DatasetError):  # Whoever asks for the boxes gets the error.
                yield from ((path, boxes.split) for path, boxes in self._box_files.images.items())


def _image_stem(label_file: str) -> str:
    """`a.tif.xml` is a GIS's metadata, so only the last suffix goes."""
    return posixpath.splitext(posixpath.basename(label_file))[0]
