"""Listing whatever `index` is given: a folder, a file, a bucket, an image's URL or a STAC source."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast
from urllib.parse import unquote, urlsplit

from indexer.datasets.stac.narrowing import Narrowing
from indexer.datasets.walk import Listing, walk
from retrieval.errors import DatasetError
from retrieval.imagery.formats import HEADER_BYTES, suffix_of
from retrieval.location import Asset, AssetRoot, is_remote, is_url, locate, reason_of, without_secrets
from retrieval.terminal import log

STAC_SUFFIXES = (".json", ".geojson")


def list_source(source: str | Path, narrowing: Narrowing, bands: Sequence[int] | None = None) -> Listing:
    """`bands` matters to a STAC source that has a file for each band."""
    address = str(source)
    if is_url(address):
        listing = _list_url(address)
    else:
        root = locate(source)
        is_stac = suffix_of(address) in STAC_SUFFIXES and (is_remote(root) or root.is_file())
        address = address if is_remote(root) else str(root.resolve())
        listing = None if is_stac else walk(root)
    if listing is None:
        from indexer.datasets.stac.listing import list_stac

        return list_stac(address, narrowing, bands)
    if narrowing.is_set:
        raise DatasetError(
            f"--bbox, --after, --before and --max-cloud narrow a STAC source, and {without_secrets(str(source))} is "
            "not one. Index all of it without them, in a new collection if this one has them, and filter the search."
        )
    return listing


def _list_url(url: str) -> Listing | None:
    """The one image at a URL, or None if a STAC document is there."""
    from indexer.datasets.stac.catalog import is_search_url
    from retrieval.remote import http

    http.forget_files()
    if is_search_url(url) or suffix_of(without_secrets(url)) in STAC_SUFFIXES:
        return None
    try:
        file = http.HttpFile(url, HEADER_BYTES)
    except OSError as error:
        raise DatasetError(f"{without_secrets(url)} cannot be read: {reason_of(error)}.") from error
    if file.header.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return None
    if url != without_secrets(url):
        log.info("The URL's query and password are not stored. If the server needs them, `serve` needs --folder URL.")
    name = unquote(urlsplit(url).path).rpartition("/")[2].lstrip(".") or "image"
    root = AssetRoot(without_secrets(url), {name: Asset(name, (url,))})
    return Listing(cast(Path, root), {name: file.stamp})
