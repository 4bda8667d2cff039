"""What every opened image offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Self

import numpy as np
from PIL import Image

from retrieval.errors import ImageError
from retrieval.imagery.georeference import Footprint, Georeference, Position

PixelBox = tuple[int, int, int, int]
"""x0, y0, x1, y1 in a file's pixels, as the file is shown (after its orientation tag is applied)."""

Size = tuple[int, int]


class ImageReader(ABC):
    width: int
    height: int
    georeference: Georeference | None = None
    position: Position | None = None
    """From GPS, for a photo without a georeference."""
    acquired: date | None = None
    has_overviews = False
    """Whether the file stores smaller copies of itself, which make a read of a large area cheap."""
    notices: tuple[str, ...] = ()
    """What the user should know about how the file is read, such as that its bands are a guess."""

    @abstractmethod
    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        """A box, or with None the whole image, at `size`: RGB, or RGBA that is transparent black over nodata."""

    @abstractmethod
    def close(self) -> None: ...

    def prefetch(self, boxes: Iterable[PixelBox | None]) -> None:  # noqa: B027
        """Start fetching boxes that are about to be read in this order. Only a remote file has anything to do."""

    @property
    def place(self) -> Georeference | Position | None:
        return self.georeference or self.position

    @property
    def box(self) -> PixelBox:
        return 0, 0, self.width, self.height

    def footprint(self, box: PixelBox | None = None) -> Footprint | None:
        return self.footprints([box])[0]

    def footprints(self, boxes: Sequence[PixelBox | None]) -> Sequence[Footprint | None]:
        """Far quicker than one by one."""
        return self.place.footprints([box or self.box for box in boxes]) if self.place else [None] * len(boxes)

    def pixels(self, box: PixelBox | None, side: int) -> np.ndarray:
        """A box as a model takes it: [side, side, 3] bytes."""
        return np.asarray(self.read(box, (side, side)))[..., :3]

    def preview(self, box: PixelBox | None, longest: int) -> Image.Image:
        """A box in its own proportions, shrunk to fit `longest` pixels."""
        x0, y0, x1, y1 = box or self.box
        shrink = min(1, longest / max(x1 - x0, y1 - y0))
        return self.read(box, (max(1, round((x1 - x0) * shrink)), max(1, round((y1 - y0) * shrink))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_pixel_count(name: object, width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise ImageError(name, f"{width:,} × {height:,} pixels is over the limit of {max_pixels:,}")
