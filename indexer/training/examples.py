"""Captioned images for training: the cut into train and val, and their pixels, decoded once."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from indexer.datasets.dataset import Dataset
from indexer.parallel import in_order
from retrieval.errors import DatasetError, ImageError
from retrieval.imagery.opening import open_picture
from retrieval.terminal import counted, log, progress

VAL_SHARE = 0.1


@dataclass(frozen=True)
class Examples:
    pixels: np.ndarray
    """[N, side, side, 3], backed by a temporary file so that a set may outgrow memory."""
    captions: list[list[str]]

    @classmethod
    def load(cls, captioned: dict[Path, list[str]], side: int) -> "Examples":
        with tempfile.TemporaryFile() as file:
            pixels = np.memmap(file, np.uint8, "w+", shape=(len(captioned), side, side, 3))
        captions: list[list[str]] = []
        with progress("Reading images", len(captioned)) as advance:
            for path, picture in zip(captioned, in_order(lambda path: _read(path, side), captioned), strict=True):
                if picture is not None:
                    pixels[len(captions)] = picture
                    captions.append(captioned[path])
                advance(1)
        if not captions:
            raise DatasetError(f"None of {counted(len(captioned), 'image')} could be read.")
        return cls(pixels[: len(captions)], captions)

    def __len__(self) -> int:
        return len(self.captions)

    @property
    def texts(self) -> list[str]:
        return [text for texts in self.captions for text in texts]

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), [len(texts) for texts in self.captions])


def cut_train_and_val(root: Path, splits: dict[str, str | None]) -> tuple[list[str], list[str]]:
    """Images of no split count as train; those of any split but train and val are never used."""
    train, val = ([path for path, split in splits.items() if (split or "train") == name] for name in ("train", "val"))
    if not val:
        shuffled = sorted(train, key=lambda path: hashlib.sha256(path.encode()).digest())
        count = max(1, round(VAL_SHARE * len(train)))
        train, val = sorted(shuffled[count:]), sorted(shuffled[:count])
        log.info("%s has no val split, so %s of train serve as one.", root, counted(count, "image"))
    if len(train) < 2:
        raise DatasetError(f"{root} has too few annotated images outside its test split to train on.")
    return train, val


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def captioned_files(dataset: Dataset, paths: Sequence[str]) -> dict[Path, list[str]]:
    return {dataset.root / path: dataset.captions.texts[path] for path in paths}


def _read(path: Path, side: int) -> np.ndarray | None:
    try:
        with open_picture(path) as picture:
            return picture.pixels(None, side)
    except ImageError as error:
        log.warning("Skipped %s", error)
        return None
