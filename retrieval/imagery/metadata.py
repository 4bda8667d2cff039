"""What a GDAL dataset says of its colours, its place and its date."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.transform import from_gcps
from rasterio.windows import Window

from retrieval.imagery.georeference import Georeference

CONTROL_POINT_PIXELS = 2
"""How far control points may stray from a flat grid before the grid would give wrong places."""

_BAND_NAMES = (("red", "b4", "b04", "sr_b4"), ("green", "b3", "b03", "sr_b3"), ("blue", "b2", "b02", "sr_b2"))
# TIFFTAG_DATETIME is not among these: it is when the file was saved.
_DATE_TAG = re.compile(r"acqui|sensing|product_start|datetimeoriginal|collect.*(date|time)", re.I)
_DATE = re.compile(r"((?:19|20)\d\d)[-:/]?(\d\d)[-:/]?(\d\d)")
_DATED_NAME = re.compile(r"(?:L[COTEM]0\d_\w{4}_\d{6}|T\d\d[A-Z]{3}|S2[A-D]_\w{5,6}|^m_\d{7}_\w\w_\d\d_\w+)_(\d{8})")


def colour_bands(file: Any) -> list[int]:
    """The three bands to show as red, green and blue, or the one to show alone."""
    tags = list(file.colorinterp)
    colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    names = [(name or "").lower() for name in file.descriptions]
    named = [next((band for band, name in enumerate(names, 1) if name in known), 0) for known in _BAND_NAMES]
    if all(named):
        return named
    if all(colour in tags for colour in colours):
        return [tags.index(colour) + 1 for colour in colours]
    return [1, 2, 3] if file.count - (tags[-1] == ColorInterp.alpha) >= 3 else [1]


def alpha_is_infrared(file: Any) -> bool:
    """Many four-band files tag their infrared as alpha. A true alpha band is nearly all opaque or clear."""
    side = min(64, file.width, file.height)
    alpha = file.read(file.count, window=Window((file.width - side) // 2, (file.height - side) // 2, side, side))
    return bool(np.mean(~np.isin(alpha, (0, 255, 65535))) > 0.5)


def georeference_of(file: Any) -> Georeference | None:
    crs, transform = file.crs, file.transform
    points, points_crs = file.gcps
    if transform.is_identity and len(points) >= 3 and not (transform := from_gcps(points)).is_degenerate:
        strays = [np.hypot(*np.subtract(~transform * (point.x, point.y), (point.col, point.row))) for point in points]
        crs = points_crs if max(strays) <= CONTROL_POINT_PIXELS else None
    if not crs or transform.is_identity or transform.is_degenerate:
        return None
    return Georeference(crs.to_wkt(), tuple(transform)[:6])


def acquisition_date(file: Any, name: str) -> date | None:
    """From the file's tags, or from a name that Landsat, Sentinel-2 or NAIP gave it."""
    texts = [value for key, value in (file.tags() | file.tags(ns="IMAGERY")).items() if _DATE_TAG.search(key)]
    for text in texts + _DATED_NAME.findall(Path(name).name):
        with suppress(ValueError):
            if match := _DATE.search(text):
                return date(*map(int, match.groups()))
    return None
