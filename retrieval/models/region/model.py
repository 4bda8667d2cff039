"""A region model at work: finding objects, and embedding boxes and texts. On the CPU it needs no torch."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from retrieval.imagery.reader import ImageReader
from retrieval.models.archive import Archive
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.detections import DEFAULT_CONFIDENCE, Detections
from retrieval.models.region.plausibility import fits_neighbours, fits_resolution, is_part, is_stranded
from retrieval.models.region.runtimes import Runtimes
from retrieval.models.region.windows import (
    Detector,
    finest_zoom,
    ground_resolution,
    padded,
    plan_windows,
    scan_all,
    zoomed,
)

CONTEXT = 96
"""Pixels around a given box that the network is shown with it."""
BEST_SIDES = (24, 160)
"""A given box is zoomed to a longer side in this range."""
CLASS_SYNONYM_COSINE = 0.75


class RegionModel:
    def __init__(
        self,
        config: RegionConfig,
        taxonomy: Taxonomy,
        detector: Detector,
        embed_texts: Callable[[Sequence[str]], np.ndarray],
    ) -> None:
        self.config, self.taxonomy, self.embed_texts, self._detector = config, taxonomy, embed_texts, detector

    @classmethod
    def open(cls, archive: Archive, device: str) -> "RegionModel":
        runtimes = Runtimes(archive, device)
        return cls(runtimes.config, Taxonomy.read(archive.about), runtimes.detect, runtimes.embed_texts)

    @property
    def classes(self) -> dict[str, str]:
        return self.taxonomy.classes

    def find(
        self,
        image: ImageReader,
        min_confidence: float = DEFAULT_CONFIDENCE,
        part: int = 0,
        parts: int = 1,
        zoom: float | None = None,
    ) -> Detections:
        """The objects in an image, or in one of `parts` equal shares of its windows, by descending confidence."""
        zoom, metres = zoom or finest_zoom(image, self.config), ground_resolution(image)
        windows = plan_windows(image, zoom)
        share = windows[part * len(windows) // parts : (part + 1) * len(windows) // parts]
        scanned = scan_all(self._detector, image, share, min_confidence)
        if metres and self.taxonomy.metres:
            scanned = (one.take(fits_resolution(one, self._labels(one), self.taxonomy, metres)) for one in scanned)
        found = Detections.merged([Detections.empty(self.config.dimension), *scanned])
        if not self.taxonomy.parents:
            return found
        labels = self._labels(found)
        real = ~is_stranded(found, labels, self.taxonomy) & ~is_part(found, labels, self.taxonomy, zoom)
        return found.take(real if metres else real & fits_neighbours(found, labels, self.taxonomy))

    def embed_boxes(self, image: ImageReader, boxes: np.ndarray) -> np.ndarray:
        """Vectors for given boxes [N, 4], each seen with its surroundings and at a size that the network knows."""
        vectors, usual = np.empty((len(boxes), self.config.dimension), np.float32), finest_zoom(image, self.config)
        for row, box in enumerate(boxes):
            zoom = float(np.clip(usual, *np.divide(BEST_SIDES, max(1, *(box[2:] - box[:2])))))
            around = np.round(box + np.array([-1, -1, 1, 1]) * CONTEXT / zoom).astype(int)
            x0, y0, x1, y1 = around.clip(0, image.box[2:] * 2).tolist()
            left, top, right, bottom = np.round(np.abs(around - (x0, y0, x1, y1)) * zoom).astype(int)
            # A crop given as a query has no surroundings, so its edges stand in for them.
            pixels = np.pad(zoomed(image, (x0, y0, x1, y1), zoom), ((top, bottom), (left, right), (0, 0)), "edge")
            within = ((box - np.tile(around[:2], 2))[None] * zoom).astype(np.float32)
            vectors[row] = self._detector(padded(pixels), np.array(np.inf, np.float32), within)[3][0]
        return vectors

    def class_probabilities(self, vectors: np.ndarray, descriptions: np.ndarray | None = None) -> np.ndarray:
        """[regions, classes]: each region's softmax over some descriptions' vectors, by default the model's own."""
        cosines = vectors @ (self._descriptions if descriptions is None else descriptions).T
        weights = np.exp((cosines - 1) / self.config.temperature, dtype=np.float64)
        return np.asarray(weights / weights.sum(1, keepdims=True))

    def best_descriptions(self, vectors: np.ndarray, descriptions: np.ndarray | None = None) -> np.ndarray:
        """For each region, the row of the description that labels it: by default, one of the model's own.

        That is the nearest one. But a narrower one, such as "a red car" beside "a car", wins wherever it matches.
        """
        descriptions = self._descriptions if descriptions is None else descriptions
        cosines = vectors @ descriptions.T
        if self.config.match_cosine is not None:
            is_narrower = (descriptions @ self._descriptions.T).max(1) < CLASS_SYNONYM_COSINE
            cosines = cosines + is_narrower * (cosines >= self.config.match_cosine)
        return np.asarray(cosines.argmax(1))

    def _labels(self, found: Detections) -> np.ndarray:
        return np.asarray(np.array(list(self.classes))[self.best_descriptions(found.vectors)])

    @cached_property
    def _descriptions(self) -> np.ndarray:
        return self.embed_texts(list(self.classes.values()))
