"""A step's images: mosaics of crops from all the datasets, chosen so that rare classes come up often."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from indexer.training.loop import Step
from indexer.training.region.car_parks import CarParks
from indexer.training.region.crops import Crop, augment, cut
from indexer.training.region.sets import Example, TrainingSet
from retrieval.errors import DatasetError
from retrieval.models.region.classes import Taxonomy

ANYWHERE_SHARE = 0.15
MISTAKE_SHARE, BACKGROUND_MISTAKE_SHARE = 0.1, 0.6
TYPED_WEIGHT = 2
"""How much more often a crop is cut around an object whose type a teacher gave, if that is the commonest type."""
HALVES_SHARE = 0.12
"""Of the mosaics, those of only two crops, which have room for large objects and their surroundings."""


class Mosaics(NamedTuple):
    """A batch. Each mosaic's rows are padded with zeros, and an empty box overlaps nothing."""

    pixels: Tensor
    """[N, side, side, 3]"""
    boxes: Tensor
    """[N, objects, 4]. This and the next three are the fields of `Objects`."""
    classes: Tensor
    types: Tensor
    colours: Tensor
    doubtful: Tensor
    cells: Tensor
    """[N, crops, 4]: where each crop lies."""
    complete: Tensor
    """[N, crops, classes]: the classes of which each crop has no unboxed object."""

    @classmethod
    def of(cls, mosaics: Sequence[Sequence[np.ndarray]]) -> "Mosaics":
        """From the fields of each mosaic."""
        pixels, *columns = zip(*mosaics, strict=True)
        # With an empty row at least, even a batch without objects has something to take the best of.
        rows = ([np.concatenate([own, np.zeros((1, *own.shape[1:]), own.dtype)]) for own in one] for one in columns)
        padded = (pad_sequence(list(map(torch.from_numpy, one)), batch_first=True) for one in rows)
        return cls(torch.from_numpy(np.stack(pixels)), *padded)

    def to(self, device: str) -> "Mosaics":
        return Mosaics(*(values.to(device) for values in self))

    def crop_at(self, boxes: Tensor) -> Tensor:
        """[N, boxes]: the number of the crop that holds each box's centre."""
        centres = ((boxes[..., None, :2] + boxes[..., None, 2:]) / 2).clamp(0, self.pixels.shape[1] - 1)
        cells = self.cells[:, None]
        return ((cells[..., :2] <= centres) & (centres < cells[..., 2:])).all(3).byte().argmax(2)

    def complete_at(self, boxes: Tensor) -> Tensor:
        """[N, boxes, classes]"""
        return self.complete.take_along_dim(self.crop_at(boxes)[..., None], 1)


class MosaicMaker:
    def __init__(self, sets: Sequence[TrainingSet], taxonomy: Taxonomy, side: int, car_parks: float) -> None:
        self._sets, self._side, self._samplers = sets, side, list(map(_Sampler, sets))
        weights = np.array([*(one.options.weight for one in sets), car_parks])
        self._chances = weights / weights.sum()
        if car_parks:
            car = np.array([name == "car" for name in taxonomy.classes])
            self._car_parks = CarParks(sets, car)
            empty = [sampler for sampler in self._samplers if sampler.source.options.background]
            self._grounds = [one for one in empty if one.source.overhead and one.source.complete.all()]
            if not self._car_parks.cars or not self._grounds:
                raise DatasetError("car_parks needs an overhead set with cars, and one of background with no objects.")

    def __call__(self, step: Step) -> Mosaics:
        random = np.random.default_rng(step.seed)
        return Mosaics.of([self._mosaic(random) for _ in step.examples])

    def samples(self, count: int) -> np.ndarray:
        """The pixels of mosaics like those trained on."""
        return self(Step(torch.arange(count), 0)).pixels.numpy()

    def _mosaic(self, random: np.random.Generator) -> Sequence[np.ndarray]:
        cells, pixels = _cells(self._side, random), np.empty((self._side, self._side, 3), np.uint8)
        objects, doubtful, complete = [], [], []
        for x0, y0, x1, y1 in cells:
            crop, source = self._crop(np.array([x1 - x0, y1 - y0]), random)
            pixels[y0:y1, x0:x1], corner = np.asarray(crop.image), np.array([x0, y0] * 2, np.float32)
            objects.append(crop.objects._replace(boxes=crop.objects.boxes + corner))
            doubtful.append(crop.doubtful + corner)
            complete.append(source.complete)
        joined = map(np.concatenate, zip(*objects, strict=True))
        return pixels, *joined, np.concatenate(doubtful), cells, np.array(complete)

    def _crop(self, size: np.ndarray, random: np.random.Generator) -> tuple[Crop, TrainingSet]:
        is_car_park = (number := random.choice(len(self._chances), p=self._chances)) == len(self._sets)
        sampler = self._grounds[random.integers(len(self._grounds))] if is_car_park else self._samplers[number]
        crop = sampler.cut(size, random)
        crop = self._car_parks.paste(crop.image, random) if is_car_park else crop
        return augment(crop, sampler.source.overhead, random), sampler.source


class _Sampler:
    """Chooses where to cut a crop from one set."""

    def __init__(self, source: TrainingSet) -> None:
        self.source, examples = source, source.examples
        self._objects = [(example, box) for example in examples for box in example.boxes]
        self._mistakes = [(example, box) for example in examples for box in example.mistakes]
        self._mistake_share = bool(self._mistakes) * (MISTAKE_SHARE if self._objects else BACKGROUND_MISTAKE_SHARE)
        # Rare classes, rare types and lone objects come up more than their share.
        classes = [example.classes.argmax(1) for example in examples]
        weights = np.concatenate([np.bincount(own)[own] ** -0.5 for own in classes])
        weights *= _type_weights(examples)
        weights *= np.bincount(every := np.concatenate(classes), weights)[every] ** -0.6
        self._cumulative = weights.cumsum()

    def cut(self, size: np.ndarray, random: np.random.Generator) -> Crop:
        if (draw := random.random()) < self._mistake_share:
            example, around = self._mistakes[random.integers(len(self._mistakes))]
        elif self._objects and draw < 1 - ANYWHERE_SHARE:
            example, around = self._objects[self._cumulative.searchsorted(random.uniform(0, self._cumulative[-1]))]
        else:
            example, around = self.source.examples[random.integers(len(self.source.examples))], None
        return cut(self.source, example, around, size, random)


def _type_weights(examples: Sequence[Example]) -> list[float]:
    counts = np.sum([own for example in examples for own in example.types.values()], 0) + 1
    weights = TYPED_WEIGHT * np.sqrt(counts.max() / counts)
    return [one.types[row] @ weights if row in one.types else 1 for one in examples for row in range(len(one.boxes))]


def _cells(side: int, random: np.random.Generator) -> np.ndarray:
    """Two columns of up to three crops each. Side by side, they spare the network a border around every crop."""
    middle, cells, halves = round(side * random.uniform(0.33, 0.67)), [], random.random() < HALVES_SHARE
    for left, right in ((0, middle), (middle, side)):
        narrow = right - left < side / 2
        splits = (
            random.uniform((0.28, 0.61), (0.39, 0.72))
            if narrow and random.random() < 0.7
            else [random.uniform(0.35, 0.65)]
        )
        rows = [0, *(round(side * split) for split in splits if not halves), side]
        cells += [(left, top, right, bottom) for top, bottom in pairwise(rows)]
    return np.array(cells)[:, [1, 0, 3, 2]] if random.random() < 0.5 else np.array(cells)
