"""Finding objects and matching them with texts, as a task for the training loop."""

from collections.abc import Callable

from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from indexer.training.region.losses import (
    Samples,
    class_loss,
    confidence_loss,
    proposal_loss,
    sample_boxes,
    wording_loss,
)
from indexer.training.region.mosaics import Mosaics
from indexer.training.region.wordings import Texts, Wordings
from retrieval.models.device import fast_precision
from retrieval.models.region.network import RegionNetwork

FROZEN = ("conv1", "bn1", "layer1")
BOX_WEIGHT, CONFIDENCE_WEIGHT, CLASS_WEIGHT, WORDING_WEIGHT = 2.5, 2.0, 0.7, 0.15
MIN_OBJECTS = 20
"""Losses are averaged over at least this many objects, so that a nearly empty batch gives no outsized step."""


class RegionTask:
    metric = "mAP50"

    def __init__(
        self, network: RegionNetwork, mosaics: int, wordings: Wordings, validate: Callable[[], float], device: str
    ) -> None:
        self.detector = network.to(device)
        self.network: nn.Module = network
        self.trunk: nn.Module = network.pyramid.trunk
        self.validate, self._mosaics, self._wordings, self._device = validate, mosaics, wordings, device
        # The first layers find edges as well as they ever will, and cost a third of the backward pass.
        self._frozen = nn.ModuleList(getattr(self.trunk, name) for name in FROZEN).requires_grad_(False)

    def __len__(self) -> int:
        return self._mosaics

    def loss(self, mosaics: Mosaics) -> Tensor:
        self._frozen.eval()
        mosaics = mosaics.to(self._device)
        with fast_precision(self._device, training=True):
            maps, proposals = self.detector.propose(mosaics.pixels)
        scores, boxes, weight = proposal_loss(proposals, mosaics)
        head_loss = self._head_loss(maps, sample_boxes(proposals, mosaics), mosaics)
        return (scores + BOX_WEIGHT * boxes) / weight.clamp(min=2 * MIN_OBJECTS) + head_loss

    def _head_loss(self, maps: list[Tensor], samples: Samples, mosaics: Mosaics) -> Tensor:
        matched = (samples.objects >= 0).nonzero()[:, 0]
        truth, classes, types, colours = (
            values[samples.images[matched], samples.objects[matched]]
            for values in (mosaics.boxes, mosaics.classes, mosaics.types, mosaics.colours)
        )
        config, texts = self.detector.config, Texts(*(part.to(self._device) for part in self._wordings.draw()))
        with fast_precision(self._device, training=True):
            output = self.detector.read(maps, samples.images, samples.boxes)
            text_vectors = self.detector.text(texts.tokens, texts.mask)
        logits = (output.vectors @ text_vectors.float().T - (config.match_cosine or 0)) / config.temperature
        class_logits = logits[:, : classes.shape[1]]
        of_objects: Tensor = (
            BOX_WEIGHT * generalized_box_iou_loss(output.boxes[matched], truth, "sum")
            + CLASS_WEIGHT * class_loss(class_logits[matched], classes)
            + WORDING_WEIGHT * wording_loss(logits[matched], classes, types, colours, texts)
        )
        confidence = confidence_loss(output.logits, class_logits.softmax(1), samples)
        return of_objects / max(len(truth), MIN_OBJECTS) + CONFIDENCE_WEIGHT * confidence
