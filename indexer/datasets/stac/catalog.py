"""Finding the items of a STAC source: one item, a static catalogue or collection, or an API."""

import errno
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from indexer.datasets.stac.narrowing import Json, Narrowing
from indexer.parallel import ordered_map
from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.location import is_url, reason_of, without_secrets
from retrieval.remote.assets import open_object, read_json
from retrieval.remote.file import CONNECTIONS


class Item(NamedTuple):
    content: Json
    base: str
    """The address that its relative links start from."""
    url: str | None
    """Where it can be read again."""


class Unread(NamedTuple):
    """A document that a catalogue links to and that could not be read."""

    address: str
    reason: str


def is_search_url(url: str) -> bool:
    return is_url(url) and without_secrets(url).rstrip("/").endswith(("/search", "/items"))


def find_items(address: str, narrowing: Narrowing) -> Iterator[Item | Unread]:
    """An API is asked to narrow its answer, but may give more. Raises OSError if the source itself cannot be read."""
    if is_search_url(address):
        yield from _search(address, "GET", narrowing)
        return
    document, base = _read(address)
    if document.get("type") == "FeatureCollection":
        is_paged = is_url(base) and _links(document, "next")
        yield from _search(address, "GET", narrowing) if is_paged else _features(document, base)
    elif "assets" not in document and not ("links" in document and {"stac_version", "conformsTo"} & set(document)):
        raise OSError("it is JSON, but not a STAC item, collection, catalogue or search")
    else:
        yield from _crawl(document, base, narrowing)


def resolve(base: str, href: str) -> str:
    """The address that a link or an asset names. Raises PermissionError unless skyseek may read it."""
    is_base_remote = "://" in base
    if is_base_remote:  # urljoin does not know that s3:// addresses have paths.
        address = urljoin(base.replace("s3://", "ftp://", 1) if base.startswith("s3://") else base, href)
        address = address.replace("ftp://", "s3://", 1) if base.startswith("s3://") and "://" not in href else address
    else:
        address = href
    if is_url(address) or address.startswith("s3://"):
        return address
    if is_base_remote or ("://" in href and not href.startswith("file://")) or href.startswith("/vsi"):
        kind = "a remote catalogue" if is_base_remote else "a catalogue"
        raise PermissionError(errno.EPERM, f"{kind} may name only http(s) and s3 addresses, not {_public(href)}")
    path = url2pathname(urlsplit(href).path) if href.startswith("file://") else href
    return os.path.normpath(Path(base).parent / path)


def _crawl(root: Json, base: str, narrowing: Narrowing) -> Iterator[Item | Unread]:
    """Follow `child` and `item` links, a level at a time and several documents at once."""
    seen = {without_secrets(base)}
    level: Iterator[tuple[Json, str] | Unread] = iter([(root, base)])
    while True:
        addresses = []
        for entry in level:
            if isinstance(entry, Unread):
                yield entry
            elif entry[0].get("type") == "Feature":
                yield Item(*entry, entry[1])
            elif search := _api_search(*entry, narrowing):
                yield from search
            else:
                for link in _links(entry[0], "child", "item"):
                    try:
                        address = resolve(entry[1], link["href"])
                    except (OSError, ValueError) as error:
                        yield Unread(_public(link["href"]), _reason(error))
                        continue
                    if address not in seen:
                        seen.add(address)
                        addresses.append(address)
        if len(seen) > limits.STAC_ITEMS:
            raise too_many_items(base)
        if not addresses:
            return
        level = ordered_map(_read_linked, addresses, CONNECTIONS)


def _api_search(document: Json, base: str, narrowing: Narrowing) -> Iterator[Item] | None:
    """The items of an API's landing page or collection. None for a static document."""
    is_collection = document.get("type") == "Collection" or "extent" in document
    if not is_url(base) or _links(document, "item"):
        return None
    items = _links(document, "items")
    root, root_base = document, base
    if is_collection and (items or not _links(document, "child")) and (roots := _links(document, "root")):
        root, root_base = _read(resolve(base, roots[0]["href"]))
    searches = {
        link.get("method", "GET").upper(): link["href"]
        for link in _links(root, "search")
        if "json" in link.get("type", "json")
    }
    if searches:
        method = "POST" if "POST" in searches else "GET"
        collection = document.get("id") if is_collection else None
        return _search(resolve(root_base, searches[method]), method, narrowing, collection, root.get("conformsTo", []))
    return _search(resolve(base, items[0]["href"]), "GET", narrowing) if items else None


def _search(
    url: str, method: str, narrowing: Narrowing, collection: str | None = None, conformance: Any = ()
) -> Iterator[Item]:
    try:
        from indexer.datasets.stac.api import search_pages
    except ImportError as error:
        raise DatasetError("Searching a STAC API needs pystac-client: install skyseek's `stac` extra.") from error
    for page in search_pages(url, method, narrowing, collection, conformance):
        if int(page.get("numberMatched") or (page.get("context") or {}).get("matched") or 0) > limits.STAC_ITEMS:
            raise too_many_items(url)
        yield from _features(page, url)


def _features(page: Json, base: str) -> Iterator[Item]:
    for feature in page["features"]:
        own = next((urljoin(base, link["href"]) for link in _links(feature, "self")), "")
        yield Item(feature, own, own) if is_url(own) else Item(feature, base, None)


def too_many_items(address: str) -> DatasetError:
    return DatasetError(
        f"{without_secrets(address)} has over {limits.STAC_ITEMS:,} items. "
        "Name one of its collections, or narrow an API with --bbox, --after and --before."
    )


def _links(document: Any, *relations: str) -> list[Json]:
    links = document.get("links") if isinstance(document, dict) else None
    usable = (link for link in links if isinstance(link, dict)) if isinstance(links, list) else ()
    return [link for link in usable if link.get("rel") in relations and isinstance(link.get("href"), str)]


def _read_linked(address: str) -> tuple[Json, str] | Unread:
    try:
        return _read(address)
    except OSError as error:
        return Unread(without_secrets(address), _reason(error))


def _read(address: str) -> tuple[Json, str]:
    if is_url(address):
        document, address = read_json(address)
    else:
        file = open_object(address) if address.startswith("s3://") else None
        if (file.size if file else os.path.getsize(address)) > limits.STAC_DOCUMENT_BYTES:
            raise OSError(f"it is over the limit of {limits.STAC_DOCUMENT_BYTES // 2**20} MiB")
        try:
            document = json.loads(file.read(0, file.size) if file else Path(address).read_bytes())
        except (ValueError, RecursionError) as error:
            raise OSError("it is not valid JSON") from error
    if not isinstance(document, dict):
        raise OSError("it is JSON, but not a STAC document")
    return document, address


def _public(href: str) -> str:
    return without_secrets(href).partition("?")[0]


def _reason(error: Exception) -> str:
    return reason_of(error) if isinstance(error, OSError) else "it is not a valid address"
