"""Which detections can be real, given their sizes and places. Each function gives a mask of them."""

import numpy as np

from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.detections import DEFAULT_CONFIDENCE, Detections, area, intersection
from retrieval.models.region.windows import LARGE_OBJECT

SCALE_CONFIDENCE = 0.5
NEIGHBOURS, NEIGHBOURHOOD, LARGEST_STRANDED = 5, 12, 4
"""The last two are in lengths of a neighbour."""
PART_INSIDE = 0.85


def fits_resolution(found: Detections, labels: np.ndarray, taxonomy: Taxonomy, metres_per_pixel: float) -> np.ndarray:
    """There are no harbours of 4 m, and no cars of 100 m."""
    (least, greatest), lengths = _limits(labels, taxonomy), found.longer_sides * metres_per_pixel
    return np.asarray((least <= lengths) & (lengths <= greatest))


def fits_neighbours(found: Detections, labels: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Without a georeference, vehicles give the scale: a lane marking that is shorter than a car is no harbour.

    `found` is in order of confidence, so only a vehicle that is surer than a detection can rule it out.
    """
    least, greatest = _limits(labels, taxonomy)
    gives_scale = np.isin(labels, list(taxonomy.parents)) & (found.confidences >= SCALE_CONFIDENCE)
    coarsest = np.minimum.accumulate(np.where(gives_scale, greatest / found.longer_sides, np.inf))
    return np.asarray(~np.isin(labels, taxonomy.overhead) | (found.longer_sides * coarsest >= least))


def is_stranded(found: Detections, labels: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Dark asphalt passes for water. But a small ship among vehicles is in a car park."""
    stranded, is_vehicle = np.zeros(len(labels), bool), np.isin(labels, list(taxonomy.parents))
    centres, lengths = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2, found.longer_sides
    is_sure = found.confidences >= DEFAULT_CONFIDENCE
    for row in np.flatnonzero(np.isin(labels, taxonomy.on_water)) if is_vehicle.any() else ():
        distances = np.hypot(*(centres - centres[row]).T)
        distances[row], distances[~is_sure] = np.inf, np.inf
        near = distances.argsort()[:NEIGHBOURS]
        alike = (distances[near] < NEIGHBOURHOOD * lengths[near]) & (lengths[row] < LARGEST_STRANDED * lengths[near])
        stranded[row] = (is_vehicle[near] & alike).sum() >= NEIGHBOURS - 1
    return stranded


def is_part(found: Detections, labels: np.ndarray, taxonomy: Taxonomy, zoom: float) -> np.ndarray:
    """A finer level may take the cab or a wheel of a near vehicle for another vehicle. A rider is no such part."""
    is_vehicle = np.isin(labels, list(taxonomy.parents))
    wholes = found.take(is_vehicle & (found.longer_sides * zoom > LARGE_OBJECT))
    inside = intersection(found.boxes[:, None], wholes.boxes) > PART_INSIDE * area(found.boxes)[:, None]
    is_inside = (inside & (found.confidences[:, None] < wholes.confidences)).any(1)
    return np.asarray(is_inside & (is_vehicle | np.isin(labels, taxonomy.overhead)))


def _limits(labels: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    return np.reshape([taxonomy.metres.get(label, (0, np.inf)) for label in labels], (-1, 2)).T
