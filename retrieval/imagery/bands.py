"""Choosing which bands of a raster to show as red, green and blue."""

import re
from typing import Any, NamedTuple

from rasterio.enums import ColorInterp

from retrieval.imagery.products import is_mission_name, true_colour_bands

COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
WAVELENGTHS = (660, 560, 480)
"""Of red, green and blue, in nanometres."""
WAVELENGTH_TOLERANCE = 45
SENTINEL_2_BAND_COUNTS = (12, 13)

_NUMBERED = re.compile(r"(?:.*[\W_])?(?:b|band[ _]?)0*(\d\d?)(?:[\W_].*)?")
_SENSOR_TAG = re.compile(r"spacecraft|satellite|sensor|platform|product_id|scene_id", re.I)


class BandChoice(NamedTuple):
    bands: list[int]
    """Three bands, or one to show in grey, counting from 1."""
    is_guess: bool = False


def choose_bands(dataset: Any, name: str) -> BandChoice:
    """By the bands' names, wavelengths or colour tags, or else by the sensor and the number of bands."""
    tags = list(dataset.colorinterp)
    count = dataset.count - (tags[-1] == ColorInterp.alpha)
    if count < 3:
        return BandChoice([1])
    names = [(description or "").lower() for description in dataset.descriptions]
    if bands := _by_colour_names(names):
        return BandChoice(bands)
    is_tagged = all(colour in tags for colour in COLOURS)
    if (any(names) or not is_tagged) and (bands := _by_wavelengths(dataset)):
        return BandChoice(bands)
    sensor = " ".join([name, *(value for key, value in dataset.tags().items() if _SENSOR_TAG.search(key))])
    if choice := _by_band_numbers(names, sensor):
        return choice
    if is_tagged:
        return BandChoice([tags.index(colour) + 1 for colour in COLOURS])
    if count >= 6 and (true_colour_bands(sensor) == (3, 2, 1) or is_mission_name(name)):
        return BandChoice(list(true_colour_bands(sensor)), is_guess=True)
    return BandChoice([4, 3, 2] if count in SENTINEL_2_BAND_COUNTS else [1, 2, 3], is_guess=count > 3)


def _by_colour_names(names: list[str]) -> list[int] | None:
    words = [set(re.findall(r"[a-z]+", name)) for name in names]
    others = {"edge", "infra", "near", "coastal", "ultra", "deep"}
    bands = [
        next((band for band, found in enumerate(words, 1) if colour.name in found and not found & others), 0)
        or next((band for band, name in enumerate(names, 1) if name == colour.name[0]), 0)
        for colour in COLOURS
    ]
    return bands if all(bands) else None


def _by_wavelengths(dataset: Any) -> list[int] | None:
    found = {}
    for band in dataset.indexes:
        tags = {key.lower(): value for key, value in (dataset.tags(band) | dataset.tags(band, "IMAGERY")).items()}
        if match := re.match(r"\d*\.?\d+", tags.get("central_wavelength_um") or tags.get("wavelength", "")):
            found[band] = float(match[0]) * (1000 if float(match[0]) < 100 else 1)
    nearest = [
        min(((abs(length - wanted), band) for band, length in found.items()), default=None) for wanted in WAVELENGTHS
    ]
    bands = [pair[1] for pair in nearest if pair and pair[0] <= WAVELENGTH_TOLERANCE]
    return bands if len(set(bands)) == 3 else None


def _by_band_numbers(names: list[str], sensor: str) -> BandChoice | None:
    """From names like B4 or SR_B4, whose colours depend on the sensor."""
    matches = {band: match for band, name in enumerate(names, 1) if (match := _NUMBERED.fullmatch(name))}
    bands = {int(match[1]): band for band, match in reversed(matches.items())}
    # Landsat 4 to 7 have their thermal band at 6, and no band past 8.
    has_thermal_6 = any(re.search(r"st_b6|b6_vcid", name) for name in names) or set(bands) == {1, 2, 3, 4, 5, 7}
    wanted = (3, 2, 1) if has_thermal_6 and not is_mission_name(sensor) else true_colour_bands(sensor)
    is_known = wanted == (3, 2, 1) or is_mission_name(sensor) or 1 not in bands or max(bands) > 8
    # Many tools write "Band 1", "Band 2" and so on, which says no more than the bands' order.
    is_counting = all(name.startswith("band") for name in names) and all(n == band for n, band in bands.items())
    if not all(number in bands for number in wanted) or (is_counting and not is_known):
        return None
    return BandChoice([bands[number] for number in wanted], is_guess=is_counting or not is_known)
