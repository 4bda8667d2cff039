"""A STAC source as a listing: one image for each item."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from indexer.datasets.stac.assets import choose_assets
from indexer.datasets.stac.catalog import Item, Unread, find_items, resolve, too_many_items
from indexer.datasets.stac.narrowing import Json, Narrowing, days_of
from indexer.datasets.walk import Listing, file_stamp
from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.location import Asset, AssetRoot, is_url, reason_of, without_secrets
from retrieval.remote.http import forget_files
from retrieval.terminal import counted, log

_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)
"""What JSON of the wrong shape raises."""


def list_stac(address: str, narrowing: Narrowing, bands: Sequence[int] | None) -> Listing:
    """No asset is requested here, so a rerun fetches nothing of the items that it already has."""
    forget_files()
    assets: dict[str, Asset] = {}
    listing = Listing(cast(Path, root := AssetRoot(without_secrets(address), assets)))
    try:
        for number, found in enumerate(find_items(address, narrowing), 1):
            if number > limits.STAC_ITEMS:
                raise too_many_items(address)
            if isinstance(found, Unread):
                listing.unreadable[found.address] = found.reason
                # It is not known which images that document stood for, so the whole source counts as unlisted.
                listing.unreadable[""] = "part of the catalogue could not be read, so no image was dropped"
                continue
            path = f"item {number}"
            try:
                path = _path_of(found.content)
                if narrowing.admits(found.content):
                    asset, stamp = _asset_of(found, path, narrowing, bands)
                    if path in assets and assets[path].stored()["addresses"] != asset.stored()["addresses"]:
                        path += f"~{_digest(asset.stored()['addresses'])[:8]}"  # Two items share an id.
                    assets[path], listing.images[path] = asset, stamp
            except _MALFORMED as error:
                listing.unreadable[path] = f"not a valid STAC item ({type(error).__name__})"
            except (LookupError, OSError) as error:
                listing.unreadable[path] = reason_of(error) if isinstance(error, OSError) else str(error)
    except (OSError, *_MALFORMED) as error:
        reason = reason_of(error) if isinstance(error, OSError) else "it is not valid STAC"
        raise DatasetError(f"{root} cannot be listed: {reason}. Nothing was changed.") from error
    if not listing.images and not listing.unreadable:
        advice = " that match. Widen --bbox, --after, --before or --max-cloud" if narrowing.is_set else ""
        raise DatasetError(f"{root} has no STAC items{advice}. Nothing was changed.")
    log.info("Found %s.", counted(len(listing.images), "STAC item"))
    listing.images = dict(sorted(listing.images.items()))
    return listing


def _path_of(item: Json) -> str:
    """The collection and the id, as a relative path that stays inside its root."""
    name = f"{item.get('collection') or ''}/{item['id']}".encode(errors="replace").decode().replace("\\", "/")
    return "/".join(part for part in name.split("/") if part.strip(".")) or "item"


def _asset_of(item: Item, path: str, narrowing: Narrowing, bands: Sequence[int] | None) -> tuple[Asset, str]:
    """The image, and a stamp that changes when its files or the part of it to index do."""
    choice = choose_assets(item.content, bands)
    addresses = tuple(resolve(item.base, asset["href"]) for asset in choice.assets)
    public = [without_secrets(address) for address in addresses]
    can_be_signed_again = list(addresses) != public and item.url and is_url(item.url)
    asset = Asset(
        path,
        addresses,
        bands=choice.bands,
        date=days_of(item.content)[0],
        bbox=narrowing.bbox if narrowing.cuts(item.content) else None,
        item_url=without_secrets(item.url) if item.url and can_be_signed_again else None,
    )
    versions = [[one.get(key) for key in ("file:checksum", "file:size", "updated")] for one in choice.assets]
    local = [file_stamp(os.stat(address)) for address in addresses if "://" not in address]
    updated = item.content["properties"].get("updated")
    return asset, _digest(public, versions, local, updated, asset.bands, asset.date, asset.bbox)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]
