"""Choosing which of a STAC item's assets show it in colour."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from indexer.datasets.stac.narrowing import Json
from retrieval.imagery.formats import IMAGE_SUFFIXES, suffix_of
from retrieval.imagery.products import true_colour_bands

COLOURS = ("red", "green", "blue")
_TRUE_COLOUR_KEY = re.compile(r"visual|tci|true[-_ ]?colou?r|rgb", re.I)
_NUMBERED = re.compile(r"(?:[a-z]+_)?(?:b|band)0*(\d+)(?:_\d+m)?", re.I)
_NOT_IMAGERY = re.compile(r"thumb|preview|overview|browse|metadata|mask|cloud|(?<![a-z])(?:qa|udm|scl)(?![a-z])", re.I)
_MEDIA_TYPES = ("tiff", "jp2", "png", "jpeg", "webp")
"""Those that can be read by window come first."""


class Choice(NamedTuple):
    assets: list[Json]
    """One, or those to show as red, green and blue."""
    bands: tuple[int, ...] | None = None
    """For one asset, where the item says that its red, green and blue are."""


def choose_assets(item: Json, bands: Sequence[int] | None) -> Choice:
    """Raises LookupError, with the reason, if the item has nothing to show."""
    images = {key: asset for key, asset in sorted(item["assets"].items(), key=_preference) if _is_image(key, asset)}
    single = {key: asset for key, asset in images.items() if len(_band_list(asset)) <= 1 and not _is_visual(key, asset)}
    numbered: dict[int, Json] = {}
    coloured: dict[str, Json] = {}
    for key, asset in single.items():
        for name in (*_band_fields(asset, "name", "common_name", "eo:common_name"), key.lower()):
            coloured.setdefault(name, asset)
            if match := _NUMBERED.fullmatch(name):
                numbered.setdefault(int(match[1]), asset)
    if bands and len(numbered) > 1:
        if missing := [number for number in bands if number not in numbered]:
            raise LookupError(f"--bands asks for band {missing[0]}, and the item has no asset for it")
        return Choice([numbered[number] for number in bands] * (3 // len(bands)))
    stacks = [asset for asset in images.values() if len(_band_list(asset)) >= max(bands or [3])]
    visuals = [asset for key, asset in images.items() if _is_visual(key, asset)]
    if visuals and not (bands and stacks):
        return Choice(visuals[:1])
    if all(colour in coloured for colour in COLOURS):
        return Choice([coloured[colour] for colour in COLOURS])
    wanted = true_colour_bands(f"{item['id']} {item['properties'].get('platform', '')}")
    if all(number in numbered for number in wanted):
        return Choice([numbered[number] for number in wanted])
    if stacks:
        stack = max(stacks, key=lambda asset: len(_band_list(asset)))
        names = [str(band.get("common_name") or band.get("eo:common_name")) for band in _band_list(stack)]
        return Choice([stack], tuple(names.index(name) + 1 for name in COLOURS) if set(COLOURS) <= set(names) else None)
    if len(numbered) > 1 or not images:
        raise LookupError("the item has no true-colour asset, and no red, green and blue ones")
    return Choice(
        [next((images[key] for key in ("image", "data", "analytic") if key in images), next(iter(images.values())))]
    )


def _is_image(key: str, asset: Json) -> bool:
    if not _is_visual(key, asset) and _NOT_IMAGERY.search(" ".join([key, *asset.get("roles", [])])):
        return False
    media_type = str(asset.get("type", ""))
    is_image_type = media_type.startswith("image/") and any(name in media_type for name in _MEDIA_TYPES)
    return is_image_type or _suffix(asset) in IMAGE_SUFFIXES


def _is_visual(key: str, asset: Json) -> bool:
    roles = asset.get("roles", [])
    is_named = _TRUE_COLOUR_KEY.match(key) and "thumbnail" not in roles
    is_preview = _NOT_IMAGERY.search(" ".join([key, *roles]))
    return bool(is_named or ("visual" in roles and not is_preview and len(_band_list(asset)) != 1))


def _preference(entry: tuple[str, Json]) -> tuple[Any, ...]:
    """A format with windows, then HTTP, which needs no credentials, then the finest resolution."""
    key, asset = entry
    described = f"{asset.get('type', '')} {_suffix(asset)}f"
    rank = next((rank for rank, name in enumerate(_MEDIA_TYPES) if name in described), len(_MEDIA_TYPES))
    in_key = re.search(r"(\d+)m$", key)
    return rank, asset["href"].startswith("s3://"), float(asset.get("gsd") or (in_key[1] if in_key else 0))


def _suffix(asset: Json) -> str:
    return suffix_of(asset["href"].partition("?")[0])


def _band_list(asset: Json) -> list[Json]:
    """STAC 1.0 has these under the eo extension."""
    bands = asset.get("eo:bands") or asset.get("bands") or []
    return [band for band in bands if isinstance(band, dict)]


def _band_fields(asset: Json, *fields: str) -> list[str]:
    return [str(band[field]).lower() for band in _band_list(asset) for field in fields if band.get(field)]
