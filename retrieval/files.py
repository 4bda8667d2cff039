"""Writing a file so that a crash leaves either the old one or the whole new one."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retrieval.errors import SkyseekError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, flushed to disk, if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
        _flush_folder(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def claim_output(path: Path, force: bool) -> None:
    """Make sure, before any long work, that `path` may be written."""
    if path.is_dir():
        raise SkyseekError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not force:
        raise SkyseekError(f"{path} already exists. Choose another name, or pass --force to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _flush_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder, and its renames need no flush.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
