"""Finding objects and matching them with descriptions, as a task for the training loop."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from indexer.training.region.losses import Samples, description_loss, sample_boxes
from indexer.training.region.mosaics import Mosaics
from indexer.training.region.recipes import Recipe
from indexer.training.region.wordings import Wordings
from retrieval.models.region.network import BOX_CODER, Reading, RegionNetwork

RPN_WEIGHT, HEAD_WEIGHT = 1.0, 1.0  # The paper's α and β.
FROZEN = ("conv1", "bn1", "layer1")


class RegionTask:
    metric = "mAP50"

    def __init__(
        self,
        network: RegionNetwork,
        recipe: Recipe,
        images: int,
        wordings: Wordings,
        validate: Callable[[], float],
        device: str,
    ) -> None:
        self.detector = network.to(device)
        self.network: nn.Module = network
        self.trunk: nn.Module = network.pyramid.trunk
        self.recipe, self.images, self.wordings, self.device = recipe, images, wordings, device
        self.validate = validate
        # The first layers find edges as well as they ever will, and cost a third of the backward pass.
        self._frozen = nn.ModuleList(getattr(self.trunk, name) for name in FROZEN).requires_grad_(False)
        network.rpn.fg_bg_sampler.batch_size_per_image *= recipe.crops_across**2
        for limits in (network.rpn._pre_nms_top_n, network.rpn._post_nms_top_n):
            limits["training"] *= recipe.crops_across**2

    def __len__(self) -> int:
        return math.ceil(self.images * self.recipe.crops_an_image / self.recipe.crops_across**2)

    def loss(self, mosaics: Mosaics) -> Tensor:
        self._frozen.eval()
        pixels = mosaics.pixels.to(self.device)
        truth = [torch.from_numpy(boxes).to(self.device) for boxes in mosaics.boxes]
        maps = self.detector.maps(pixels)
        proposals, rpn_losses = self.detector.propose(pixels, maps, truth)
        samples = sample_boxes(proposals, mosaics, self.recipe.crops_across**2)
        reading = self.detector.read(pixels, maps, [boxes.to(self.device) for boxes in samples.boxes])
        return RPN_WEIGHT * sum(rpn_losses.values()) + HEAD_WEIGHT * self._head_loss(reading, samples, mosaics)

    def _head_loss(self, reading: Reading, samples: Samples, mosaics: Mosaics) -> Tensor:
        found = (samples.objects >= 0).nonzero()[:, 0]
        objects, truth = samples.objects[found], torch.from_numpy(np.concatenate(mosaics.boxes))
        deltas = BOX_CODER.encode_single(truth[objects], torch.cat(samples.boxes)[found]).to(self.device)
        box_loss = functional.smooth_l1_loss(reading.box_deltas[found], deltas, beta=0.1, reduction="sum")
        object_loss = functional.binary_cross_entropy_with_logits(reading.object_logits, samples.fit.to(self.device))
        classes, colours = (torch.from_numpy(labels)[objects] for labels in (mosaics.classes, mosaics.colours))
        contrastive_loss = self._contrastive_loss(reading.vectors[found], classes, colours)
        return box_loss / len(samples.objects) + 2 * object_loss + contrastive_loss

    def _contrastive_loss(self, vectors: Tensor, classes: Tensor, colours: Tensor) -> Tensor:
        """Against plain descriptions, and against coloured ones, which keep a class from collapsing to a point."""
        texts = self.detector.text(*(part.to(self.device) for part in self.wordings.draw()))
        logits, plain = vectors @ texts.T / self.recipe.config.temperature, len(self.wordings.coloured)
        coloured = torch.where(colours >= 0, self.wordings.coloured[classes, colours] - plain, -1)
        loss = description_loss(logits[:, :plain], classes)
        return loss + 0.4 * description_loss(logits[:, plain:], coloured)
