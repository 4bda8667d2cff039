"""Buckets on S3 and compatible stores: with the user's credentials, anonymously, or with the requester paying."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

from retrieval.errors import DatasetError
from retrieval.remote.file import CONNECTIONS, RemoteFile

_ACCESS_HINT = (
    "For a public bucket set AWS_NO_SIGN_REQUEST=YES. "
    "For a requester-pays bucket, which bills your AWS account, set AWS_REQUEST_PAYER=requester"
)


def bucket_path(address: str) -> Path:
    """An s3:// address as an object that behaves like a Path. The two variables that it reads are GDAL's too."""
    # The address is stored in the collection, so it must hold no secret.
    if not re.fullmatch(r"s3://[\w.-]+(/[^?]*)?", address):
        raise DatasetError("Give a bucket as s3://bucket/prefix. Credentials come from AWS's usual settings.")
    try:
        import s3fs  # noqa: F401
        from upath import UPath
    except ImportError as error:
        raise DatasetError("Reading from S3 needs skyseek's `s3` extra.") from error
    requester_pays = os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester"
    unsigned = os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")
    settings = tuple(sorted((name, value) for name, value in os.environ.items() if name.startswith("AWS_")))
    path = UPath(
        address,
        anon=unsigned or not (requester_pays or _has_credentials(settings)),
        requester_pays=requester_pays,
        default_block_size=2**18,
        default_cache_type="blockcache",
        config_kwargs={"retries": {"mode": "standard", "max_attempts": 6}, "max_pool_connections": 4 * CONNECTIONS},
    )
    return cast(Path, path)


@cache
def _has_credentials(settings: object) -> bool:
    """Looking takes up to two seconds, so it is done once for each state of AWS's environment variables."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return Session().get_credentials() is not None
    except BotoCoreError:  # Such as a profile that does not exist, which the first request will report.
        return True


@contextmanager
def translate_errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except PermissionError as error:
        raise OSError(errno.EACCES, f"access denied. {_ACCESS_HINT}") from error
    except (BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from error


class S3File(RemoteFile):
    def __init__(self, path: Any, about: Mapping[str, Any] | None = None) -> None:
        """`about` is the object's entry in a listing, which saves a request."""
        self._path = path
        with translate_errors():
            about = about or path.fs.info(path.path, refresh=True)
        super().__init__(str(path), about["size"], f"{about['size']}:{about.get('ETag')}")

    def fetch(self, start: int, end: int) -> bytes:
        with translate_errors():
            return bytes(self._path.fs.cat_file(self._path.path, start=start, end=end))


def namesakes(path: Any) -> dict[str, S3File]:
    """The objects that differ from this one only after its stem, such as its sidecars, by what follows the stem."""
    with translate_errors():
        found = path.fs.find(path.parent.path, prefix=f"{path.stem}.", detail=True)
    names = {key[len(path.parent.path.rstrip("/")) + 1 :]: about for key, about in found.items()}
    return {
        name[len(path.stem) :]: S3File(path.parent / name, about) for name, about in names.items() if "/" not in name
    }
