"""Where imagery lies: a folder on disk, a prefix in an S3 bucket, or the images that a URL or a STAC source lists.

Each kind of root gives one of its images as `root / path`, which `open_image` takes.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast
from urllib.parse import urlsplit, urlunsplit

from retrieval.errors import DatasetError

_URL = re.compile(r"https?://", re.I)


@dataclass(frozen=True, repr=False)
class Asset:
    """One image of a URL or STAC source."""

    name: str
    addresses: tuple[str, ...]
    """One file, or the files to show as red, green and blue."""
    bands: Sequence[int] | None = None
    """Where red, green and blue are in one file, if its STAC item says."""
    date: str | None = None
    bbox: tuple[float, float, float, float] | None = None
    """The area to index. Tiles outside it are not fetched."""
    item_url: str | None = None
    """If the addresses are signed, the STAC item that gives them afresh."""

    def stored(self) -> dict[str, Any]:
        """What a collection keeps in order to read the image again. It holds no secret."""
        addresses = [without_secrets(address) for address in self.addresses]
        return {"addresses": addresses, "bands": self.bands and list(self.bands), "item_url": self.item_url}

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class AssetRoot:
    """A URL or STAC source, standing where a folder does."""

    address: str
    """Without secrets."""
    assets: Mapping[str, Asset] = field(default_factory=dict, compare=False)
    signed_url: str | None = field(default=None, compare=False)
    """The URL of a single image as the user gave it, signature included."""

    def __truediv__(self, path: str) -> Asset:
        return self.assets.get(path) or Asset(path, (self.signed_url or self.address,))

    def is_dir(self) -> bool:
        return True

    def absolute(self) -> Self:
        return self

    def resolve(self) -> Self:
        return self

    def __repr__(self) -> str:
        return self.address


def locate(source: str | Path, assets: Mapping[str, Any] | None = None) -> Path:
    """The root that `source` names. `assets` is what `stored_assets` gave for it."""
    address = str(source)
    if assets:
        found = {
            path: Asset(path, tuple(stored["addresses"]), stored["bands"], item_url=stored["item_url"])
            for path, stored in assets.items()
        }
        return cast(Path, AssetRoot(address, found))
    if is_url(address):
        return cast(Path, AssetRoot(without_secrets(address), signed_url=address))
    if address.startswith("s3://"):
        from retrieval.remote.s3 import bucket_path

        return bucket_path(address)
    if scheme := re.match(r"(\w{2,})://", address):
        raise DatasetError(f"{scheme[1]}:// is not supported. Give a folder, a file, s3:// or an http(s) URL.")
    return Path(source)


def stored_assets(root: Path) -> dict[str, Any] | None:
    """What `locate` needs, beside its address, to find the images of this root again. None for a folder."""
    return {path: asset.stored() for path, asset in root.assets.items()} if isinstance(root, AssetRoot) else None


def is_url(address: str) -> bool:
    return bool(_URL.match(address))


def is_remote(path: object) -> bool:
    return not isinstance(path, Path | bytes)


def without_secrets(address: str) -> str:
    """A URL without its user, password and query, since any parameter may be a signature or a key."""
    if "://" not in address:
        return address
    try:
        parts = urlsplit(address)
    except ValueError:
        return "an invalid URL"
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


@contextmanager
def as_os_errors(path: object) -> Iterator[None]:
    """S3's client has errors of its own, for a server that is down or credentials that are missing."""
    if getattr(path, "protocol", None) != "s3":
        yield
        return
    from retrieval.remote.s3 import translate_errors

    with translate_errors():
        yield


def reason_of(error: OSError) -> str:
    text = error.strerror or ("no such file" if isinstance(error, FileNotFoundError) else str(error))
    return text[:1].lower() + text[1:] if text[1:2].islower() else text
