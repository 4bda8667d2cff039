"""The annotated folders that a scene model trains on: with captions, with a folder for each class, or with boxes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from indexer.datasets.boxes.record import Boxes
from indexer.datasets.dataset import Captioned, Dataset
from indexer.training.examples import allowed, cut_train_and_val, readable
from retrieval.errors import DatasetError

Kind = Literal["captions", "classes", "boxes"]
MAX_BOXED_IMAGES = 400
MAX_CLASS_VAL_IMAGES = 600


@dataclass(frozen=True)
class TrainingFolder:
    """The texts of an image are its captions, its class name, or the labels of its boxes."""

    name: str
    kind: Kind
    train: Captioned
    val: Captioned | None = None
    boxes: Sequence[Boxes] = ()
    """Those of each training image."""

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.train.texts))


def read_folder(dataset: Dataset, banned: np.ndarray) -> TrainingFolder:
    """`banned` are the perceptual hashes of images to leave out."""
    kind = _kind_of(dataset)
    if kind == "boxes":
        return _read_boxed(dataset, banned)
    texts = dataset.captioned() if kind == "captions" else {path: [name] for path, name in dataset.classified().items()}
    root = dataset.root
    train, val = cut_train_and_val(root, readable(root, {path: dataset.split_of(path) for path in texts}))
    val = _spread(val, MAX_CLASS_VAL_IMAGES) if kind == "classes" else val
    kept = set(allowed([root / path for path in train], banned))
    return TrainingFolder(
        root.resolve().name,
        kind,
        Captioned.of({root / path: texts[path] for path in train if root / path in kept}),
        Captioned.of({root / path: texts[path] for path in val}),
    )


def _kind_of(dataset: Dataset) -> Kind:
    if dataset.captions.texts:
        return "captions"
    with suppress(DatasetError):
        if dataset.boxes.images:
            return "boxes"
    if dataset.paths() and dataset.image_classes:
        return "classes"
    raise DatasetError(
        f"{dataset.root} has no captions, boxes or class folders to learn from. Name a caption file with --captions."
    )


def _read_boxed(dataset: Dataset, banned: np.ndarray) -> TrainingFolder:
    images = dataset.boxes.images
    train = _spread([path for path, boxes in images.items() if boxes.split in (None, "train")], MAX_BOXED_IMAGES)
    boxes = {dataset.root / path: images[path] for path in readable(dataset.root, dict.fromkeys(train))}
    paths = allowed(list(boxes), banned)
    labels = Captioned.of({path: boxes[path].labels for path in paths})
    return TrainingFolder(dataset.root.resolve().name, "boxes", labels, boxes=[boxes[path] for path in paths])


def _spread(paths: list[str], most: int) -> list[str]:
    """At most `most` of the paths, evenly spaced."""
    return [paths[index] for index in np.linspace(0, len(paths) - 1, min(most, len(paths)), dtype=int)]
