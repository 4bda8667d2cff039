"""The orientation tag of EXIF and TIFF, which says how stored pixels are turned or mirrored for display."""

import struct
from collections.abc import Callable

from PIL import Image

SIDEWAYS = (5, 6, 7, 8)
_TIFF_TAG = 274
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image


def to_stored_pixels(orientation: int, width: int, height: int) -> tuple[int, ...]:
    """The affine transform from upright pixels to those of a stored image of this size."""
    return {
        2: (-1, 0, width, 0, 1, 0),
        3: (-1, 0, width, 0, -1, height),
        4: (1, 0, 0, 0, -1, height),
        5: (0, 1, 0, 1, 0, 0),
        6: (0, 1, 0, -1, 0, height),
        7: (0, -1, width, -1, 0, height),
        8: (0, -1, width, 1, 0, 0),
    }.get(orientation, (1, 0, 0, 0, 1, 0))


def tiff_orientation(read: Callable[[int, int], bytes]) -> int:
    """The tag of a TIFF whose bytes `read(start, end)` gives. GDAL does not report it."""
    header = read(0, 16)
    order = "<" if header.startswith(b"II") else ">"
    is_big = b"+" in header[2:4]
    offset, count, entry = (order + code for code in (("8xQ", "Q", "H10xH6x") if is_big else ("4xI", "H", "H6xH2x")))
    try:
        (start,) = struct.unpack_from(offset, header)
        (entries,) = struct.unpack(count, read(start, start := start + struct.calcsize(count)))
        # Tags are sorted, and few come before this one.
        tags = dict(struct.iter_unpack(entry, read(start, start + min(entries, 32) * struct.calcsize(entry))))
    except struct.error:
        return 1
    return int(tags.get(_TIFF_TAG, 1))
