"""A region model's training images, with their boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import box_iou

from indexer.datasets.boxes.discovery import BoxSet
from indexer.datasets.boxes.record import Boxes
from indexer.training.examples import cut_train_and_val, readable
from indexer.training.region.crops import Annotated
from indexer.training.region.wordings import ObjectClass
from retrieval.errors import DatasetError
from retrieval.imagery.open import open_image
from retrieval.models.region.model import RegionModel
from retrieval.terminal import counted, log, progress

OVERHEAD_LAYOUTS = ("DOTA", "NWPU VHR-10")
SURE = 0.5
SAME_PLACE_IOU = 0.3


def annotated_examples(sets: dict[Path, BoxSet], names: list[str]) -> tuple[list[Annotated], list[dict[Path, Boxes]]]:
    """All the training examples together, and each folder's val apart."""
    examples, vals = [], []
    for root, found in sets.items():
        overhead = found.layout in OVERHEAD_LAYOUTS or any(ObjectClass.named(name).overhead for name in found.classes)
        splits = readable(root, {path: boxes.split for path, boxes in found.images.items()})
        train, val = cut_train_and_val(root, splits)
        vals.append({root / path: found.images[path].only(names) for path in val})
        for path in train:
            boxes = found.images[path].only(names)
            with open_image(root / path) as picture:
                corners = boxes.in_pixels(picture.width, picture.height)
            kinds = np.array([names.index(label) for label in boxes.labels], np.int64)
            examples.append(Annotated(root / path, corners, kinds, np.reshape(boxes.ignored, (-1, 4)), overhead))
    if not any(len(example.boxes) for example in examples):
        raise DatasetError("The training images hold no object of the chosen classes.")
    return examples, vals


def with_old_classes(examples: Sequence[Annotated], old: RegionModel) -> list[Annotated]:
    """Add the old model's own finds of each class that no folder labels. Left bare, they would be taught as background.

    The old classes come first in the new model, so they keep their numbers.
    """
    labelled = np.concatenate([example.classes for example in examples])
    if not len(unlabelled := np.setdiff1d(np.arange(len(old.classes)), labelled)):
        return list(examples)
    descriptions, completed = old.embed_texts(list(old.classes.values())), []
    with progress("Finding the old classes", len(examples)) as advance:
        for example in examples:
            with open_image(example.path) as picture:
                boxes, _, vectors = old.find(picture, SURE)
            kinds = (vectors @ descriptions.T).argmax(1)
            taken = (box_iou(torch.from_numpy(boxes), torch.from_numpy(example.boxes)) > SAME_PLACE_IOU).any(1)
            new = np.isin(kinds, unlabelled) & ~taken.numpy()
            boxes, kinds = np.vstack([example.boxes, boxes[new]]), np.concatenate([example.classes, kinds[new]])
            completed.append(replace(example, boxes=boxes, classes=kinds))
            advance(1)
    added = sum(len(example.boxes) for example in completed) - len(labelled)
    log.info("Added %s of old classes that these folders leave unlabelled.", counted(added, "object"))
    return completed
