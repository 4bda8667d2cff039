"""Satellite products, such as Sentinel-2's and Landsat's, which store one scene as a file for each band."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from retrieval.errors import ImageError

_BAND_FILE = re.compile(
    r"(?P<prefix>(?:.*[_.-])?)(?P<letter>B|band_?)(?P<number>\d\d?)"
    r"(?P<resolution>(?:_\d\dm)?)(?P<suffix>\.(?:jp2|tiff?))",
    re.I,
)
_MISSION_NAME = re.compile(r"L[COTEM]0\d_\w{4}_\d{6}_|L[COTEM]\d{14}|T\d\d[A-Z]{3}_\d{8}T|S2[A-D]_|HLS\.", re.I)
_EARLY_LANDSAT = re.compile(r"(?<![a-z\d])(?:L[ET]0?[457](?:\D|\d{13})|L[457](?![a-z\d])|landsat[ _-]?0?[457]\b)", re.I)
_MASK = re.compile(r"(?:^|/)QI_DATA/[^/]*$|(?:^|/)MSK_[A-Z]{6}_[^/]*$|_(?:GM_B\d\w*|QA_PIXEL|QA_RADSAT|BQA)\.\w+$")
# What follows the scene's name in the name of any other layer of the product.
_LAYER = re.compile(
    r"(?:(?:SR|ST|GM|TOA|BT)_)?(?:B|band_?)(?:\d\d?|8A)(?:_VCID_\d|_\d\dm|_[a-z]*(?:azimuth|zenith))?"
    r"|(?:SR|ST)_\w+|\w*QA\w*|(?:MSK|CLD|SNW)\w*|(?:SCL|AOT|WVP|TCI|PVI)(?:_\d\dm)?|[SV][AZ]A|Fmask|thumb\w*|",
    re.I,
)
_PRODUCT_SUBFOLDER = re.compile(r"(?:^|/)(?:IMG_DATA|QI_DATA|R\d\dm|qi|gap_mask)(?:/.*)?$")
_SAFE_DECORATION = re.compile(r"(?P<safe>(?:.*/)?)(?:HTML/[^/]*|[^/]*-ql\.jpg)")
_RESOLUTIONS = ("10m", "20m", "60m")


def true_colour_bands(sensor: str) -> tuple[int, int, int]:
    """The numbers of the red, green and blue bands, given a file name or a sensor's name."""
    return (3, 2, 1) if _EARLY_LANDSAT.search(sensor.replace("_", " ")) else (4, 3, 2)


def is_mission_name(name: str) -> bool:
    return bool(_MISSION_NAME.search(name))


def is_product_mask(path: str) -> bool:
    return ("QA" in path or "_DATA/" in path or "MSK_" in path or "_GM_" in path) and bool(_MASK.search(path))


def band_files(red: Path, bands: Sequence[int] | None) -> list[Path] | None:
    """The files to show as red, green and blue, if `red` is the red band of a product."""
    names = _colour_names(red.name)
    if not names or not all(red.with_name(name).exists() for name in names) or not _are_bands(red, names):
        return None
    return [_find_band(red, number) for number in bands] if bands else [red.with_name(name) for name in names]


def group_products(root: Path, paths: Collection[str]) -> dict[str, list[str]]:
    """Each product's red band, with the other files of the product: bands, masks and previews."""
    scenes: dict[str, dict[str, str]] = defaultdict(dict)
    for path in sorted(path for path in paths if path[-4:].lower() in (".tif", "tiff", ".jp2")):
        folder, slash, name = path.rpartition("/")
        names = [] if is_product_mask(path) else _colour_names(name)
        if names and all(folder + slash + other in paths for other in names) and _are_bands(root / path, names):
            # The paths are sorted, so a product's finest resolution comes first and stays.
            scenes[_product_folder(path)].setdefault(_scene_name(name), path)
    products: dict[str, list[str]] = {red: [] for reds in scenes.values() for red in reds.values()}
    in_safe = {red.partition("GRANULE/")[0]: red for red in products if "GRANULE/" in red}
    for path in sorted(paths) if products else ():
        if path in products:
            continue
        if (decoration := _SAFE_DECORATION.fullmatch(path)) and decoration["safe"] in in_safe:
            products[in_safe[decoration["safe"]]].append(path)
        elif red := _owner(path, scenes.get(_product_folder(path), {})):
            products[red].append(path)
    return products


def _colour_names(name: str) -> list[str]:
    """The names of the red, green and blue files, if `name` could be the red one."""
    if not (match := _BAND_FILE.fullmatch(name)) or int(match["number"]) != (colours := true_colour_bands(name))[0]:
        return []
    return [_band_name(match, number) for number in colours]


def _band_name(red: re.Match[str], number: int) -> str:
    return f"{red['prefix']}{red['letter']}{number:0{len(red['number'])}}{red['resolution']}{red['suffix']}"


def _are_bands(red: Path, names: Sequence[str]) -> bool:
    """B2, B3 and B4 may also be cells of a map grid. Bands have one layer each and cover the same ground."""
    if is_mission_name(red.name):
        return True
    from retrieval.imagery.gdal import open_dataset

    grids = []
    try:
        for name in names:
            with open_dataset(red.with_name(name)) as dataset:
                grids.append((dataset.count, dataset.crs, tuple(dataset.bounds)))
    except ImageError:
        return False
    count, crs, _ = grids[0]
    if count > 1 or any(grid != grids[0] for grid in grids):
        return False
    other_rows = (_BAND_FILE.sub(rf"\g<prefix>{row}\g<number>\g<suffix>", red.name) for row in "ACac")
    return bool(crs) or not any(red.with_name(name).exists() for name in other_rows)


def _find_band(red: Path, number: int) -> Path:
    candidates = list(_band_candidates(red, number))
    if found := next((path for path in candidates if path.exists()), None):
        return found
    raise ImageError(red, f"--bands asks for band {number}, and the product has no {candidates[0].name}")


def _band_candidates(red: Path, number: int) -> Iterator[Path]:
    match = _BAND_FILE.fullmatch(red.name)
    assert match
    yield red.with_name(name := _band_name(match, number))
    yield red.with_name(name.replace("_SR_B", "_ST_B"))  # Landsat's thermal band.
    own = match["resolution"][1:]
    for resolution in _RESOLUTIONS if own or red.parent.name[1:] in _RESOLUTIONS else ():
        folder = red.parent.with_name(f"R{resolution}") if red.parent.name[1:] in _RESOLUTIONS else red.parent
        yield folder / (name.replace(f"_{own}.", f"_{resolution}.") if own else name)


def _owner(path: str, scenes: dict[str, str]) -> str | None:
    """The red band of the product that `path` is a layer of, among the scenes of its folder."""
    stem = path.rpartition("/")[2].rpartition(".")[0]
    separators = [match.end() for match in re.finditer(r"[_.-]", f"{stem}_")]
    for end in reversed([0, *separators]):
        if (red := scenes.get(f"{stem}_"[:end])) and _LAYER.fullmatch(stem[end:]):
            return red
    is_quality_file = "QI_DATA/" in path or "/qi/" in f"/{path}" or stem.startswith("MSK_")
    return next(iter(scenes.values()), None) if is_quality_file else None


def _scene_name(red: str) -> str:
    return re.sub(r"(?:SR|TOA)_$", "", _BAND_FILE.sub(r"\g<prefix>", red), flags=re.I)


def _product_folder(path: str) -> str:
    """The folder that holds a whole product, above Sentinel-2's folders for each resolution and for masks."""
    return _PRODUCT_SUBFOLDER.sub("", path.rpartition("/")[0])
