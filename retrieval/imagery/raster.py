"""TIFF, JPEG 2000, VRT and all that is georeferenced, read by GDAL a window at a time."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import Image
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from retrieval.errors import ImageError
from retrieval.imagery.metadata import acquisition_date, alpha_is_infrared, colour_bands, georeference_of
from retrieval.imagery.reader import ImageReader, PixelBox, Size
from retrieval.imagery.stretch import Stretch, scene_stretch
from retrieval.location import is_remote

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
if "GDAL_CACHEMAX" not in os.environ:  # GDAL's default is a twentieth of the machine's memory.
    set_gdal_config("GDAL_CACHEMAX", 256 * 2**20)


class Raster(ImageReader):
    """One file, or a product's files of one band each."""

    def __init__(
        self, sources: Sequence[Path | bytes], name: str, driver: str, bands: Sequence[int] | None, max_pixels: int
    ) -> None:
        self._name, self._sources = name, sources
        with self._reading(), ExitStack() as stack:
            files = [_open(source, driver, stack) for source in sources]
            self._first = first = files[0]
            self.width, self.height = first.width, first.height
            if self.width * self.height > max_pixels:
                raise ImageError(name, f"{self.width:,} × {self.height:,} pixels is over the limit of {max_pixels:,}")
            if bands and max(bands) > first.count:
                raise ImageError(name, f"--bands asks for band {max(bands)}, and it has {first.count}")
            self._bands = [1] if len(files) > 1 else list(bands or colour_bands(first))
            self._files = files
            self.georeference = georeference_of(first)
            self.acquired = acquisition_date(first, name)
            self._stack = stack.pop_all()

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        x0, y0, x1, y1 = box = box or self.box
        # GDAL does the bulk of a reduction, from overviews where it can; Pillow ends it, as it does for a photo.
        shape = min(y1 - y0, 4 * size[1]), min(x1 - x0, 4 * size[0])
        with self._reading():
            values, valid = self._values(box, shape)
            colours = self._colours(values)
        if valid.all():
            return Image.fromarray(colours).resize(size, Image.Resampling.BILINEAR)
        planes = [*(colours * valid[..., None]).transpose(2, 0, 1), valid * np.uint8(255)]
        return Image.merge("RGBA", [Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes])

    def close(self) -> None:
        self._stack.close()

    def _values(self, box: PixelBox, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Real values [bands, h, w], and where there is data [h, w]."""
        layers, valid = [], np.zeros(shape, bool)
        resampling = Resampling.nearest if self._palette is not None else Resampling.average
        for file in self._files:
            # A product's bands may differ in resolution.
            x0, y0, x1, y1 = np.multiply(box, (file.width / self.width, file.height / self.height) * 2)
            window, out_shape = Window(x0, y0, x1 - x0, y1 - y0), (len(self._bands), *shape)
            layers.append(file.read(self._bands, window=window, out_shape=out_shape, resampling=resampling))
            if self._masked:
                valid |= file.read_masks(self._bands, window=window, out_shape=out_shape).any(0)
        values = np.concatenate(layers)
        if not self._masked:
            zero_is_fill = self.georeference is not None and self._palette is None
            valid |= values.any(0) if zero_is_fill else True
        if np.iscomplexobj(values):
            values = np.log(np.abs(values).clip(1e-12))
        return values, valid & np.isfinite(values).all(0) if values.dtype.kind == "f" else valid

    def _colours(self, values: np.ndarray) -> np.ndarray:
        """[h, w, 3] bytes."""
        if self._palette is not None:
            return np.asarray(self._palette.take(values[0], axis=0, mode="clip"))
        if values.dtype != np.uint8 or self._bits < 8:
            values = self._stretch(values)
        return np.stack([values[band % len(values)] for band in range(3)], axis=-1)

    @cached_property
    def _palette(self) -> np.ndarray | None:
        if (
            len(self._files) * len(self._bands) > 1
            or self._first.colorinterp[self._bands[0] - 1] != ColorInterp.palette
        ):
            return None
        colours = self._first.colormap(self._bands[0])
        return np.array([colours[entry][:3] for entry in range(len(colours))], np.uint8)

    @cached_property
    def _masked(self) -> bool:
        flags = self._first.mask_flag_enums[self._bands[0] - 1]
        return MaskFlags.all_valid not in flags and not (MaskFlags.alpha in flags and alpha_is_infrared(self._first))

    @cached_property
    def _bits(self) -> int:
        return int(self._first.tags(self._bands[0], "IMAGE_STRUCTURE").get("NBITS", 8))

    @cached_property
    def _stretch(self) -> Stretch:
        paths = [source for source in self._sources if not isinstance(source, bytes)]
        identity = (*((str(path), path.stat().st_mtime, path.stat().st_size) for path in paths), *self._bands)
        return scene_stretch(identity if paths else None, self._samples())

    def _samples(self, patches: int = 16, side: int = 48) -> Iterator[np.ndarray]:
        """Valid values from all over the scene, without reading the whole of a large one."""
        if self.width * self.height <= 2**24 or self._first.overviews(self._bands[0]):
            step = math.ceil(max(self.width, self.height) / 1024)
            values, valid = self._values(self.box, (math.ceil(self.height / step), math.ceil(self.width / step)))
            yield values[:, valid]
            return
        found = 0
        while not found and patches <= 256:  # A finer grid, until one meets the data of a mostly empty scene.
            for y in np.linspace(0, max(0, self.height - side), patches, dtype=int):
                for x in np.linspace(0, max(0, self.width - side), patches, dtype=int):
                    x1, y1 = min(x + side, self.width), min(y + side, self.height)
                    values, valid = self._values((x, y, x1, y1), (y1 - y, x1 - x))
                    found += valid.sum()
                    yield values[:, valid]
            patches *= 4

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (RasterioError, CPLE_BaseError, OSError) as error:
            raise ImageError(self._name, f"damaged: {' '.join(str(error.__cause__ or error).split())}") from error


def _open(source: Path | bytes, driver: str, stack: ExitStack) -> Any:
    if isinstance(source, bytes):
        file = stack.enter_context(rasterio.MemoryFile(source)).open(driver=driver)
    elif is_remote(source):
        file = rasterio.open(source.path, driver=driver, opener=source.fs)  # type: ignore[attr-defined]
    else:
        # GDAL would otherwise list the file's folder at each opening.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
            file = rasterio.open(source.absolute(), driver=driver)
    stack.callback(file.close)
    return file
