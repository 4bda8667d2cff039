"""What each reader of object boxes yields."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

Corners = tuple[float, float, float, float]
"""Left, top, right and bottom."""
MAX_COORDINATE = 1e9


@dataclass
class Boxes:
    """The annotated objects of one image."""

    image: str
    """The image's name, as the annotation gives it."""
    source: str
    """The annotation file."""
    labels: list[str] = field(default_factory=list)
    corners: list[Corners] = field(default_factory=list)
    ignored: list[Corners] = field(default_factory=list)
    """Areas whose objects are not labelled one by one. They count neither for nor against a model."""
    ignored_labels: list[str | None] = field(default_factory=list)
    """The class that each ignored area is about, or None if it is about all."""
    declared: tuple[str, ...] = ()
    """The classes that the annotation's class list has, whether or not this image shows them."""
    relative: bool = False
    """Whether corners are fractions of the image's width and height, as in YOLO."""
    split: str | None = None

    def add(self, label: str, corners: Corners, ignore: bool = False) -> None:
        if not (name := class_name(label)):
            raise ValueError("the class has no name")
        if ignore:
            self.ignore(corners, name)
        else:
            self.corners.append(_checked(corners))
            self.labels.append(name)

    def ignore(self, corners: Corners, label: str | None = None) -> None:
        self.ignored.append(_checked(corners))
        self.ignored_labels.append(label)

    def ignored_for(self, label: str) -> list[Corners]:
        """The areas in which a detection of this class is neither right nor wrong."""
        return [area for area, its in zip(self.ignored, self.ignored_labels, strict=True) if its in (None, label)]

    def only(self, classes: Collection[str]) -> "Boxes":
        objects = [i for i, label in enumerate(self.labels) if label in classes]
        areas = [i for i, label in enumerate(self.ignored_labels) if label is None or label in classes]
        return replace(
            self,
            labels=[self.labels[i] for i in objects],
            corners=[self.corners[i] for i in objects],
            ignored=[self.ignored[i] for i in areas],
            ignored_labels=[self.ignored_labels[i] for i in areas],
        )

    def in_pixels(self, width: int, height: int) -> np.ndarray:
        """[N, 4], clipped to the image."""
        size = np.array([width, height] * 2, np.float32)
        corners = np.array(self.corners, np.float32).reshape(-1, 4)
        pixels: np.ndarray = np.clip(corners * size if self.relative else corners, 0, size)
        return pixels


def class_name(label: str) -> str:
    # Half a surrogate pair is legal in JSON, but cannot be stored or printed.
    return " ".join(re.sub(r"[-_\x00-\x1f]", " ", label.encode(errors="replace").decode()).lower().split())


def from_size(left: float, top: float, width: float, height: float) -> Corners:
    return left, top, left + width, top + height


def _checked(corners: Corners) -> Corners:
    """Some tools save a box that was dragged upwards or leftwards with its corners swapped."""
    if not all(math.isfinite(value) and abs(value) < MAX_COORDINATE for value in corners):
        raise ValueError("a coordinate is not a number, or is far outside any image")
    x0, y0, x1, y1 = corners
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
