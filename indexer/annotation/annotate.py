"""`annotate`: label the objects in a folder's images and videos, for other tools."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.annotation.formats import LabelledImage, LabelledObject
from indexer.annotation.output import Output
from indexer.annotation.taught import Taught
from indexer.datasets.classes import describe, read_classes
from indexer.datasets.dataset import Dataset
from indexer.parallel import ordered_map
from retrieval.errors import DatasetError, ImageError
from retrieval.imagery.formats import is_video
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.video import frames
from retrieval.models.registry import find_model, load_region_model
from retrieval.terminal import log, progress

STANDARD_SPLITS = ("train", "val", "test")


class _View(NamedTuple):
    """An image, or one frame of a video."""

    path: str
    time: float | None
    reader: ImageReader


class Labeller:
    """Finds objects, and names each by its likeliest taught class, or else by the nearest class description."""

    def __init__(
        self,
        model: str | Path | None,
        classes: str | Path | None,
        min_confidence: float,
        device: str,
        taught: Taught | None,
    ):
        self._min_confidence, self._taught = min_confidence, taught
        own = taught.classes if taught else {}
        named = read_classes(classes) if classes else None
        if named is None and taught and not taught.of("regions"):
            named = dict.fromkeys(own)
        self.classes = list(named or ())
        self._model = None
        if named and all(name in own and own[name].target == "images" for name in named):
            return
        source = taught.region_model if taught and taught.region_model else find_model(model, "region")
        if model and find_model(model, "region").fingerprint != source.fingerprint:
            raise DatasetError(f"The classes were taught with the region model {source}. Leave out --model to use it.")
        self._model = load_region_model(source, device)
        known = self._model.classes
        self.classes = self.classes or list(dict.fromkeys([*known, *(taught.of("regions") if taught else ())]))
        # The model's other classes compete too, or asking for buses alone would make a bus of every car.
        described = {
            **known,
            **describe({name: text for name, text in (named or {}).items() if name not in own}, known),
        }
        self._indices = np.array([self.classes.index(name) if name in self.classes else -1 for name in described])
        self._descriptions = self._model.embed_texts(list(described.values()))

    def label(self, image: ImageReader) -> list[LabelledObject]:
        if not self._model:
            return []
        boxes, confidences, vectors = self._model.find(image, self._min_confidence)
        indices, best = self._indices[self._model.best_descriptions(vectors, self._descriptions)], np.zeros(len(boxes))
        for index, name in enumerate(self.classes):
            if self._taught and name in self._taught.of("regions"):
                probabilities = self._taught.probabilities(name, vectors)
                wins = (probabilities >= 0.5) & (probabilities > best)
                indices[wins], best[wins] = index, probabilities[wins]
        scores = confidences * np.where(best, best, 1)
        found = map(LabelledObject, indices.tolist(), boxes.clip(0, image.box[2:] * 2).tolist(), scores.tolist())
        return [one for one in found if one.class_index >= 0]


def annotate(
    folder: str | Path,
    output: str | Path,
    format: str = "coco",
    *,
    classes: str | Path | None = None,
    taught: str | Path | None = None,
    model: str | Path | None = None,
    min_confidence: float = 0.5,
    every: float = 1.0,
    captions: str | Path | None = None,
    force: bool = False,
    device: str = "auto",
) -> list[LabelledImage]:
    """Write a dataset of images and labels into the folder `output`, or COCO labels alone if it ends in .json.

    A video gives a frame `every` so many seconds. `captions` names the file that gives the images' splits.
    `taught` is a collection whose taught classes are used too.
    """
    if not (math.isfinite(every) and every >= 0.001):
        raise DatasetError(f"--every takes a number of seconds, 0.001 or more; not {every}.")
    dataset = Dataset.read(Path(folder), captions)
    destination = Output(dataset.root, Path(output), format, force)
    paths = [path for path in dataset.paths() if not destination.holds(path)]
    for path, reason in dataset.listing.unreadable.items():
        log.warning("Skipped %s: %s.", path, reason)
    user_classes = Taught(taught) if taught else None
    labeller, images = Labeller(model, classes, min_confidence, device, user_classes), []
    tile_classes = [
        (name, index)
        for index, name in enumerate(labeller.classes)
        if user_classes and name in user_classes.of("images")
    ]
    if user_classes and tile_classes:
        user_classes.require_indexed(dataset.root)

    def labelled(view: _View) -> tuple[_View, list[LabelledObject] | ImageError]:
        try:
            return view, labeller.label(view.reader)
        except ImageError as error:
            return view, error

    with progress("Finding objects", len(paths)) as advance:
        for (path, time, reader), objects in ordered_map(labelled, _views(dataset.root, paths, every, advance)):
            # Any other split is held out, as it is from `train`.
            split = name if (name := dataset.split_of(path)) in (None, *STANDARD_SPLITS) else "test"
            with _skipping_unreadable(), reader:
                if isinstance(objects, ImageError):
                    raise objects
                if user_classes:
                    objects += user_classes.tiles(tile_classes, dataset.root / path, time, reader)
                image = LabelledImage(path, path, reader.width, reader.height, objects, split, time)
                images += destination.add(image, reader)
    if not images:
        raise DatasetError(f"No image in {dataset.root} could be read, so nothing was written.")
    if destination.single_file and any(image.time is not None for image in images):
        log.warning("Frames are named by their video and time. To save them as images too, give -o a folder.")
    destination.write_labels(images, labeller.classes)
    return images


def _views(root: Path, paths: Sequence[str], every: float, advance: Callable[[int], None]) -> Iterator[_View]:
    """The caller closes each reader."""
    for path in paths:
        with _skipping_unreadable():
            if is_video(path):
                yield from (_View(path, time, frame) for time, frame in frames(root / path, every))
            else:
                yield _View(path, None, open_image(root / path))
        advance(1)


@contextmanager
def _skipping_unreadable() -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        log.warning("Skipped %s", error)
