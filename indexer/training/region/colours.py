"""Naming an object's colour from its pixels. No dataset labels colours, so training makes its own labels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

COLOUR_WORDS = {
    "red": ("red", "red", "crimson", "maroon"),
    "orange": ("orange",),
    "yellow": ("yellow", "yellow", "golden"),
    "green": ("green",),
    "blue": ("blue", "blue", "navy", "light blue"),
    "white": ("white", "white", "bright white"),
    "grey": ("grey", "silver", "gray"),
    "black": ("black", "dark"),
}
UNCLEAR = -1

_HUE_ENDS = (13, 30, 68, 180, 255, 335)  # Degrees at which red, orange, yellow, green, blue and purple end.
_HUES = 5
_GRID = 20
_INSIDE, _AROUND = np.zeros((_GRID, _GRID), bool), np.ones((_GRID, _GRID), bool)
_INSIDE[5:-5, 5:-5], _AROUND[3:-3, 3:-3] = True, False


def name_colour(image: Image.Image, box: Sequence[float]) -> int:
    """The place in COLOUR_WORDS of the box's colour, or UNCLEAR."""
    x0, y0, x1, y1 = box
    wide, high = (x1 - x0) * 0.2, (y1 - y0) * 0.2
    extent = (x0 - wide, y0 - high, x1 + wide, y1 + high)
    hsv = np.asarray(image.transform((_GRID, _GRID), Image.Transform.EXTENT, extent).convert("HSV")) / 255
    hue, saturation, value = hsv.transpose(2, 0, 1)
    vivid = (saturation > 0.3) & (saturation * value > 0.15)
    hues = np.where(vivid, np.digitize(360 * hue, _HUE_ENDS) % len(_HUE_ENDS), len(_HUE_ENDS))
    inside, around = (np.bincount(hues[part], minlength=_HUES)[:_HUES] / part.sum() for part in (_INSIDE, _AROUND))
    # Grass, water and street lamps colour the surroundings too, so only the excess is the object's own.
    own = inside - around
    if own.max() > 0.17:
        return int(own.argmax())
    if own.max() > 0.1 or inside.sum() > 0.3:
        return UNCLEAR
    dark, middle, bright = np.percentile(value[_INSIDE], [25, 50, 75])
    names = {
        "white": bright > 0.76 and middle > 0.52,
        "grey": dark > 0.42 and bright < 0.66,
        "black": middle < 0.35 and bright < 0.45,
    }
    return next((list(COLOUR_WORDS).index(name) for name, fits in names.items() if fits), UNCLEAR)
