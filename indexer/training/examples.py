"""Examples for training: the cut into train and val, and pixels that are decoded once."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indexer.datasets.dataset import Captioned, Dataset
from indexer.fingerprints import among, perceptual_hashes
from indexer.parallel import in_order
from retrieval.errors import DatasetError, ImageError
from retrieval.imagery.opening import open_picture
from retrieval.terminal import counted, log, progress

VAL_SHARE = 0.1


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


def readable(root: Path, splits: dict[str, str | None]) -> dict[str, str | None]:
    """Those of the train and val images that can be read. Damage should show now, and not hours into a run."""

    def reads(path: str) -> bool:
        try:
            with open_picture(root / path) as picture:
                picture.preview(None, 32)
        except ImageError as error:
            log.warning("Skipped %s", error)
            return False
        return True

    paths = [path for path, split in splits.items() if split in (None, "train", "val")]
    return {path: splits[path] for path, good in zip(paths, in_order(reads, paths), strict=True) if good}


def captioned_examples(datasets: Sequence[Dataset], excluded: Sequence[Dataset]) -> tuple[Captioned, list[Captioned]]:
    """All the training examples together, and each folder's val apart."""
    train, vals = dict[Path, list[str]](), []
    for dataset in datasets:
        splits = readable(dataset.root, {path: dataset.split_of(path) for path in dataset.captioned()})
        own_train, own_val = (
            {dataset.root / path: dataset.captions.texts[path] for path in paths}
            for paths in cut_train_and_val(dataset.root, splits)
        )
        train |= own_train
        vals.append(Captioned.of(own_val))
    return Captioned.of(_without(train, excluded) if excluded else train), vals


def _without(train: dict[Path, list[str]], excluded: Sequence[Dataset]) -> dict[Path, list[str]]:
    banned = []
    for dataset in excluded:
        tests = [path for path in dataset.paths() if dataset.split_of(path) == "test"]
        banned += [dataset.root / path for path in tests or dataset.paths()]
    same = among(perceptual_hashes(list(train)), perceptual_hashes(banned))
    log.info("Left out %s that the excluded folders have too.", counted(int(same.sum()), "image"))
    if (~same).sum() < 2:
        raise DatasetError("--exclude leaves too few images to train on.")
    return {path: texts for (path, texts), drop in zip(train.items(), same, strict=True) if not drop}


def load_pixels(paths: Sequence[Path], side: int) -> np.ndarray:
    """[N, side, side, 3], backed by a temporary file so that a set may outgrow memory."""

    def read(path: Path) -> np.ndarray:
        with open_picture(path) as picture:
            return picture.pixels(None, side)

    with tempfile.TemporaryFile() as file:
        pixels = np.memmap(file, np.uint8, "w+", shape=(len(paths), side, side, 3))
    with progress("Reading images", len(paths)) as advance:
        for row, picture in enumerate(in_order(read, paths)):
            pixels[row] = picture
            advance(1)
    return pixels


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
