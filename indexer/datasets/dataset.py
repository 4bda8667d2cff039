"""A folder of images with whatever captions and splits it has: what `index`, `train` and `eval` all read."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from indexer.datasets.captions.discovery import Captions, find_captions
from indexer.datasets.split_lists import listed_name, split_lists
from indexer.datasets.text import split_in
from indexer.datasets.walk import Listing, walk
from retrieval.errors import DatasetError
from retrieval.location import locate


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
        """The place in `paths` of each of `texts`."""
        return np.repeat(np.arange(len(self.paths)), [len(texts) for texts in self.captions])


@dataclass(frozen=True)
class Dataset:
    listing: Listing
    captions: Captions

    @classmethod
    def read(cls, folder: str | Path, captions: str | Path | None = None) -> "Dataset":
        listing = walk(locate(folder) if isinstance(folder, str) else folder)
        return cls(listing, find_captions(listing, captions))

    @property
    def root(self) -> Path:
        return self.listing.root

    def split_of(self, path: str) -> str | None:
        split = self.captions.splits.get(path) or split_in(path.rpartition("/")[0])
        return split or (self._listed.get(listed_name(path)) if self._listed else None)

    @cached_property
    def _listed(self) -> dict[str, str]:
        return split_lists(self.listing)

    def paths(self, split: str | None = None) -> list[str]:
        """The images of a split, or with None all of them. There is at least one."""
        if not self.listing.images:
            raise DatasetError(f"{self.root} holds no images (JPEG, PNG, WebP, BMP, TIFF, JP2 or VRT).")
        paths = [path for path in self.listing.images if split in (None, self.split_of(path))]
        if not paths:
            splits = sorted({name for name in map(self.split_of, self.listing.images) if name})
            others = f"Its splits are {', '.join(splits)}." if splits else "It has no splits: use --split all."
            raise DatasetError(f"{self.root} has no images in a {split!r} split. {others}")
        return paths

    def captioned(self, split: str | None = None) -> dict[str, list[str]]:
        texts = {path: self.captions.texts[path] for path in self.paths(split) if path in self.captions.texts}
        if not texts:
            where = f" in its {split} split" if split else ""
            raise DatasetError(f"{self.root} has no captions{where}. Name their file with --captions.")
        return texts
