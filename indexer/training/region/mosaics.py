"""A step's crops, chosen so that rare classes come up often, and laid side by side as a few large pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from indexer.training.loop import Step
from indexer.training.region.crops import Annotated, Crop, random_crop
from indexer.training.region.recipes import Recipe

ANYWHERE_SHARE = 0.15


class Mosaics(NamedTuple):
    """The work for each picture is done in Python, so a card is kept busy only by few and large ones."""

    pixels: Tensor
    boxes: list[np.ndarray]
    fragments: list[np.ndarray]
    classes: np.ndarray
    colours: np.ndarray
    """Like `classes`, for the boxes of all the pictures together."""


class MosaicMaker:
    def __init__(self, examples: Sequence[Annotated], recipe: Recipe) -> None:
        self.examples, self.side, self.across = examples, recipe.crop_size, recipe.crops_across
        self._objects = [(row, place) for row, example in enumerate(examples) for place in range(len(example.boxes))]
        self._chances = _object_chances(examples)

    def __call__(self, step: Step) -> Mosaics:
        random, side, across = np.random.default_rng(step.seed), self.side, self.across
        mosaics = [[self._crop(random) for _ in range(across**2)] for _ in step.examples]
        corners = side * np.array([(x, y, x, y) for y in range(across) for x in range(across)], np.float32)
        crops = [crop for mosaic in mosaics for crop in mosaic]
        pixels = np.stack([crop.pixels for crop in crops]).reshape(-1, across, across, side, side, 3)

        def placed(own: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([boxes + corner for boxes, corner in zip(own, corners, strict=True)])

        return Mosaics(
            torch.from_numpy(pixels.swapaxes(2, 3).reshape(-1, across * side, across * side, 3)),
            [placed([crop.boxes for crop in mosaic]) for mosaic in mosaics],
            [placed([crop.fragments for crop in mosaic]) for mosaic in mosaics],
            np.concatenate([crop.classes for crop in crops]),
            np.concatenate([crop.colours for crop in crops]),
        )

    def samples(self, count: int) -> np.ndarray:
        """The pixels of crops like those trained on."""
        random = np.random.default_rng(0)
        return np.stack([self._crop(random).pixels for _ in range(count)])

    def _crop(self, random: np.random.Generator) -> Crop:
        if random.random() < ANYWHERE_SHARE:
            return random_crop(self.examples[random.choice(len(self.examples))], None, self.side, random)
        row, around = self._objects[random.choice(len(self._objects), p=self._chances)]
        return random_crop(self.examples[row], around, self.side, random)


def _object_chances(examples: Sequence[Annotated]) -> np.ndarray:
    """How often to centre a crop on each object. Rare classes and lone objects come up more than their share."""
    classes = np.concatenate([example.classes for example in examples])
    crowds = np.concatenate([np.bincount(example.classes)[example.classes] for example in examples])
    weights = crowds**-0.5
    weights *= np.bincount(classes, weights)[classes] ** -0.6
    return np.asarray(weights / weights.sum())
