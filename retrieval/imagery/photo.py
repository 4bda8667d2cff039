"""JPEG, PNG, WebP, AVIF and other 8-bit photo formats, read by Pillow as a viewer shows them."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property
from pathlib import Path

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.dates import date_in_text
from retrieval.imagery.georeference import Position
from retrieval.imagery.orientation import SIDEWAYS, upright
from retrieval.imagery.reader import ImageReader, PixelBox, Size, check_pixel_count

_EXIF_ERRORS = (SyntaxError, ValueError, TypeError, KeyError, OSError, ZeroDivisionError, struct.error)

if Image.MAX_IMAGE_PIXELS:  # Pillow's default is below real aerial photos.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.PHOTO_PIXELS)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # About damaged EXIF.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Such an image is refused just after.


class Photo(ImageReader):
    def __init__(self, source: Path | bytes, name: str, format: str, max_pixels: int) -> None:
        self._source, self._name, self._format = source, name, format
        with self._opened() as image:
            check_pixel_count(name, image.width, image.height, max_pixels)
            self._orientation = 1
            if "exif" in image.info:  # Without this test, Pillow decodes a whole PNG to look for EXIF at its end.
                self._read_exif(image)
            self.width, self.height = image.size[::-1] if self._orientation in SIDEWAYS else image.size

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        if box is None or box == self.box:
            return self._decoded(at_least=max(size)).resize(size, Image.Resampling.BILINEAR)
        return self._whole.crop(box).resize(size, Image.Resampling.BILINEAR)

    def close(self) -> None:
        self.__dict__.pop("_whole", None)

    def _read_exif(self, image: Image.Image) -> None:
        with suppress(*_EXIF_ERRORS):  # The pixels are worth having without it.
            exif = image.getexif()
            self._orientation = exif.get(ExifTags.Base.Orientation, 1)
            self.acquired = _date_taken(exif)
            self.position = _gps_position(exif)

    @cached_property
    def _whole(self) -> Image.Image:
        return self._decoded(at_least=max(self.width, self.height))

    def _decoded(self, at_least: int) -> Image.Image:
        with self._opened() as image:
            image.draft("RGB", (at_least, at_least))  # A large JPEG decodes several times faster at 1/2 to 1/8.
            image.load()
            shown = upright(image, self._orientation)
            if shown.has_transparency_data:
                return Image.alpha_composite(Image.new("RGBA", shown.size), shown.convert("RGBA"))
            return shown if shown.mode == "RGB" else shown.convert("RGB")

    @contextmanager
    def _opened(self) -> Iterator[ImageFile.ImageFile]:
        file = io.BytesIO(self._source) if isinstance(self._source, bytes) else self._source
        try:
            with Image.open(file, formats=[self._format]) as image:
                yield image
        except Image.DecompressionBombError as error:
            raise ImageError(self._name, f"it is over the limit of {limits.PHOTO_PIXELS:,} pixels") from error
        except UnidentifiedImageError as error:
            raise ImageError(self._name, "damaged: its header cannot be read") from error
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, IndexError, struct.error) as error:
            raise ImageError(self._name, f"damaged: {error}") from error


def _date_taken(exif: Image.Exif) -> date | None:
    return date_in_text(str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, "")))


def _gps_position(exif: Image.Exif) -> Position | None:
    gps, tag = exif.get_ifd(ExifTags.IFD.GPSInfo), ExifTags.GPS
    if tag.GPSLatitude not in gps:
        return None
    latitude, longitude = (
        [float(part) for part in (angle if isinstance(angle, tuple) else [angle])]
        for angle in (gps[tag.GPSLatitude], gps[tag.GPSLongitude])
    )
    return Position.from_exif(latitude, str(gps[tag.GPSLatitudeRef]), longitude, str(gps[tag.GPSLongitudeRef]))
