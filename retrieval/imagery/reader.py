"""What every opened image offers, whatever its format."""

from abc import ABC, abstractmethod
from datetime import date
from typing import Self

import numpy as np
from PIL import Image

from retrieval.imagery.georeference import Footprint, Georeference

PixelBox = tuple[int, int, int, int]
"""x0, y0, x1, y1 in a file's pixels, as the file is shown (after any EXIF turn)."""

Size = tuple[int, int]


class ImageReader(ABC):
    width: int
    height: int
    georeference: Georeference | None = None
    acquired: date | None = None

    @abstractmethod
    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        """A part, or with None the whole, at `size`: RGB, or RGBA that is black and clear where data lacks."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def box(self) -> PixelBox:
        return 0, 0, self.width, self.height

    def footprint(self, box: PixelBox | None = None) -> Footprint | None:
        return self.georeference.footprint(box or self.box) if self.georeference else None

    def pixels(self, box: PixelBox | None, side: int) -> np.ndarray:
        """A part as a model takes it: [side, side, 3] bytes."""
        return np.asarray(self.read(box, (side, side)))[..., :3]

    def preview(self, box: PixelBox | None, longest: int) -> Image.Image:
        """A part in its own proportions, shrunk to fit `longest` pixels."""
        x0, y0, x1, y1 = box or self.box
        shrink = min(1, longest / max(x1 - x0, y1 - y0))
        return self.read(box, (max(1, round((x1 - x0) * shrink)), max(1, round((y1 - y0) * shrink))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
