"""TIFF, JPEG 2000, VRT and all that is georeferenced, read by GDAL a window at a time and turned into colours."""

import math
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from affine import Affine
from cachetools import LRUCache, cached
from PIL import Image
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from retrieval.errors import ImageError
from retrieval.imagery.bands import COLOURS, choose_bands
from retrieval.imagery.dates import date_in_tags
from retrieval.imagery.gdal import GdalFile
from retrieval.imagery.georeference import Bounds, Georeference, Position
from retrieval.imagery.orientation import SIDEWAYS, to_stored_pixels, upright
from retrieval.imagery.products import true_colour_bands
from retrieval.imagery.reader import ImageReader, PixelBox, Size
from retrieval.imagery.sources import Source
from retrieval.imagery.stretch import HUGE, Stretch, find_fill_values

SAMPLE_SIDE = 1024
MAX_PIXELS_SAMPLED_WHOLE = 2**24
DARK_BYTE = 100
"""8-bit bands that stay below this are raw sensor counts, and not finished colours."""
PREFETCH_TILE = 256
"""About the size that a model reads a box at, which decides the overview that it will be read from."""

Shape = tuple[int, int]
"""Rows and columns."""


@dataclass(frozen=True)
class Levels:
    """How one scene's values become bytes."""

    stretches: Sequence[Stretch] = ()
    """One for each band, or none if the values are ready to show."""
    fill_values: tuple[float, ...] = ()


class Raster(ImageReader):
    """One file, or a product's files of one band each. Private methods work in stored pixels, before orientation."""

    def __init__(self, sources: Sequence[tuple[Source, str]], name: str, max_pixels: int) -> None:
        """`sources` has each file with its GDAL driver."""
        self._name = name
        with ExitStack() as stack:
            self._files = []
            for source, driver in sources:
                self._files.append(GdalFile(source, name, driver, max_pixels))
                stack.callback(self._files[-1].close)
            self._first = max(self._files, key=lambda file: file.dataset.width)  # A product's finest band.
            with self._first.reading():
                self._read_header()
            self._stack = stack.pop_all()
        self._area: tuple[float, ...] | None = None

    @property
    def is_colour(self) -> bool:
        """Whether this is an ordinary colour or grey image, with no further bands to choose from."""
        tags = tuple(self._dataset.colorinterp)
        if tags[-1] == ColorInterp.alpha:
            return len(tags) <= 4 and not self._alpha_is_infrared()
        return len(tags) == 1 or tags == COLOURS

    @property
    def band_count(self) -> int:
        return int(self._dataset.count)

    def show_bands(self, bands: Sequence[int]) -> None:
        """Override the choice of bands, before the first read."""
        if max(bands) > self.band_count:
            raise ImageError(self._name, f"--bands asks for band {max(bands)}, and it has {self.band_count}")
        self._bands = list(bands)
        self.notices = tuple(notice for notice in self.notices if "--bands" not in notice)

    def restrict_to(self, bounds: Bounds) -> None:
        """Treat every box that does not touch this area as nodata, without reading it."""
        self._area = self.georeference.pixel_box(bounds) if self.georeference else None

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        if not self._touches_area(box or self.box):
            return Image.new("RGBA", size)
        size = size[::-1] if self._orientation in SIDEWAYS else size
        box = self._stored_box(box)
        values, valid = self._values(box, _read_shape(box, size), self._levels.fill_values)
        colours = self._colours(values)
        if valid.all():
            image = Image.fromarray(colours).resize(size, Image.Resampling.BILINEAR)
        else:
            planes = [*(colours * valid[..., None]).transpose(2, 0, 1), valid * np.uint8(255)]
            image = Image.merge(
                "RGBA", [Image.fromarray(one).resize(size, Image.Resampling.BILINEAR) for one in planes]
            )
        return upright(image, self._orientation)

    def prefetch(self, boxes: Iterable[PixelBox | None]) -> None:
        if self._first.is_remote:
            stored = [self._stored_box(box) for box in boxes if self._touches_area(box or self.box)]
            if stored:
                _ = self._levels  # Its sample is needed first, so it must not queue behind the tiles.
            for start in range(0, len(stored), 32):  # A few at a time, so that a product's bands arrive together.
                some = stored[start : start + 32]
                self._prefetch([(box, _read_shape(box, (PREFETCH_TILE, PREFETCH_TILE))) for box in some])

    def close(self) -> None:
        self._stack.close()

    def _read_header(self) -> None:
        self._dataset = dataset = self._first.dataset
        self._orientation = self._first.orientation()
        self._to_stored = Affine(*to_stored_pixels(self._orientation, dataset.width, dataset.height))
        self.height, self.width = dataset.shape[::-1] if self._orientation in SIDEWAYS else dataset.shape
        self.has_overviews = bool(dataset.overviews(1))
        self._bands, is_guess = (
            ([1], False) if len(self._files) > 1 else choose_bands(dataset, self._name.rpartition("/")[2])
        )
        if is_guess:
            bands = ",".join(map(str, self._bands))
            self.notices += (
                f"Bands {bands} of {dataset.count} are shown as red, green and blue. "
                "That is a guess: if the colours look wrong, choose with --bands.",
            )
        if dataset.driver == "GTiff" and len(dataset.subdatasets) > 1:
            self.notices += ("Only the first page of a TIFF with several pages is indexed.",)
        has_grid = not (grid := self._first.transform()).is_identity
        crs = dataset.crs or (self._first.projection_file() if has_grid or dataset.gcps[0] else None)
        if stored := Georeference.of(crs, grid, dataset.gcps):
            transform = Affine(*stored.transform) * self._to_stored
            self.georeference = replace(stored, transform=tuple(transform)[:6])
        elif has_grid and not crs:
            self.notices += ("A world file or transform gives no place without a coordinate system: add a .prj file.",)
        tags = dataset.tags() | dataset.tags(ns="IMAGERY") | dataset.tags(ns="EXIF")
        self.acquired = date_in_tags(tags)
        self.position = None if stored else _gps_position(tags)

    def _stored_box(self, box: PixelBox | None) -> PixelBox:
        left, top, right, bottom = box or self.box
        (x0, y0), (x1, y1) = self._to_stored * (left, top), self._to_stored * (right, bottom)
        return int(min(x0, x1)), int(min(y0, y1)), int(max(x0, x1)), int(max(y0, y1))

    def _touches_area(self, box: PixelBox) -> bool:
        area = self._area
        return not area or (box[0] <= area[2] and box[2] >= area[0] and box[1] <= area[3] and box[3] >= area[1])

    def _window(self, file: GdalFile, box: PixelBox) -> Window:
        """A product's bands may differ in resolution."""
        across, down = file.dataset.width / self._dataset.width, file.dataset.height / self._dataset.height
        return Window(box[0] * across, box[1] * down, (box[2] - box[0]) * across, (box[3] - box[1]) * down)

    def _prefetch(self, boxes: Sequence[tuple[PixelBox, Shape]]) -> None:
        for file in self._files:
            file.prefetch(self._bands, ((self._window(file, box), shape) for box, shape in boxes))

    def _values(
        self, box: PixelBox, shape: Shape, fill_values: Sequence[float] = (), exact: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Real values [bands, h, w], and where there is data [h, w]."""
        # An average would mix palette indexes, or data with the fill values that GDAL does not know of.
        resampling = Resampling.nearest if exact or fill_values or self._palette is not None else Resampling.average
        self._prefetch([(box, shape)])
        windows = [(file, self._window(file, box)) for file in self._files]
        values = np.concatenate([file.read(self._bands, window, shape, resampling) for file, window in windows])
        if self._has_mask:
            valid = np.concatenate([file.read_masks(self._bands, window, shape) for file, window in windows]).any(0)
        elif self.georeference and self._palette is None and not self._zero_is_white:
            valid = values.any(0)  # Scenes are padded with zeros, often without a nodata tag.
        else:
            valid = np.ones(shape, bool)
        if np.iscomplexobj(values):
            values = np.log(np.abs(values).clip(1e-12))
        if fill_values:
            valid &= ~np.isin(values, fill_values).all(0)
        if values.dtype.kind == "f":
            valid &= (np.abs(values) < HUGE).all(0)
        return values, np.asarray(valid)

    def _colours(self, values: np.ndarray) -> np.ndarray:
        """[h, w, 3] bytes."""
        if self._palette is not None:
            return np.asarray(self._palette.take(values[0], axis=0, mode="clip"))
        if stretches := self._levels.stretches:
            values = np.stack([stretch(band) for stretch, band in zip(stretches, values, strict=True)])
        if self._zero_is_white:
            values = 255 - values
        return np.stack([values[band % len(values)] for band in range(3)], axis=-1)

    @cached_property
    def _palette(self) -> np.ndarray | None:
        band = self._bands[0]
        if len(self._files) * len(self._bands) > 1 or self._dataset.colorinterp[band - 1] != ColorInterp.palette:
            return None
        try:
            colours = self._dataset.colormap(band)
        except ValueError:  # The band is tagged as a palette, and has none.
            return None
        return np.array([colours[entry][:3] for entry in range(len(colours))], np.uint8)

    @cached_property
    def _zero_is_white(self) -> bool:
        return bool(self._dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES")

    @cached_property
    def _has_mask(self) -> bool:
        flags = self._dataset.mask_flag_enums[self._bands[0] - 1]
        if MaskFlags.alpha in flags:
            return self.band_count not in self._bands and not self._alpha_is_infrared()
        return MaskFlags.all_valid not in flags

    @cached_property
    def _levels(self) -> Levels:
        bits = self._dataset.tags(self._bands[0], "IMAGE_STRUCTURE").get("NBITS", "8")
        is_bytes = bits == "8" and all(file.dataset.dtypes[self._bands[0] - 1] == "uint8" for file in self._files)
        if self._palette is not None or (is_bytes and len(self._files) == 1 and self.band_count <= 4):
            return Levels()
        return self._measure_byte_levels() if is_bytes else self._measure_levels()

    def _identity(self) -> tuple[object, ...]:
        return *(file.identity for file in self._files), *self._bands, self.georeference

    def _sample_windows(self, patches: int, side: int = 48) -> Iterator[tuple[PixelBox, Shape]]:
        """Windows from all over the scene, without reading the whole of a large one."""
        height, width = self._dataset.shape
        if width * height <= MAX_PIXELS_SAMPLED_WHOLE or self.has_overviews:
            step = math.ceil(max(width, height) / SAMPLE_SIDE)
            yield (0, 0, width, height), (math.ceil(height / step), math.ceil(width / step))
            return
        for y in np.linspace(0, max(0, height - side), patches, dtype=int).tolist():
            for x in np.linspace(0, max(0, width - side), patches, dtype=int).tolist():
                x1, y1 = min(x + side, width), min(y + side, height)
                yield (x, y, x1, y1), (y1 - y, x1 - x)

    def _sample(self, patches: int, exact: bool = False) -> np.ndarray:
        """Valid values [bands, N]."""
        self._prefetch(windows := list(self._sample_windows(patches)))
        read = (self._values(box, shape, exact=exact) for box, shape in windows)
        return np.concatenate([values[:, valid] for values, valid in read], axis=1)

    # Every chunk and thumbnail of a scene opens it anew, so what takes a pass over the scene is kept.
    @cached(LRUCache(1024), key=_identity, condition=threading.Condition())
    def _measure_levels(self) -> Levels:
        is_sampled_whole = len(list(self._sample_windows(2))) == 1
        for patches in (16, 64, 256):  # A finer grid, until one meets the data of a mostly empty scene.
            sample = self._sample(patches, exact=True)
            fill_values = find_fill_values(sample)
            if is_sampled_whole or not np.isin(sample, fill_values).all():
                break
        if is_sampled_whole and not fill_values and max(self.width, self.height) > SAMPLE_SIDE:
            sample = self._sample(patches)  # Averaged, as the scene is when it is shown small.
        missing = [*fill_values, *(value for value in self._dataset.nodatavals if value is not None)]
        stretch = Stretch.fitted(sample[present := ~np.isin(sample, missing)])
        if len(set(self._bands)) * len(self._files) == len(COLOURS) and present.all(0).any():
            stretch = stretch.lifted_under_clouds(sample[:, present.all(0)])
        return Levels([stretch] * len(sample), fill_values)

    @cached(LRUCache(1024), key=_identity, condition=threading.Condition())
    def _measure_byte_levels(self) -> Levels:
        """Early Landsat bands are 8-bit sensor counts: dark, and each with a gain and a haze of its own."""
        sample = self._sample(16, exact=True)
        is_early_landsat = true_colour_bands(self._name.rpartition("/")[2]) == (3, 2, 1)
        if sample.size and (is_early_landsat or np.percentile(sample, 99) < DARK_BYTE):
            return Levels([Stretch.fitted(band) for band in sample])
        return Levels()

    @cached(LRUCache(1024), key=lambda self: self._first.identity, condition=threading.Condition())
    def _alpha_is_infrared(self) -> bool:
        """Many files tag their infrared as alpha. Where a true alpha band is not clear, it is mostly opaque."""
        if self._dataset.driver in ("PNG", "WEBP"):
            return False
        file, band = self._first, [self.band_count]
        windows = [(self._window(file, box), shape) for box, shape in self._sample_windows(8)]
        file.prefetch(band, windows)
        alpha = np.concatenate(
            [file.read(band, window, shape, Resampling.nearest).ravel() for window, shape in windows]
        )
        return bool(2 * np.isin(alpha, (255, 65535)).sum() < np.count_nonzero(alpha))


def _read_shape(box: PixelBox, size: Size) -> Shape:
    """GDAL does the bulk of a reduction, from overviews where it can. Pillow ends it, as it does for a photo."""
    return min(box[3] - box[1], 4 * size[1]), min(box[2] - box[0], 4 * size[0])


def _gps_position(tags: dict[str, str]) -> Position | None:
    """GDAL gives an EXIF angle as text, such as "(45) (9) (0.5)"."""
    latitude, longitude = (
        [float(part) for part in re.findall(r"\d+\.?\d*(?:e-?\d+)?", tags.get(f"EXIF_GPS{name}", ""))]
        for name in ("Latitude", "Longitude")
    )
    return Position.from_exif(
        latitude, tags.get("EXIF_GPSLatitudeRef", ""), longitude, tags.get("EXIF_GPSLongitudeRef", "")
    )
