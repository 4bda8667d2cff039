"""The datasets of a region training: what each one labels, and its images as examples."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from indexer.datasets.boxes.record import Boxes, class_name
from indexer.datasets.dataset import Dataset
from indexer.datasets.text import read_text
from indexer.training.examples import cut_train_and_val, readable
from indexer.training.region.wordings import ALIASES, class_mask
from retrieval.errors import DatasetError
from retrieval.imagery.formats import is_video
from retrieval.imagery.open import open_image
from retrieval.models.region.classes import Taxonomy

OVERHEAD_LAYOUTS = ("DOTA", "NWPU VHR-10")

ClassNames = Literal["all"] | list[str]


class SetOptions(BaseModel):
    """One `[[set]]` of a plan. docs/training.md explains each key."""

    model_config = ConfigDict(extra="forbid")

    folder: Path
    match: re.Pattern[str] | None = None
    background: bool = False
    rename: dict[str, str] = {}
    absent: ClassNames = []
    incomplete: list[str] = []
    self_label: ClassNames = []
    detector_label: ClassNames = []
    overhead: bool | None = None
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.5)
    weight: PositiveFloat = 1


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid")

    set: list[SetOptions] = []
    steps: PositiveInt | None = None
    mine: Annotated[int, Field(ge=0)] = 300
    car_parks: Annotated[float, Field(ge=0)] = 0
    blend: Annotated[float, Field(gt=0, le=1)] = 1
    detector: str = "facebook/detr-resnet-50"

    @classmethod
    def read(cls, inputs: Sequence[Path], backgrounds: Sequence[str | Path]) -> "Plan":
        """`inputs` are folders with boxes, or a TOML file. A background is `FOLDER`, or `FOLDER=class,class`."""
        files = [path for path in inputs if path.suffix == ".toml" and not path.is_dir()]
        if len(files) > 1:
            raise DatasetError(f"Give one plan, not both {files[0]} and {files[1]}.")
        plan = cls._from_file(files[0]) if files else cls()
        plan.set += [SetOptions(folder=path, self_label="all") for path in inputs if path not in files]
        for given in map(str, backgrounds):
            folder, _, names = (given, "", "") if Path(given).is_dir() else given.rpartition("=")
            absent: ClassNames = [name.strip() for name in names.split(",")] if folder and names else "all"
            plan.set.append(SetOptions(folder=Path(folder or given), background=True, absent=absent))
        return plan

    @classmethod
    def _from_file(cls, path: Path) -> "Plan":
        try:
            plan = cls.model_validate(tomllib.loads(read_text(path)))
        except tomllib.TOMLDecodeError as error:
            raise DatasetError(f"{path} is not valid TOML: {error}.") from error
        except ValidationError as error:
            fault = error.errors()[0]
            place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"][:3])
            raise DatasetError(f"{path}, {place}: {fault['msg'].lower()}.") from error
        for options in plan.set:
            options.folder = path.parent / options.folder
        return plan


@dataclass(frozen=True)
class Example:
    path: Path
    boxes: np.ndarray
    classes: np.ndarray
    """[boxes, classes]: the classes that each object may have. A `vehicle` may have several."""
    hidden: np.ndarray
    """Areas that the dataset says to ignore. They are painted over."""
    doubtful: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    """Boxes that are neither objects nor background."""
    mistakes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    """Where the starting model saw an object that is not there."""
    types: dict[int, np.ndarray] = field(default_factory=dict)
    """For some of the boxes, a teacher's probability of each type."""


@dataclass(frozen=True)
class TrainingSet:
    options: SetOptions
    examples: list[Example]
    val: dict[Path, Boxes]
    complete: np.ndarray
    """[classes]: those of which every object is boxed. Only for these is the rest of an image background."""
    overhead: bool


@dataclass(frozen=True)
class LabelledImages:
    """A set as it is read, before the model's classes are settled."""

    options: SetOptions
    images: dict[str, Boxes]
    layout: str | None = None

    @classmethod
    def read(cls, options: SetOptions, kept_names: Sequence[str]) -> "LabelledImages":
        """A label is given its standard name, unless it is among `kept_names`."""
        dataset = Dataset.read(options.folder)
        names = {alias: name for alias, name in ALIASES.items() if alias not in kept_names}
        names |= {class_name(old): class_name(new) for old, new in options.rename.items()}
        if options.background:
            paths = (path for path in dataset.paths() if not is_video(path))
            images, layout = {path: Boxes(path, "", split=dataset.split_of(path)) for path in paths}, None
        else:
            images, layout = dataset.boxes.images, dataset.boxes.layout
        images = {
            path: replace(boxes, labels=[names.get(label, label) for label in boxes.labels])
            for path, boxes in images.items()
            if not options.match or options.match.search(path)
        }
        return cls(options, images, layout)

    @property
    def labels(self) -> list[str]:
        return sorted({label for boxes in self.images.values() for label in boxes.labels})

    def for_training(self, taxonomy: Taxonomy) -> TrainingSet:
        options, root = self.options, self.options.folder
        learnt = [label for label in self.labels if taxonomy.members([label])]
        splits = readable(root, {path: boxes.split for path, boxes in self.images.items()})
        if options.background:
            train, val = [path for path, split in splits.items() if split != "val"], list[str]()
        else:
            train, val = cut_train_and_val(root, splits)
        if not train:
            raise DatasetError(f"{root} has no images to train on outside its val and test splits.")
        masks = {label: class_mask(taxonomy, [label]) for label in learnt}
        examples = [_example(root / path, self.images[path].only(learnt), masks, taxonomy) for path in train]
        complete = np.array(class_mask(taxonomy, learnt)) | named_mask(taxonomy, options.absent)
        overhead = self.layout in OVERHEAD_LAYOUTS or any(name in taxonomy.overhead for name in learnt)
        return TrainingSet(
            options,
            examples,
            {root / path: self.images[path].only(learnt) for path in val},
            complete & ~named_mask(taxonomy, options.incomplete),
            overhead if options.overhead is None else options.overhead,
        )


def named_mask(taxonomy: Taxonomy, names: ClassNames) -> np.ndarray:
    if names == "all":
        return np.ones(len(taxonomy.classes), bool)
    if unknown := [name for name in names if not taxonomy.members([name])]:
        raise DatasetError(f"{unknown[0]!r} is not one of the classes, which are {', '.join(taxonomy.classes)}.")
    return np.array(class_mask(taxonomy, names))


def _example(path: Path, boxes: Boxes, masks: dict[str, list[bool]], taxonomy: Taxonomy) -> Example:
    with open_image(path) as image:
        corners = boxes.in_pixels(image.width, image.height)
    classes = np.array([masks[label] for label in boxes.labels], bool).reshape(-1, len(taxonomy.classes))
    return Example(path, corners, classes, np.reshape(boxes.ignored, (-1, 4)))
