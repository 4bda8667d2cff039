"""The images that a scene model trains on, decoded, with their concept labels; and batches drawn from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from indexer.datasets.boxes.record import Boxes
from indexer.parallel import ordered_map
from indexer.training.augment import SMALLEST_CROP, jitter, turn_and_crop
from indexer.training.pixels import load_pixels, pixels_at
from indexer.training.scene import synthesis
from indexer.training.scene.concepts import Concepts
from indexer.training.scene.folders import Kind, TrainingFolder
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.recipes import Recipe
from indexer.training.scene.synthesis import Batch
from indexer.training.scene.teacher import Teacher
from retrieval.imagery.open import open_image

KIND_SHARES: dict[Kind, float] = {"captions": 0.42, "classes": 0.52, "boxes": 0.06}
FOLDER_SIZE_POWER = 0.6
"""A folder's share of its kind grows more slowly than its size, so that small folders count too."""
LABELLED_IMITATION = 0.5
"""The weight of the teacher's vector for an image without captions, where the labels should be free to correct it."""
CROPS_PER_FOLDER, MAX_CROPS_PER_IMAGE, SMALLEST_BOX_CROP = 500, 8, 256
SMALLEST_VISIBLE = 0.035
"""The side of the smallest object that counts as visible, as a share of the crop's side."""


@dataclass(frozen=True)
class ImageSet:
    """All the captioned images, or those of one other folder."""

    kind: Kind
    pixels: Tensor
    labels: Tensor
    chips: bool = False
    """Whether the images are far smaller than the model's input, as a satellite's chips are."""


class TrainingData:
    """Rows number the images of all sets. The captioned come first, in the order of `pairs`."""

    def __init__(
        self,
        folders: Sequence[TrainingFolder],
        pairs: Pairs,
        concepts: Concepts | None,
        teacher: Teacher | None,
        recipe: Recipe,
        device: str,
    ) -> None:
        self.pairs, self.concepts, self._recipe, self._device = pairs, concepts, recipe, device
        side = math.ceil(recipe.config.image_size / SMALLEST_CROP)
        self.sets = [_captioned_set(pairs, concepts, side, device)] if len(pairs) else []
        if concepts:
            self.sets += [
                _class_set(folder, concepts, recipe.config.image_size, side, device)
                if folder.kind == "classes"
                else _box_set(folder, concepts, side)
                for folder in folders
                if folder.kind != "captions" and folder.train.paths
            ]
        sizes = [len(images.pixels) for images in self.sets]
        self._starts = np.cumsum([0, *sizes]).tolist()
        self.labels = torch.cat([images.labels for images in self.sets])
        self.weights = self._sampling_weights()
        self.targets = torch.zeros(len(self), recipe.config.dimension, dtype=torch.half)
        """The teacher's vector of each image, times the weight with which it is imitated."""
        for images, targets in zip(self.sets, self.targets.split(sizes), strict=True):
            if teacher and images.kind == "captions":
                targets[:] = recipe.retention * teacher.files(pairs.paths)
            elif teacher and not images.chips:
                targets[:] = LABELLED_IMITATION * recipe.retention * teacher.images(images.pixels)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, examples: Tensor) -> Tensor:
        """A step's rows, in order. Folders of several kinds are mixed by weight, and not by size."""
        if len(self.sets) == 1:
            return (examples % len(self)).sort().values
        return torch.multinomial(self.weights, len(examples)).sort().values

    def batch(self, rows: Tensor) -> Batch:
        """The augmented images of `rows`, which are in order."""
        parts = [
            self._draw(images, own - start, own)
            for images, start, end in zip(self.sets, self._starts, self._starts[1:], strict=False)
            if len(own := rows[(start <= rows) & (rows < end)])
        ]
        batch = Batch(*(torch.cat(column) for column in zip(*parts, strict=True)))
        if self._recipe.synthesis:
            cloud = self.concepts.ids["cloud"] if self.concepts else None
            batch = synthesis.vary(batch, (rows < len(self.pairs)).to(self._device), cloud)
        return batch._replace(pixels=jitter(batch.pixels)) if self._recipe.jitter else batch

    def _draw(self, images: ImageSet, indices: Tensor, rows: Tensor) -> Batch:
        side, device = self._recipe.config.image_size, self._device
        pixels = turn_and_crop(pixels_at(images.pixels, indices, device), side)
        labels = self.labels[rows].to(device)
        if images.chips and self._recipe.synthesis:
            for index in (torch.rand(len(rows)) < synthesis.MOSAIC_SHARE).nonzero()[:, 0].tolist():
                pixels[index], labels[index] = synthesis.mosaic(images.pixels, images.labels, int(indices[index]), side)
        chips = torch.full((len(rows),), images.chips, device=device)
        return Batch(pixels, labels, self.targets[rows].float().to(device), chips)

    def _sampling_weights(self) -> Tensor:
        folder_sizes = [
            self.pairs.folders.bincount()[self.pairs.folders]
            if images.kind == "captions"
            else torch.full((len(images.pixels),), len(images.pixels))
            for images in self.sets
        ]
        weights = torch.cat(folder_sizes) ** (FOLDER_SIZE_POWER - 1)
        kinds = np.repeat([images.kind for images in self.sets], np.diff(self._starts))
        for kind, share in KIND_SHARES.items():
            own = torch.from_numpy(kinds == kind)
            weights[own] *= share / weights[own].sum()
        return weights / weights.sum()


def _captioned_set(pairs: Pairs, concepts: Concepts | None, side: int, device: str) -> ImageSet:
    captions = ([pairs.texts[index] for index in own if index >= 0] for own in pairs.own.tolist())
    labels = np.stack([concepts.label_of_captions(own) if concepts else np.zeros(0, np.float32) for own in captions])
    return ImageSet("captions", load_pixels(pairs.paths, side, device), torch.from_numpy(labels))


def _class_set(folder: TrainingFolder, concepts: Concepts, input_side: int, side: int, device: str) -> ImageSet:
    with open_image(folder.train.paths[0]) as image:
        own_side = max(image.width, image.height)
    chips, classes = 2 * own_side <= input_side, folder.classes
    by_class = {name: concepts.label_of_class(name, classes) for name in classes}
    labels = torch.from_numpy(np.stack([by_class[name] for name in folder.train.texts]))
    return ImageSet("classes", load_pixels(folder.train.paths, own_side if chips else side, device), labels, chips)


def _box_set(folder: TrainingFolder, concepts: Concepts, side: int) -> ImageSet:
    """Square crops of many sizes, each labelled by the boxes in it."""
    count, classes = min(MAX_CROPS_PER_IMAGE, math.ceil(CROPS_PER_FOLDER / len(folder.boxes))), folder.classes

    def crops(job: tuple[int, tuple[Path, Boxes]]) -> list[tuple[np.ndarray, np.ndarray]]:
        seed, (path, boxes) = job
        rng, names, made = np.random.default_rng(seed), np.array(boxes.labels, str), []
        with open_image(path) as image:
            size = np.array([image.width, image.height])
            corners = boxes.in_pixels(image.width, image.height)
            for _ in range(count):
                length = int(rng.integers(min(size.min(), max(SMALLEST_BOX_CROP, size.min() // 3)), size.min() + 1))
                x, y = rng.integers(size - length + 1).tolist()
                whole = (corners[:, 2:] - corners[:, :2]).prod(1)
                cut = (corners - [x, y, x, y]).clip(0, length)
                inside = (cut[:, 2:] - cut[:, :2]).prod(1)
                clear = (inside > whole / 2) & (inside > (SMALLEST_VISIBLE * length) ** 2)
                label = concepts.label_of_boxes(names[clear].tolist(), names[~clear & (inside > 0)].tolist(), classes)
                made.append((image.pixels((x, y, x + length, y + length), side), label))
        return made

    jobs = list(enumerate(zip(folder.train.paths, folder.boxes, strict=True)))
    pixels, labels = zip(*(crop for made in ordered_map(crops, jobs) for crop in made), strict=True)
    return ImageSet("boxes", torch.from_numpy(np.stack(pixels)), torch.from_numpy(np.stack(labels)).float())
