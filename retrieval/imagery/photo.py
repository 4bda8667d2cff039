"""JPEG, PNG, WebP and BMP, read by Pillow as a viewer shows them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.reader import ImageReader, PixelBox, Size

FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
SIDEWAYS = (5, 6, 7, 8)
METADATA_BYTES = 2**16
# Each component's id and sampling: grey, and YCbCr at 4:4:4, 4:2:2 and 4:2:0.
_PLAIN_COMPONENTS = [[(1, 1, 1)], *([(1, *luma), (2, 1, 1), (3, 1, 1)] for luma in ((1, 1), (2, 1), (2, 2)))]

if Image.MAX_IMAGE_PIXELS:  # Pillow's default is below real aerial photos.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.PHOTO_PIXELS)


class Photo(ImageReader):
    def __init__(self, source: Path | bytes, name: str, max_pixels: int) -> None:
        self._source, self._name = source, name
        with self._opened() as image:
            if image.width * image.height > max_pixels:
                reason = f"{image.width:,} × {image.height:,} pixels is over the limit of {max_pixels:,}"
                raise ImageError(name, reason)
            # Without this test, Pillow decodes a whole PNG to look for EXIF after the pixels.
            exif = image.getexif() if "exif" in image.info else Image.Exif()
            self._orientation = exif.get(ExifTags.Base.Orientation, 1)
            self.width, self.height = image.size[::-1] if self._orientation in SIDEWAYS else image.size
            self.acquired = _date_taken(exif)
            self.plain_jpeg_bytes = 0
            """The file's size if it is a JPEG that every decoder shows alike, and is mostly pixels."""
            if self._orientation == 1 and _is_plain_jpeg(image):
                size = image.fp.seek(0, io.SEEK_END) if image.fp else 0
                self.plain_jpeg_bytes = size if size <= image.width * image.height + METADATA_BYTES else 0

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        if box is None or box == self.box:
            return self._decoded(at_least=max(size)).resize(size, Image.Resampling.BILINEAR)
        return self._whole.crop(box).resize(size, Image.Resampling.BILINEAR)

    def close(self) -> None:
        self.__dict__.pop("_whole", None)

    @cached_property
    def _whole(self) -> Image.Image:
        return self._decoded(at_least=max(self.width, self.height))

    def _decoded(self, at_least: int) -> Image.Image:
        with self._opened() as image:
            image.draft("RGB", (at_least, at_least))  # A large JPEG decodes several times faster at 1/2 to 1/8.
            image.load()
            if self._orientation != 1:
                ImageOps.exif_transpose(image, in_place=True)
            if image.has_transparency_data:
                return Image.alpha_composite(Image.new("RGBA", image.size), image.convert("RGBA"))
            return image if image.mode == "RGB" else image.convert("RGB")

    @contextmanager
    def _opened(self) -> Iterator[ImageFile.ImageFile]:
        file = io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source
        try:
            with Image.open(file, formats=FORMATS) as image:
                yield image
        except Image.DecompressionBombError as error:
            raise ImageError(self._name, f"it is over the limit of {limits.PHOTO_PIXELS:,} pixels") from error
        except UnidentifiedImageError as error:
            raise ImageError(self._name, "damaged: its header cannot be read") from error
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            raise ImageError(self._name, f"damaged: {error}") from error


def _is_plain_jpeg(image: Any) -> bool:
    """nvJPEG refuses CMYK, takes RGB for YCbCr, and is slow at progressive files."""
    if image.format != "JPEG" or "progressive" in image.info:
        return False
    components = [layer[:3] for layer in image.layer]
    return components in _PLAIN_COMPONENTS and (len(components) == 1 or image.info.get("adobe_transform", 1) == 1)


def _date_taken(exif: Image.Exif) -> date | None:
    with suppress(ValueError):
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        return datetime.strptime(str(taken)[:10], "%Y:%m:%d").date() if taken else None
    return None
