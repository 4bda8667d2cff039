"""The bytes behind a raster, wherever they lie, and the means by which GDAL reads those that it cannot reach itself."""

import io
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from rasterio.abc import FileContainer

from retrieval.location import is_remote
from retrieval.remote.file import RemoteFile, RemoteStream

Source = Path | bytes | RemoteFile


def read_bytes(source: Source, start: int, end: int) -> bytes:
    if isinstance(source, bytes):
        return source[start:end]
    if isinstance(source, RemoteFile):
        return source.read(start, end)
    with source.open("rb") as file:
        file.seek(start)
        return file.read(end - start)


def stamp_of(file: Path | RemoteFile) -> Hashable:
    if isinstance(file, RemoteFile):
        return file.name, file.stamp
    return str(file), (status := file.stat()).st_size, status.st_mtime_ns


def files_to_serve(source: Any, suffix: str) -> dict[str, Any]:
    """A file and its sidecars, each by what follows the stem in its name."""
    if isinstance(source, RemoteFile):
        return {suffix: source}  # Only the address that was named is asked for.
    if is_remote(source):
        from retrieval.remote.s3 import S3File, namesakes

        files = namesakes(source)
        return files if suffix in files else files | {suffix: S3File(source)}
    names = (name for name in os.listdir(source.parent) if name.startswith(f"{source.stem}."))
    return {name[len(source.stem) :]: source.with_name(name) for name in names} | {suffix: source}


class VirtualFolder(FileContainer):  # type: ignore[misc]
    """Shows GDAL a file and its sidecars under the stem "image". GDAL never sees their addresses."""

    def __init__(self, files: Mapping[str, Path | RemoteFile], reads_ahead: bool) -> None:
        # GDAL opens an .aux file with any driver, so it is not shown one.
        self.files = {ending: file for ending, file in files.items() if not ending.lower().endswith(".aux")}
        self._reads_ahead = reads_ahead
        self.error: OSError | None = None

    def open(self, path: str, mode: str = "r", **options: Any) -> io.IOBase:
        file = self._file(path)
        return _Stream(file, self, self._reads_ahead) if isinstance(file, RemoteFile) else file.open("rb")

    def isfile(self, path: str) -> bool:
        return path.startswith("/image") and path.removeprefix("/image") in self.files

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return [f"image{ending}" for ending in self.files]

    def size(self, path: str) -> int:
        file = self._file(path)
        return file.size if isinstance(file, RemoteFile) else file.stat().st_size

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)

    def _file(self, path: str) -> Path | RemoteFile:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return self.files[path.removeprefix("/image")]


class _Stream(RemoteStream):
    """An exception cannot pass through GDAL, so it is kept, and raised when GDAL returns."""

    def __init__(self, file: RemoteFile, folder: VirtualFolder, reads_ahead: bool) -> None:
        super().__init__(file, reads_ahead)
        self._folder = folder

    def read(self, size: int = -1) -> bytes:
        try:
            return b"" if self._folder.error else super().read(size)
        except OSError as error:
            self._folder.error = error
            return b""
