"""Opening a file with GDAL: by one driver, with checked sidecars, and never from an address that a file names."""

import os
import re
import threading
import warnings
import weakref
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine, loadsw
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.env import set_gdal_config
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession
from rasterio.windows import Window

from retrieval import limits
from retrieval.errors import ImageError, UnavailableError
from retrieval.imagery.blocks import (
    DecodedCopy,
    byte_ranges,
    decoded_copy,
    fits_shared_blocks,
    needs_decoded_copy,
    read_shared_blocks,
)
from retrieval.imagery.checks import (
    RASTER_SIDECARS,
    check_local,
    check_raster_sidecar,
    check_size,
    refuse_overview_file,
)
from retrieval.imagery.formats import HEADER_BYTES, identify, world_suffixes
from retrieval.imagery.orientation import tiff_orientation
from retrieval.imagery.sources import Source, VirtualFolder, files_to_serve, read_bytes, stamp_of
from retrieval.location import as_os_errors, reason_of
from retrieval.remote.file import RemoteFile

_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # GDAL would otherwise list the file's folder at each opening.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",  # Remote files come through RemoteFile, so GDAL needs no network.
    "GDAL_VRT_ENABLE_PYTHON": "NO",
}

# rasterio adds a file system to GDAL for each file that Python reads for it, and GDAL's list of them has no lock.
_file_systems_lock = threading.RLock()

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
if "GDAL_CACHEMAX" not in os.environ:  # GDAL's default is a twentieth of the machine's memory.
    set_gdal_config("GDAL_CACHEMAX", 256 * 2**20)


class GdalFile:
    """A rasterio dataset, and what reading it quickly and safely takes."""

    def __init__(self, source: Source, name: str, driver: str, max_pixels: int) -> None:
        self._name, self._driver = name, driver
        self._source: Any = source
        self._folder: VirtualFolder | None = None
        self.identity: Hashable = object()
        """Equal for two openings of a file only if it has not changed between them."""
        with self.reading(), ExitStack() as stack:
            self.dataset = dataset = self._open(stack)
            check_size(name, dataset, max_pixels)
            # A dataset that Python serves crashes the interpreter if it is still open at exit.
            self.close = weakref.finalize(self, stack.pop_all().close)

    @property
    def is_remote(self) -> bool:
        return isinstance(self._source, RemoteFile)

    def read(self, bands: list[int], window: Window, shape: tuple[int, int], resampling: Resampling) -> np.ndarray:
        with self.reading(), self._copy.reading() if self._copy else nullcontext(self.dataset) as dataset:
            if fits_shared_blocks(dataset, window, shape):
                return read_shared_blocks(self.identity, dataset, bands, window)
            return np.asarray(dataset.read(bands, window=window, out_shape=(len(bands), *shape), resampling=resampling))

    def read_masks(self, bands: list[int], window: Window, shape: tuple[int, int]) -> np.ndarray:
        copy = self._copy if self._copy and self._copy.mask_flags == self.dataset.mask_flag_enums else None
        with self.reading(), copy.reading() if copy else nullcontext(self.dataset) as dataset:
            return np.asarray(dataset.read_masks(bands, window=window, out_shape=(len(bands), *shape)))

    def prefetch(self, bands: list[int], windows: Iterable[tuple[Window, tuple[int, int]]]) -> None:
        """Start fetching the blocks of a remote TIFF that reading each window at its shape will need."""
        if self.is_remote and self._driver == "GTiff":
            with self.reading():
                self._source.prefetch(byte_ranges(self.dataset, bands, windows))

    def orientation(self) -> int:
        if self._driver == "GTiff":
            with self.reading():
                return tiff_orientation(lambda start, end: read_bytes(self._source, start, end))
        text = self.dataset.tags().get("EXIF_Orientation", "")
        return int(text) if text.isdecimal() else 1

    def transform(self) -> Affine:
        """From pixels to map coordinates. GDAL cannot read a world file that Python serves, so that is done here."""
        if self.dataset.transform.is_identity and self._folder:
            endings = (ending for world in world_suffixes(self._suffix) for ending in (world.lower(), world.upper()))
            with suppress(ValueError):
                return loadsw(self._sidecar_text(endings))
        return Affine(*self.dataset.transform[:6])

    def projection_file(self) -> CRS | None:
        """The coordinate system in a .prj file beside this one. GDAL reads a world file, but not this."""
        text = self._sidecar_text((".prj", ".PRJ", f"{self._suffix}.prj"))
        with suppress(CRSError), self._settings():
            # CRS.from_user_input would also take the text for a file's name or a URL.
            return CRS.from_epsg(text[5:]) if re.fullmatch(r"EPSG:\d+", text) else CRS.from_wkt(text)
        return None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Translate the errors of GDAL and of the network."""
        try:
            with self._settings() if self._folder or self._driver == "VRT" else nullcontext():
                yield
        except (RasterioError, CPLE_BaseError, UnicodeError) as error:
            self._raise_fetch_error()
            if self._driver == "GPKG" and "not recognized" in str(error):
                raise ImageError(self._name, "this GeoPackage holds no raster") from error
            raise ImageError(self._name, f"damaged: {self._describe(error.__cause__ or error)}") from error
        except OSError as error:
            raise UnavailableError(self._name, reason_of(error)) from error
        self._raise_fetch_error()  # Some drivers take a failed read for the end of the file, and carry on.

    def _open(self, stack: ExitStack) -> Any:
        source = self._source
        if isinstance(source, bytes):
            with self._settings():
                dataset = stack.enter_context(rasterio.MemoryFile(source)).open(driver=self._driver)
            stack.callback(dataset.close)
        elif isinstance(source, Path) and _is_utf8(path := source.absolute()):
            with self._settings():
                self.identity = check_local(path, self._driver)
                dataset = rasterio.open(path, driver=self._driver)
            stack.callback(dataset.close)
        else:
            return self._open_through_python(stack)
        refuse_overview_file(self._name, dataset)
        return dataset

    def _open_through_python(self, stack: ExitStack) -> Any:
        if self._driver == "VRT":
            raise ImageError(self._name, "a VRT cannot be read from a folder whose name is not valid UTF-8")
        files = files_to_serve(self._source, self._suffix)
        self._source = source = files[self._suffix]
        self._folder = VirtualFolder(files, reads_ahead=self._driver != "GTiff")
        self.identity = tuple(map(stamp_of, files.values()))
        raster_sidecars = [ending for ending in files if ending.endswith(RASTER_SIDECARS)]
        for ending in raster_sidecars:
            check_raster_sidecar(self._name, files[ending])
        if isinstance(source, RemoteFile):
            read_bytes(source, 0, HEADER_BYTES)  # So that no thread waits for a server while it holds the lock.
        with _file_systems_lock, self._settings():
            for ending in raster_sidecars:
                with rasterio.open(f"/image{ending}", driver="GTiff", opener=self._folder) as sidecar:
                    refuse_overview_file(self._name, sidecar)
            dataset = rasterio.open(f"/image{self._suffix}", driver=self._driver, opener=self._folder)
            stack.callback(_close_with_lock, dataset)
            refuse_overview_file(self._name, dataset)
            if dataset.count:  # Each of these makes GDAL look for sidecars, which needs the lock too.
                _ = dataset.overviews(1), dataset.mask_flag_enums, dataset.tags(ns="IMAGERY"), dataset.gcps
        return dataset

    @cached_property
    def _suffix(self) -> str:
        suffix = "" if isinstance(self._source, bytes) else os.path.splitext(self._source.name)[1]
        return suffix if re.fullmatch(r"\.[A-Za-z\d]+", suffix) else ""

    @cached_property
    def _copy(self) -> DecodedCopy | None:
        with self.reading():
            return decoded_copy(self.identity, self.dataset) if needs_decoded_copy(self.dataset) else None

    def _sidecar_text(self, endings: Iterable[str]) -> str:
        """The text of the first sidecar that exists, given what follows the stem in each one's name."""
        for ending in endings:
            file = self._folder.files.get(ending) if self._folder else None
            if isinstance(self._source, Path) and os.path.isfile(path := os.path.splitext(self._source)[0] + ending):
                file = Path(path)
            if file:
                return read_bytes(file, 0, 2**16).decode("utf-8-sig", errors="replace").strip()
        return ""

    def _settings(self) -> AbstractContextManager[Any]:
        # JPEG 2000's own threads would open the file again, and cannot see one that Python reads.
        threads = {"GDAL_NUM_THREADS": "1"} if self._folder else {}
        env: AbstractContextManager[Any] = rasterio.Env(session=DummySession(), **_SETTINGS, **threads)
        return env

    def _raise_fetch_error(self) -> None:
        if self._folder and (error := self._folder.error):
            raise UnavailableError(self._name, reason_of(error)) from error

    def _describe(self, error: BaseException) -> str:
        return re.sub(r"/vsi(?:riopener_|mem/)\S*/", "", " ".join(str(error).split()))


@contextmanager
def open_dataset(path: Path) -> Iterator[Any]:
    """The rasterio dataset of a raster, for a look at its header."""
    try:
        with as_os_errors(path), path.open("rb") as stream:
            format = identify(stream.read(HEADER_BYTES))
    except OSError as error:
        raise UnavailableError(path, reason_of(error)) from error
    if not format or not format.gdal or not format.is_self_contained:
        raise ImageError(path, "not a raster")
    file = GdalFile(path, str(path), format.gdal, limits.RASTER_PIXELS)
    try:
        yield file.dataset
    finally:
        file.close()


def _close_with_lock(dataset: Any) -> None:
    with _file_systems_lock:
        dataset.close()


def _is_utf8(path: Path) -> bool:
    return str(path).encode(errors="replace").decode() == str(path)
