"""Where imagery lies: a folder on disk, or a prefix in an S3 bucket that behaves as one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from retrieval.errors import DatasetError

BLOCK = 2**18
"""Bytes to a request. It is small, so that reading a window of a COG fetches little else."""


def locate(folder: str | Path) -> Path:
    if not str(folder).startswith("s3://"):
        return Path(folder)
    # The address is stored in the collection, so it must hold no secret.
    if not re.fullmatch(r"s3://[\w.-]+(/[^?]*)?", str(folder)):
        raise DatasetError("Give a bucket as s3://bucket/prefix. Credentials come from AWS's usual settings.")
    try:
        import s3fs  # noqa: F401
        from upath import UPath
    except ImportError as error:
        raise DatasetError("Reading from S3 needs skyseek's `s3` extra.") from error
    return cast(
        Path,
        UPath(
            str(folder),
            default_block_size=BLOCK,
            default_cache_type="blockcache",
            config_kwargs={"retries": {"mode": "standard", "max_attempts": 6}},
        ),
    )


def is_remote(path: object) -> bool:
    return not isinstance(path, Path | bytes)


@contextmanager
def as_os_errors(path: object) -> Iterator[None]:
    """S3's client has errors of its own, for a server that is down or credentials that are missing."""
    if not is_remote(path):
        yield
        return
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from error


def reason_of(error: OSError) -> str:
    text = error.strerror or ("no such file" if isinstance(error, FileNotFoundError) else str(error))
    return text[:1].lower() + text[1:]
