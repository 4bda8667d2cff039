"""Comparing the pixels of one tile on two dates.

The earlier image is warped onto the later tile and given its light. What still differs, and is neither cloud, shadow
nor nodata, is the change.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from retrieval.errors import ImageError
from retrieval.imagery.georeference import EARTH_RADIUS
from retrieval.imagery.reader import ImageReader, PixelBox, Size

SIDE = 192
"""Tiles are compared at this size, and their masks are made on a grid of CELLS × CELLS."""
CELLS = 64
MIN_CLEAR_SHARE = 0.3
"""A tile is not compared if less of it than this is visible on both dates."""
MIN_DIFFERENCE, MAX_DIFFERENCE = 12, 30
"""The threshold of a change, in levels of 255, follows a tile's noise between these two."""
MIN_CORRELATION = 0.7
MAX_GAIN = 1.6
MAX_ROOF_METRES = 400
"""A new white patch that is larger than this is a cloud, however sharp its edge."""
THIN_CLOUD, LARGE_CLOUD, BRIGHT_CLOUD, OVEREXPOSED = 120, 150, 205, 225
"""Levels of a patch's darkest colour, from the least that any cloud has."""
CLOUD_MARGIN = 5
"""Cells around a cloud's white part, where it thins out."""
SOFT_EDGE = 0.2
"""A cloud's edge rises by less than this share of its contrast from one pixel to the next."""


class Comparison(NamedTuple):
    earlier: np.ndarray
    """[SIDE, SIDE, 3] bytes. It equals `later` outside the change, so that only the change tells the two apart."""
    later: np.ndarray
    spot: PixelBox | None
    """Around the largest part of the change, in the later file's pixels. None if nothing changed."""
    focus: PixelBox | None = None
    """A square around that part, in the pixels of the two arrays."""


class Pixels(ImageReader):
    """An array as an image that a model can read."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._image = Image.fromarray(pixels)
        self.width, self.height = self._image.size

    def read(self, box: PixelBox | None, size: Size) -> Image.Image:
        return self._image.resize(size, Image.Resampling.BILINEAR, box)

    def close(self) -> None:
        pass


def same_ground(source: ImageReader, target: ImageReader, box: PixelBox, size: Size) -> Image.Image:
    """What `source` shows of the ground in a box of `target`, on that box's grid. RGBA, and clear where it has none."""
    return _warped(source, _corners_in(source, target, box)[0], size)


def _warped(source: ImageReader, corners: np.ndarray, size: Size) -> Image.Image:
    low = np.floor(corners.min(0)).clip(0, (source.width, source.height)).astype(int)
    high = np.ceil(corners.max(0)).clip(0, (source.width, source.height)).astype(int)
    if (low >= high).any():
        return Image.new("RGBA", size)
    shrink = min(1, 1.5 * max(size) / np.ptp(corners, axis=0).max())
    width, height = np.ceil((high - low) * shrink).astype(int).tolist()
    part = source.read((*low.tolist(), *high.tolist()), (width, height)).convert("RGBA")
    quad = ((corners - low) * (width, height) / (high - low)).ravel().tolist()
    return part.transform(size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)


def compare(earlier: ImageReader, later: ImageReader, box: PixelBox) -> Comparison | None:
    """None if clouds and nodata hide most of the box."""
    x0, y0, x1, y1 = box
    corners, metres = _corners_in(earlier, later, box)
    # Both are read at the resolution of the coarser, so that sharpness is no change.
    side = max(8, min(int(np.linalg.norm(corners[3] - corners[0])), x1 - x0, SIDE))
    images = _warped(earlier, corners, (side, side)), later.read(box, (side, side)).convert("RGBA")
    old, new = (np.asarray(image.resize((CELLS, CELLS), Image.Resampling.BILINEAR), np.float32) for image in images)
    clear = ndimage.minimum_filter(np.minimum(old[..., 3], new[..., 3]), 3) > 250
    old, new = old[..., :3], new[..., :3]
    roof_cells = CELLS * MAX_ROOF_METRES / metres
    clear &= ~(_clouds(images[0], old, new, clear, roof_cells) | _clouds(images[1], new, old, clear, roof_cells))
    if clear.mean() < MIN_CLEAR_SHARE:
        return None
    curves = _tone_curves(old[clear], new[clear])
    changed = _changed(curves[old.astype(int), range(3)], new, clear)
    before, after = (
        np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)) for image in images
    )
    parts, count = ndimage.label(changed)
    if not count:
        return Comparison(after, after, None)
    rows, columns = ndimage.find_objects(parts)[np.bincount(parts.ravel())[1:].argmax()]
    spot = np.array([columns.start, rows.start, columns.stop, rows.stop]) * ((x1 - x0, y1 - y0) * 2) // CELLS
    mask = Image.fromarray(ndimage.maximum_filter(changed, 5) & clear).convert("L")
    relit = Image.fromarray(before).point(curves.T.ravel().round().astype(int).tolist())
    merged = Image.composite(relit, Image.fromarray(after), mask.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    extent = max(rows.stop - rows.start, columns.stop - columns.start, CELLS // 3)
    left, top = (min(max(0, (span.start + span.stop - extent) // 2), CELLS - extent) for span in (columns, rows))
    focus = np.array([left, top, left + extent, top + extent]) * SIDE // CELLS
    return Comparison(np.asarray(merged), after, tuple((spot + (x0, y0) * 2).tolist()), tuple(focus.tolist()))


def _corners_in(source: ImageReader, target: ImageReader, box: PixelBox) -> tuple[np.ndarray, float]:
    """A box of `target` in the pixels of `source`, [4, 2] from the top left anticlockwise, and its side in metres."""
    x0, y0, x1, y1 = box
    if source.georeference and target.georeference:
        degrees = target.georeference.to_degrees(np.array([x0, x0, x1, x1]), np.array([y0, y1, y1, y0]))
        if degrees is not None and np.isfinite(corners := source.georeference.to_pixels(*degrees)).all():
            east, north = np.radians(degrees[:, 1] - degrees[:, 0])
            return corners.T, EARTH_RADIUS * float(np.hypot(np.sin(east) * np.cos(np.radians(degrees[1, 0])), north))
    raise ImageError("the earlier image", "it cannot be placed on the later one")


def _clouds(
    image: Image.Image, cells: np.ndarray, other: np.ndarray, valid: np.ndarray, roof_cells: float
) -> np.ndarray:
    """White patches that the other date lacks, with a margin. One with a sharp edge is taken for a roof."""
    darkest = _darkest(cells)
    contrast = darkest - _darkest(other)
    greyness = darkest / -_darkest(-cells - 1)
    white = valid & (greyness > 0.75) & (contrast > 25 + np.clip(np.median(contrast), 0, 30))
    patches, _ = ndimage.label(white)
    bright, clouds = np.bincount(patches[white & (darkest > THIN_CLOUD)], minlength=1), np.zeros_like(white)
    if not len(numbers := np.flatnonzero(bright >= 4)):
        return np.asarray(clouds)
    # The steepest slope in and around each cell, in levels per pixel.
    slopes = np.hypot(*np.gradient(np.asarray(image.convert("L"), np.float32)))
    centres = ((np.arange(CELLS) + 0.5) * image.width / CELLS).astype(int)
    slope = ndimage.maximum_filter(slopes, 2 * image.width // CELLS + 1)[centres][:, centres]
    edges = ndimage.maximum_filter(valid & ~white, 3)
    for number in numbers:
        patch = patches == number
        size, core = patch.sum(), patch & (darkest >= np.median(darkest[patch]))
        level, roughness, edge = np.median(darkest[core]), np.median(slope[core]), slope[patch & edges]
        is_large = size > CELLS**2 / 8
        # Sand and concrete are pale too. A large cloud is brighter than they are, or else greyer and smoother.
        is_plain = level > LARGE_CLOUD and np.median(greyness[core]) > 0.86 and np.quantile(slope[core], 0.8) < 7
        if roughness > 20 or (is_large and level < BRIGHT_CLOUD and not is_plain):
            continue
        is_soft = not len(edge) or np.median(edge) < SOFT_EDGE * np.quantile(contrast[patch], 0.9)
        on_border = sum(side.sum() for side in (patch[0], patch[-1], patch[:, 0], patch[:, -1]))
        is_overexposed = level > OVEREXPOSED and (is_large or on_border > CELLS / 2)
        if is_soft or (roughness < 10 and (is_overexposed or (size > roof_cells**2 and level > LARGE_CLOUD))):
            clouds |= patch
    return np.asarray(ndimage.maximum_filter(clouds, 2 * CLOUD_MARGIN + 1))


def _darkest(colours: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(np.minimum(colours[..., 0], colours[..., 1]), colours[..., 2]))


def _tone_curves(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each level and colour of the earlier image, its level in the later light: [256, 3], from samples [N, 3].

    Each curve is a parabola, fitted by reweighted least squares so that what has changed has little say.
    """
    old, new, levels = old[::5].T / 255, new[::5].T / 255, np.linspace(0, 1, 256)
    gain = np.clip(np.median(new.sum(0)) / max(np.median(old.sum(0)), 0.01), 1 / MAX_GAIN, MAX_GAIN)
    terms, weights = np.stack([np.ones_like(old), old, old * old], 1), np.ones(old.shape[1])
    for _ in range(5):
        ridge = 1e-4 * weights.sum()  # It pulls towards a plain gain where the samples span few levels.
        weighted = terms * weights
        normal = weighted @ terms.transpose(0, 2, 1) + ridge * np.eye(3)
        factors = np.linalg.solve(normal, weighted @ new[..., None] + ridge * np.c_[[0, gain, 0]])
        error = np.abs((terms * factors).sum(1) - new).sum(0)
        weights = 1 / (1 + (error / (np.median(error) + 0.01)) ** 2)
    plain, best = np.outer(levels, [gain] * 3), error <= np.median(error)
    # If the two have nothing in common, a fit would only hide the change.
    if _correlation(old[:, best].sum(0), new[:, best].sum(0)) < MIN_CORRELATION:
        return np.asarray(255 * plain.clip(0, 1))
    fitted = np.maximum.accumulate((levels[:, None] ** np.arange(3) @ factors)[..., 0].T)
    return np.asarray(255 * fitted.clip(plain - 0.3, plain + 0.3).clip(0, 1))


def _changed(old: np.ndarray, new: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Cells that differ by more than the tile's noise, and not merely in brightness as under a shadow."""

    def blurred(values: np.ndarray) -> np.ndarray:
        return np.asarray(ndimage.uniform_filter(values, 7, axes=(0, 1)))

    # Only what is outside the range of the neighbouring cells counts, since the two may be slightly out of register.
    def beyond(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        low, high = (extreme(other, (3, 3, 1)) for extreme in (ndimage.minimum_filter, ndimage.maximum_filter))
        return np.asarray(-_darkest(np.minimum(high - one, one - low)))

    difference = np.maximum(beyond(old, new), beyond(new, old)).clip(0)
    threshold = np.clip(3 * np.median(np.abs(old - new).max(2)[clear]), MIN_DIFFERENCE, MAX_DIFFERENCE)
    a, b = old.mean(2), new.mean(2)
    mean_a, mean_b = blurred(a), blurred(b)
    spread = np.sqrt((blurred(a * a) - mean_a**2).clip(1) * (blurred(b * b) - mean_b**2).clip(1))
    same_texture = blurred(a * b) - mean_a * mean_b > MIN_CORRELATION * spread
    same_hue = np.abs((old + 20) / (a + 20)[..., None] - (new + 20) / (b + 20)[..., None]).max(2) < 0.12
    differs = clear & (difference > threshold)
    shaded = ndimage.maximum_filter(ndimage.minimum_filter(differs & same_texture & same_hue, 3), 13)  # With its edge.
    differs &= ~(same_hue & (same_texture | shaded))
    return np.asarray(clear & (ndimage.uniform_filter(differs.astype(np.float32), 5) > 0.45))


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(((one - one.mean()) * (other - other.mean())).mean() / (one.std() * other.std() + 1e-9))
