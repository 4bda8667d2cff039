"""Opening the files of an image that a URL or a STAC source lists."""

import json
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from cachetools import TTLCache, cached

from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.location import Asset, is_url, without_secrets
from retrieval.remote import http
from retrieval.remote.file import RemoteFile
from retrieval.remote.s3 import S3File, bucket_path


def open_files(asset: Asset) -> list[Path | RemoteFile]:
    """Raises OSError."""
    is_signed = any(address != without_secrets(address) for address in asset.addresses)
    if is_signed or not asset.item_url:
        try:
            return [_open(address) for address in asset.addresses]
        except PermissionError:
            if not asset.item_url:
                raise
    signed = _signed_addresses(asset.item_url)
    return [_open(signed.get(without_secrets(address), address)) for address in asset.addresses]


def read_json(url: str, method: str = "GET", **options: Any) -> tuple[Any, str]:
    """A JSON document, and the URL that it came from after any redirect. Raises OSError."""
    body, final_url = http.request(
        url, lambda response: (http.read_body(response, limits.STAC_DOCUMENT_BYTES), response.url), method, **options
    )
    try:
        return json.loads(body), final_url
    except (ValueError, RecursionError) as error:
        raise OSError("the response is not valid JSON") from error


def open_object(address: str) -> S3File:
    """Raises OSError, so that one bad s3:// address in a catalogue costs only its own item."""
    try:
        return S3File(bucket_path(address))
    except DatasetError as error:
        raise OSError(str(error).rstrip(".")) from error


def _open(address: str) -> Path | RemoteFile:
    if is_url(address):
        return http.open_url(address)
    return open_object(address) if address.startswith("s3://") else Path(address)


@cached(TTLCache(1024, ttl=60), condition=threading.Condition())
def _signed_addresses(item_url: str) -> dict[str, str]:
    """The current address of each of an item's assets, by its address without the signature."""
    item, base = read_json(item_url)
    try:
        addresses = [urljoin(base, asset["href"]) for asset in item["assets"].values()]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise OSError(f"{item_url} is no longer a STAC item") from error
    return {without_secrets(address): address for address in addresses if is_url(address)}
