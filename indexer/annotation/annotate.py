"""`annotate`: label the objects in a folder's images and videos, for other tools."""

import math
from collections.abc import Iterator
from pathlib import Path

from indexer.annotation.formats import LabelledImage, LabelledObject
from indexer.annotation.output import Output
from indexer.datasets.classes import describe, read_classes
from indexer.datasets.dataset import Dataset
from retrieval.errors import DatasetError, ImageError
from retrieval.imagery.formats import is_video
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from retrieval.imagery.video import frames
from retrieval.models.registry import find_model, load_region_model
from retrieval.terminal import log, progress

STANDARD_SPLITS = ("train", "val", "test")


class Labeller:
    """Finds objects, and names each by the nearest class description."""

    def __init__(self, model: str | Path | None, classes: str | Path | None, min_confidence: float, device: str):
        self._model, self._min_confidence = load_region_model(find_model(model, "region"), device), min_confidence
        known = self._model.classes
        wanted = describe(read_classes(classes), known) if classes else known
        self.classes = list(wanted)
        # The model's other classes compete too, or asking for buses alone would make a bus of every car.
        others = [text for name, text in known.items() if name not in wanted]
        self._descriptions = self._model.embed_texts([*wanted.values(), *others])

    def label(self, image: ImageReader) -> list[LabelledObject]:
        boxes, confidences, vectors = self._model.find(image, self._min_confidence)
        nearest = (vectors @ self._descriptions.T).argmax(1)
        found = map(LabelledObject, nearest.tolist(), boxes.clip(0, image.box[2:] * 2).tolist(), confidences.tolist())
        return [one for one in found if one.class_index < len(self.classes)]


def annotate(
    folder: str | Path,
    output: str | Path,
    format: str = "coco",
    *,
    classes: str | Path | None = None,
    model: str | Path | None = None,
    min_confidence: float = 0.5,
    every: float = 1.0,
    captions: str | Path | None = None,
    force: bool = False,
    device: str = "auto",
) -> list[LabelledImage]:
    """Write a dataset of images and labels into the folder `output`, or COCO labels alone if it ends in .json.

    A video gives a frame `every` so many seconds. `captions` names the file that gives the images' splits.
    """
    if not (math.isfinite(every) and every >= 0.001):
        raise DatasetError(f"--every takes a number of seconds, 0.001 or more; not {every}.")
    dataset = Dataset.read(Path(folder), captions)
    destination = Output(dataset.root, Path(output), format, force)
    paths = [path for path in dataset.paths() if not destination.holds(path)]
    for path, reason in dataset.listing.unreadable.items():
        log.warning("Skipped %s: %s.", path, reason)
    labeller, images = Labeller(model, classes, min_confidence, device), []
    with progress("Finding objects", len(paths)) as advance:
        for path in paths:
            # Any other split is held out, as it is from `train`.
            split = name if (name := dataset.split_of(path)) in (None, *STANDARD_SPLITS) else "test"
            try:
                for time, reader in _images_in(dataset.root / path, every):
                    image = LabelledImage(path, path, reader.width, reader.height, labeller.label(reader), split, time)
                    images += destination.add(image, reader)
            except ImageError as error:
                log.warning("Skipped %s", error)
            advance(1)
    if not images:
        raise DatasetError(f"No image in {dataset.root} could be read, so nothing was written.")
    if destination.single_file and any(image.time is not None for image in images):
        log.warning("Frames are named by their video and time. To save them as images too, give -o a folder.")
    destination.write_labels(images, labeller.classes)
    return images


def _images_in(path: Path, every: float) -> Iterator[tuple[float | None, ImageReader]]:
    if is_video(path.name):
        yield from frames(path, every)
    else:
        with open_image(path) as image:
            yield None, image
