"""A region model at work: finding objects, and embedding boxes and texts."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from retrieval.imagery.reader import ImageReader
from retrieval.models.archive import Archive
from retrieval.models.graphs import Graph, has_graph
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.network import RegionNetwork, Regions
from retrieval.models.region.text import TextBackbone
from retrieval.models.region.text_graph import TextGraph
from retrieval.models.region.windows import as_batch, find_regions, merge, zoomed, zooms
from retrieval.models.resnet import fold_batch_norms

DEFAULT_CONFIDENCE = 0.3
CONTEXT = 96
"""Pixels around a box that the network is shown with it."""


class Detections(NamedTuple):
    boxes: np.ndarray
    confidences: np.ndarray
    vectors: np.ndarray

    @classmethod
    def merged(cls, parts: "Sequence[Detections]") -> "Detections":
        return cls(*(values.numpy() for values in merge([Regions(*map(torch.from_numpy, part)) for part in parts])))


class RegionModel:
    def __init__(
        self, config: RegionConfig, network: RegionNetwork, classes: dict[str, str], texts: TextGraph | None = None
    ) -> None:
        self.config, self.network, self.classes, self._texts = config, network, classes, texts

    @classmethod
    def open(cls, archive: Archive, device: str) -> "RegionModel":
        config = RegionConfig(**archive.about["config"])
        network = RegionNetwork(config)
        archive.fill(network)
        fold_batch_norms(network.eval())
        if device == "cpu" and has_graph(archive, "trunk"):
            network.pyramid.trunk_graph = Graph(archive, "trunk", threads=torch.get_num_threads())
        return cls(config, network.to(device), archive.about["classes"], TextGraph.of(archive))

    @cached_property
    def backbone(self) -> TextBackbone:
        return TextBackbone(self.config)

    @torch.no_grad()
    def find(
        self, picture: ImageReader, min_confidence: float = DEFAULT_CONFIDENCE, part: int = 0, parts: int = 1
    ) -> Detections:
        """The objects in a picture, surest first."""
        return Detections(
            *(values.numpy() for values in find_regions(self.network, picture, min_confidence, part, parts))
        )

    @torch.no_grad()
    def embed_boxes(self, picture: ImageReader, boxes: np.ndarray) -> np.ndarray:
        """Vectors for given boxes [N, 4], each seen with its surroundings and at a size that the network knows."""
        vectors, usual = np.empty((len(boxes), self.config.dimension), np.float32), zooms(picture)[0]
        for row, box in enumerate(boxes):
            longest = max(1, *(box[2:] - box[:2]))
            zoom = float(np.clip(usual, 24 / longest, 160 / longest))
            around = np.round(box + np.array([-1, -1, 1, 1]) * CONTEXT / zoom).astype(int)
            x0, y0, x1, y1 = around.clip(0, picture.box[2:] * 2).tolist()
            left, top, right, bottom = np.round(np.abs(around - (x0, y0, x1, y1)) * zoom).astype(int)
            # A crop given as a query has no surroundings, so its edges stand in for them.
            pixels = np.pad(zoomed(picture, (x0, y0, x1, y1), zoom), ((top, bottom), (left, right), (0, 0)), "edge")
            batch = as_batch(pixels, self._device)
            within = torch.tensor((box - np.tile(around[:2], 2))[None] * zoom, dtype=torch.float32, device=self._device)
            vectors[row] = self.network.read(batch, self.network.maps(batch), [within]).vectors[0].cpu().numpy()
        return vectors

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        if self._texts:
            return self._texts.embed_texts(texts)
        tokens, mask = self.backbone(texts)
        vectors: np.ndarray = self.network.text(tokens.to(self._device), mask.to(self._device)).cpu().numpy()
        return vectors

    def class_chances(self, vectors: np.ndarray, descriptions: np.ndarray) -> np.ndarray:
        """[regions, classes]: each region's softmax over the descriptions' vectors."""
        logits = torch.from_numpy(vectors @ descriptions.T) / self.config.temperature
        return logits.softmax(1).numpy()

    @property
    def _device(self) -> torch.device:
        return self.network.project.weight.device
