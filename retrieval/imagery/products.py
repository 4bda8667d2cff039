"""Sentinel-2 and Landsat products, which store one scene as a file to a band."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from retrieval.errors import ImageError

_BAND = re.compile(r"(?P<before>(?:.*[_.-])?B)(?P<number>\d\d?|8A)(?P<after>(?:_\d\dm)?\.(?:jp2|tiff?))", re.I)
_EARLY_LANDSAT = re.compile(r"L[ET]0?[457]", re.I)
_PRODUCT_LAYER = re.compile(
    r"(?:^|[_.-])(?:B\d\d?|B8A|B?QA|MSK|SCL|AOT|WVP|TCI|PVI|CLD|SNW|ST|[SV][AZ]A|Fmask|thumb)(?:[_.-]|$)", re.I
)


def band_files(red: Path, bands: Sequence[int] | None) -> list[Path] | None:
    """The files to show as red, green and blue, if `red` is the red band of a product."""
    colours = _colour_names(red.name)
    if not colours or not all(red.with_name(name).exists() for name in colours):
        return None
    files = [red.with_name(name) for name in ([_band_name(red.name, n) for n in bands] if bands else colours)]
    if missing := [file.name for file in files if not file.exists()]:
        raise ImageError(red, f"--bands needs {missing[0]}, which is not beside it")
    return files


def group_products(paths: Collection[str]) -> dict[str, list[str]]:
    """Each product's red band, with the other files of the product: bands, masks and previews."""
    reds: dict[str, dict[str, str]] = defaultdict(dict)
    named = (path for path in paths if _PRODUCT_LAYER.search(path.rpartition("/")[2]))
    layers = [PurePosixPath(path) for path in sorted(named)]
    for layer in layers:
        colours = _colour_names(layer.name)
        if colours and all(str(layer.with_name(name)) in paths for name in colours):
            # Sorted, so that of one product's resolutions the finest comes first and stays.
            reds[_home(layer)].setdefault(_scene_name(layer.name), str(layer))
    products: dict[str, list[str]] = {red: [] for scenes in reds.values() for red in scenes.values()}
    for layer in layers:
        scenes = reds.get(_home(layer), {})
        owners = [red for name, red in scenes.items() if layer.name.startswith(name) or "QI_DATA" in layer.parts]
        if owners and str(layer) not in products:
            products[owners[-1]].append(str(layer))
    return products


def _colour_names(name: str) -> list[str]:
    match = _BAND.fullmatch(name)
    colours = (3, 2, 1) if _EARLY_LANDSAT.match(name) else (4, 3, 2)
    is_red = match and match["number"].lstrip("0") == str(colours[0])
    return [_band_name(name, number) for number in colours] if is_red else []


def _band_name(red: str, number: int) -> str:
    return _BAND.sub(lambda match: f"{match['before']}{number:0{len(match['number'])}}{match['after']}", red)


def _scene_name(red: str) -> str:
    return re.sub(r"(?:SR_)?B$", "", _BAND.sub(r"\g<before>", red), flags=re.I)


def _home(path: PurePosixPath) -> str:
    """The folder that holds a whole product, above Sentinel-2's folders for each resolution and for masks."""
    return re.sub(r"(?:^|/)(?:IMG_DATA|QI_DATA|R\d\dm|qi)(?:/.*)?$", "", str(path.parent)) or "."
