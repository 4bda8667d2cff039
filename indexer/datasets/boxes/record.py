"""What each reader of object boxes yields."""

from dataclasses import dataclass, field, replace

import numpy as np

Corners = tuple[float, float, float, float]


@dataclass
class Boxes:
    """The annotated objects of one image."""

    image: str
    source: str
    """The annotation file."""
    labels: list[str] = field(default_factory=list)
    corners: list[Corners] = field(default_factory=list)
    ignored: list[Corners] = field(default_factory=list)
    """Areas whose objects are unlabelled: they count neither for nor against a model."""
    relative: bool = False
    """Whether corners are shares of the image's width and height, as in YOLO."""
    split: str | None = None

    def add(self, label: str, corners: Corners, ignore: bool = False) -> None:
        if not np.isfinite(corners).all():
            raise ValueError("a coordinate is not a number")
        if ignore:
            self.ignored.append(corners)
        else:
            self.labels.append(class_name(label))
            self.corners.append(corners)

    def only(self, classes: list[str]) -> "Boxes":
        kept = [place for place, label in enumerate(self.labels) if label in classes]
        return replace(self, labels=[self.labels[i] for i in kept], corners=[self.corners[i] for i in kept])

    def in_pixels(self, width: int, height: int) -> np.ndarray:
        """[N, 4], cut to the image."""
        size = np.array([width, height] * 2, np.float32)
        corners = np.array(self.corners, np.float32).reshape(-1, 4)
        pixels: np.ndarray = np.clip(corners * size if self.relative else corners, 0, size)
        return pixels


def class_name(label: str) -> str:
    return " ".join(label.replace("_", " ").replace("-", " ").lower().split())


def from_size(left: float, top: float, width: float, height: float) -> Corners:
    return left, top, left + width, top + height
