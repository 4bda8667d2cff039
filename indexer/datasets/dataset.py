"""A folder of images with its captions, boxes, classes and splits: what `index`, `train` and `eval` all read."""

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
from indexer.datasets.captions.discovery import find_captions
from indexer.datasets.classes import folder_classes
from indexer.datasets.splits import SplitFolders, Splits
from indexer.datasets.text import report_faults
from indexer.datasets.walk import Listing, walk
from retrieval.errors import DatasetError
from retrieval.imagery.video import is_video
from retrieval.location import locate

T = TypeVar("T")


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

    def __init__(self, listing: Listing, captions: str | Path | None = None) -> None:
        """`captions` is the caption file to read, or `none`. By default they are found in the folder."""
        self.listing, self.root = listing, listing.root
        self._folders = SplitFolders(listing)
        self.captions = find_captions(listing, self._folders, captions)

    @classmethod
    def read(cls, folder: str | Path, captions: str | Path | None = None) -> "Dataset":
        return cls(walk(locate(folder) if isinstance(folder, str) else folder), captions)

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

    def boxed(self, split: str | None = None) -> dict[str, Boxes]:
        return self._within(split, self.boxes.images, "annotated images", "Try --split all.")

    def classified(self, split: str | None = None) -> dict[str, str]:
        return self._within(split, self.image_classes, "class folders", "Give each class a folder of its own.")

    @cached_property
    def boxes(self) -> BoxSet:
        """Raises `DatasetError` if the folder has none."""
        found = self._box_files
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
