"""Running the detector over an image of any size: at which magnifications, and in which windows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.imagery.tiling import LARGEST_FRAME, cover
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.detections import DEFAULT_CONFIDENCE, Detections

Detector = Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[np.ndarray]]
"""`RegionNetwork.forward` on arrays, in whichever runtime."""

WINDOW_SIDE = 1024
OVERLAP = 0.125
PADDED_TO = 32
FRAME_SIDE = 1280
"""An image with no georeference that may be a camera's frame is shrunk to this."""
SMALL_IMAGE_ZOOM = 1.5
CAR_METRES_PER_PIXEL = 0.15
"""The resolution at which cars are best found from above."""
COARSEST_WITH_CARS = 0.7
LARGE_OBJECT = 180
"""The network knows objects of about 12 to 250 pixels. One longer than this is also looked for at a coarser level."""
COARSER = 0.35
HINT_SIDE, HINT_CONFIDENCE = 240, 0.1
FEATURELESS_LEVELS = 12
"""Of 255. No object can be seen in a window whose colours differ by no more than this."""
NO_BOXES = np.empty((0, 4), np.float32)


class Window(NamedTuple):
    box: PixelBox
    zoom: float
    min_side: float
    """In the image's pixels. Smaller objects are left to a finer level."""


def ground_resolution(image: ImageReader) -> float | None:
    return image.georeference.metres_per_pixel(image.width / 2, image.height / 2) if image.georeference else None


def finest_zoom(image: ImageReader, config: RegionConfig) -> float:
    longest, metres = max(image.width, image.height), ground_resolution(image)
    if metres and metres < COARSEST_WITH_CARS:
        zoom = metres / CAR_METRES_PER_PIXEL
        return min(3, zoom) if zoom >= 1 else min(1, 2 * zoom)  # Finer imagery keeps up to twice the detail.
    if longest <= config.small_image_side:
        return SMALL_IMAGE_ZOOM
    return 1 if metres or longest > LARGEST_FRAME else min(1, FRAME_SIDE / longest)


def plan_windows(image: ImageReader, zoom: float) -> list[Window]:
    """The finest level, and up to two coarser ones for large objects."""
    longest = max(image.width, image.height)
    windows = [Window(box, zoom, 0) for box in _cover(image, zoom)]
    for _ in range(2):
        if longest * zoom <= 2.5 * LARGE_OBJECT:
            break
        min_side, zoom = LARGE_OBJECT / zoom, zoom * COARSER
        windows += [Window(box, zoom, min_side) for box in _cover(image, zoom)]
    return windows


def scan_all(
    detector: Detector, image: ImageReader, windows: Sequence[Window], min_confidence: float
) -> Iterator[Detections]:
    """The objects in each window. A frame gets its coarser levels only if the first shows a hint of something large."""
    if len(windows) > 1 and windows[0].box == image.box and not windows[0].min_side:
        first, *windows = windows
        if (found := scan(detector, image, first, min(min_confidence, HINT_CONFIDENCE))) is None:
            return
        yield found.take(found.confidences >= min_confidence)
        if not ((found.longer_sides * first.zoom >= HINT_SIDE) & (found.confidences >= HINT_CONFIDENCE)).any():
            return
    yield from filter(None, (scan(detector, image, window, min_confidence) for window in windows))


def scan(detector: Detector, image: ImageReader, window: Window, min_confidence: float) -> Detections | None:
    """The objects in one window, in the image's coordinates. None if it is featureless, like nodata or calm water."""
    pixels, edges = zoomed(image, window.box, window.zoom), np.array(window.box, np.float32)
    if all(np.ptp(pixels[::step, ::step], (0, 1)).max() <= FEATURELESS_LEVELS for step in (32, 3)):
        return None
    floor = np.array(min(min_confidence, DEFAULT_CONFIDENCE), np.float32)
    found = Detections(*detector(padded(pixels), floor, NO_BOXES)[:3])
    found = found.take((found.confidences >= floor) & (found.boxes[:, 2:] - found.boxes[:, :2] >= 2).all(1)).voted()
    boxes = np.minimum(found.boxes / window.zoom + np.tile(edges[:2], 2), np.tile(edges[2:], 2))
    sides = boxes[:, 2:] - boxes[:, :2]
    # What a seam cuts, a neighbouring window sees whole, if it is no longer than their overlap.
    at_seam = (np.abs(boxes - edges) * window.zoom < 3) & (edges != image.box)
    cut = (at_seam & (np.tile(sides, 2) * window.zoom < OVERLAP * WINDOW_SIDE)).any(1)
    wanted = (found.confidences >= min_confidence) & (sides.min(1) >= 1) & (sides.max(1) > window.min_side)
    return found._replace(boxes=boxes).take(wanted & ~cut)


def zoomed(image: ImageReader, box: PixelBox, zoom: float) -> np.ndarray:
    x0, y0, x1, y1 = box
    size = max(1, round((x1 - x0) * zoom)), max(1, round((y1 - y0) * zoom))
    return np.asarray(image.read(box, size))[..., :3]


def padded(pixels: np.ndarray) -> np.ndarray:
    """[1, H, W, 3], filled with grey up to the network's stride."""
    bottom, right = (-length % PADDED_TO for length in pixels.shape[:2])
    return np.pad(pixels, ((0, bottom), (0, right), (0, 0)), constant_values=114)[None]


def _cover(image: ImageReader, zoom: float) -> Iterable[PixelBox]:
    if max(image.width, image.height) * zoom <= FRAME_SIDE + 1:
        return [image.box]
    return cover(image.width, image.height, round(WINDOW_SIDE / zoom), OVERLAP)
