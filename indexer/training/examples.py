"""Which images training may use, and their cut into train and val."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indexer.datasets.dataset import Dataset
from indexer.fingerprints import among, perceptual_hashes
from indexer.parallel import ordered_map
from retrieval.errors import DatasetError, ImageError
from retrieval.imagery.formats import is_video
from retrieval.imagery.open import open_image
from retrieval.terminal import counted, log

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
            with open_image(root / path) as image:
                image.preview(None, 32)
        except ImageError as error:
            log.warning("Skipped %s", error)
            return False
        return True

    paths = [path for path, split in splits.items() if split in (None, "train", "val")]
    return {path: splits[path] for path, good in zip(paths, ordered_map(reads, paths), strict=True) if good}


def banned_images(excluded: Sequence[Dataset]) -> np.ndarray:
    """The hashes of each folder's test split, or of all its images if it has none."""
    banned = []
    for dataset in excluded:
        tests = [path for path in dataset.paths() if dataset.split_of(path) == "test"]
        banned += [dataset.root / path for path in tests or dataset.paths()]
    return perceptual_hashes(banned)


def uncaptioned_examples(datasets: Sequence[Dataset], banned: np.ndarray) -> list[Path]:
    """The images of each folder's train split, or of no split."""
    paths = []
    for dataset in datasets:
        splits = {path: dataset.split_of(path) for path in dataset.paths() if not is_video(path)}
        paths += [dataset.root / path for path, split in readable(dataset.root, splits).items() if split != "val"]
    return allowed(paths, banned)


def allowed(paths: list[Path], banned: np.ndarray) -> list[Path]:
    """The paths whose images are not among the `banned` hashes."""
    if not len(banned) or not paths:
        return paths
    same = among(perceptual_hashes(paths), banned)
    log.info("Left out %s that the excluded folders have too.", counted(int(same.sum()), "image"))
    return [path for path, drop in zip(paths, same, strict=True) if not drop]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
