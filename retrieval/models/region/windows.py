"""Running the region network over a picture of any size, and joining what the windows find."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import nms

from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.imagery.tiling import cover
from retrieval.models.region.network import SAME_OBJECT_IOU, RegionNetwork, Regions

WINDOW = 1024
OVERLAP = 0.2
STRIDE = 32
LARGEST_FRAME = 4096
"""Up to this, a picture with no georeference is a camera's frame."""
FRAME_SIDE = 1280
SMALL_FRAME, SMALL_FRAME_ZOOM = 640, 1.5
CAR_METRES_A_PIXEL = 0.15
"""The resolution at which a car from above is as large as in training."""
COARSE = 0.4
LARGE = 200
"""An object with a side above this, in the finer pass, belongs to the coarser one."""


def zooms(picture: ImageReader) -> list[float]:
    """The magnifications to look at, finest first: the network knows objects of about 20 to 250 pixels."""
    longest, place = max(picture.width, picture.height), picture.georeference
    metres = place and place.metres_per_pixel(picture.width / 2, picture.height / 2)
    if metres and 1.3 * CAR_METRES_A_PIXEL < metres < 0.7:
        return [min(3, metres / CAR_METRES_A_PIXEL), min(1, metres / CAR_METRES_A_PIXEL * COARSE)]
    if longest <= SMALL_FRAME:
        return [SMALL_FRAME_ZOOM]
    zoom = 1 if place or longest > LARGEST_FRAME else min(1, FRAME_SIDE / longest)
    return [zoom, zoom * COARSE]


def find_regions(network: RegionNetwork, picture: ImageReader, min_confidence: float, part: int, parts: int) -> Regions:
    """The objects in one of `parts` equal shares of the picture's windows."""
    levels = zooms(picture)
    windows = [
        (zoom, finer, box)
        for zoom, finer in zip(levels, [None, *levels], strict=False)
        for box in _windows(picture, zoom)
    ]
    found = [Regions(torch.empty(0, 4), torch.empty(0), torch.empty(0, network.project.out_features))]
    for zoom, finer, window in windows[part * len(windows) // parts : (part + 1) * len(windows) // parts]:
        regions = _scan(network, picture, window, zoom, min_confidence)
        longest = (regions.boxes[:, 2:] - regions.boxes[:, :2]).amax(1)
        found.append(regions.take(longest * finer > LARGE) if finer else regions)
    return merge(found)


def merge(parts: list[Regions]) -> Regions:
    """Each object once, surest first."""
    regions = Regions(*map(torch.cat, zip(*parts, strict=True)))
    return regions.take(_distinct(regions))


def zoomed(picture: ImageReader, window: PixelBox, zoom: float) -> np.ndarray:
    x0, y0, x1, y1 = window
    size = max(1, round((x1 - x0) * zoom)), max(1, round((y1 - y0) * zoom))
    return np.asarray(picture.read(window, size))[..., :3]


def as_batch(pixels: np.ndarray, device: torch.device) -> Tensor:
    """[1, H, W, 3], padded with grey to the network's stride."""
    bottom, right = (-length % STRIDE for length in pixels.shape[:2])
    return torch.from_numpy(np.pad(pixels, ((0, bottom), (0, right), (0, 0)), constant_values=114))[None].to(device)


def _windows(picture: ImageReader, zoom: float) -> Iterable[PixelBox]:
    fits = max(picture.width, picture.height) * zoom <= FRAME_SIDE + 1
    return [picture.box] if fits else cover(picture.width, picture.height, round(WINDOW / zoom), OVERLAP)


def _scan(
    network: RegionNetwork, picture: ImageReader, window: PixelBox, zoom: float, min_confidence: float
) -> Regions:
    pixels = as_batch(zoomed(picture, window, zoom), network.project.weight.device)
    regions = Regions(*(part.cpu() for part in network.find(pixels, min_confidence)))
    edges = torch.tensor(window)
    boxes = torch.minimum(regions.boxes / zoom + edges[:2].repeat(2), edges[2:].repeat(2))
    sides = boxes[:, 2:] - boxes[:, :2]
    # What a seam cuts, a neighbouring window sees whole, if it is no longer than their overlap.
    at_seam = ((boxes - edges).abs() * zoom < 3) & (edges != torch.tensor(picture.box))
    cut = (at_seam & (sides.repeat(1, 2) * zoom < OVERLAP * WINDOW)).any(1)
    return regions._replace(boxes=boxes).take(~cut & (sides >= 1).all(1))


def _distinct(regions: Regions) -> Tensor:
    """The surest box of each object. It is done a band of rows at a time, since NMS is quadratic."""
    kept = torch.ones(len(regions.boxes), dtype=torch.bool)
    tops, bottoms = regions.boxes[:, 1], regions.boxes[:, 3]
    for band in (tops // WINDOW).unique().tolist():
        rows = (kept & (bottoms >= band * WINDOW) & (tops < (band + 1) * WINDOW)).nonzero()[:, 0]
        kept[rows] = False
        kept[rows[nms(regions.boxes[rows], regions.confidences[rows], SAME_OBJECT_IOU)]] = True
    rows = kept.nonzero()[:, 0]
    return rows[regions.confidences[rows].argsort(descending=True, stable=True)]
