"""The SIAM-CML network. A region's class is not one of its outputs, but the description nearest the region's vector."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import nms, roi_align

from retrieval.models.region.config import RegionConfig
from retrieval.models.region.pyramid import STRIDES, Pyramid
from retrieval.models.region.text import TextEncoder

POOLED_SIDE = 7
MIDDLE_LEVEL_SIDE = 84
"""A box of this size, up to twice this, is pooled from the second level."""
PROPOSAL_IOU = 0.7
HEAD_DELTA_SCALES = (10.0, 10.0, 5.0, 5.0)


class Proposals(NamedTuple):
    """The RPN's output at each of A anchors."""

    logits: Tensor
    """[N, A, classes]"""
    boxes: Tensor
    """[N, A, 4]"""
    anchors: Tensor
    """[A, 4]"""


class HeadOutput(NamedTuple):
    vectors: Tensor
    """[boxes, D], of unit length."""
    logits: Tensor
    """[boxes]: that the box is an object at all, whatever its class."""
    boxes: Tensor
    """[boxes, 4], refined."""


class ProposalNetwork(nn.Module):
    def __init__(self, config: RegionConfig) -> None:
        super().__init__()
        self.config, anchors = config, len(config.anchor_sizes[0]) * len(config.anchor_ratios)
        self.head = RPNHead(config.width, anchors)
        self.head.cls_logits = nn.Conv2d(config.width, anchors * config.proposal_classes, kernel_size=1)
        nn.init.normal_(self.head.cls_logits.weight, std=0.01)
        nn.init.constant_(self.head.cls_logits.bias, -8)  # Nearly every anchor is background.

    def forward(self, maps: list[Tensor]) -> Proposals:
        logits, deltas = self.head(maps)

        def by_anchor(levels: list[Tensor], values: int) -> Tensor:
            return torch.cat([level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, values) for level in levels], 1)

        anchors = torch.cat(list(map(self._anchors, maps, self.config.anchor_sizes, STRIDES)))
        boxes = shifted(anchors, by_anchor(deltas, 4).float())
        return Proposals(by_anchor(logits, self.config.proposal_classes).float(), boxes, anchors)

    def _anchors(self, level: Tensor, sizes: Sequence[int], stride: int) -> Tensor:
        halves = [(size / r**0.5 / 2, size * r**0.5 / 2) for r in self.config.anchor_ratios for size in sizes]
        around = torch.tensor([(-x, -y, x, y) for x, y in halves], device=level.device).round()
        steps = (stride * torch.arange(length, device=level.device).float() for length in level.shape[2:])
        y, x = torch.meshgrid(*steps, indexing="ij")
        return (torch.stack([x, y, x, y], -1)[:, :, None] + around).reshape(-1, 4)


class RegionNetwork(nn.Module):
    def __init__(self, config: RegionConfig) -> None:
        super().__init__()
        self.config = config
        self.pyramid = Pyramid(config).to(memory_format=torch.channels_last)
        self.rpn = ProposalNetwork(config).to(memory_format=torch.channels_last)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(config.width * POOLED_SIDE**2, config.head_width),
            nn.LayerNorm(config.head_width),
            nn.ReLU(),
            nn.Linear(config.head_width, config.head_width),
            nn.ReLU(),
        )
        self.project = nn.Linear(config.head_width, config.dimension)
        self.objectness = nn.Linear(config.head_width, 1)
        self.refine = nn.Linear(config.head_width, 4)
        nn.init.normal_(self.refine.weight, std=0.001)
        self.text = TextEncoder(config)

    def propose(self, pixels: Tensor) -> tuple[list[Tensor], Proposals]:
        """Images [N, H, W, 3] to the maps that `read` takes, and the RPN's output."""
        maps = self.pyramid(pixels)
        # RoIAlign reads neither 16 bits nor channels-last.
        return [level.float().contiguous() for level in maps[:-1]], self.rpn(maps)

    def read(self, maps: list[Tensor], images: Tensor, boxes: Tensor) -> HeadOutput:
        """The head's output for `boxes` [B, 4], each in the image that `images` [B] numbers."""
        sizes = boxes[:, 2:] - boxes[:, :2]
        areas, pooled, rows = sizes[:, 0] * sizes[:, 1], [], []
        levels = (areas >= MIDDLE_LEVEL_SIDE**2).long() + (areas >= (2 * MIDDLE_LEVEL_SIDE) ** 2).long()
        numbered = torch.cat([images[:, None].float(), boxes], 1)
        for number, level in enumerate(maps):
            rows.append((levels == number).nonzero()[:, 0])
            pooled.append(roi_align(level, numbered[rows[-1]], POOLED_SIDE, 1 / STRIDES[number], sampling_ratio=1))
        features = self.head(torch.cat(pooled)).float()[torch.cat(rows).argsort()]
        with torch.autocast(boxes.device.type, enabled=False):  # 16 bits are too coarse for boxes and vectors.
            deltas = self.refine(features) / torch.tensor(HEAD_DELTA_SCALES, device=boxes.device)
            vectors = functional.normalize(self.project(features))
            return HeadOutput(vectors, self.objectness(features)[:, 0], shifted(boxes, deltas))

    def forward(self, pixels: Tensor, min_confidence: Tensor, given: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The whole detector, on one image [1, H, W, 3]. This is what is exported to ONNX.

        Returns the boxes, confidences and vectors of the detections, before duplicates are merged,
        and then the vectors of the `given` boxes.
        """
        config, (maps, proposals) = self.config, self.propose(pixels)
        logits = proposals.logits[0].logsumexp(1)
        rows = (logits.sigmoid() >= config.min_proposal_score).nonzero()[:, 0]
        boxes, logits = clipped(proposals.boxes[0][rows], pixels), logits[rows]
        rows = best_proposals(boxes, logits, config.proposals)
        boxes, prior = boxes[rows], config.proposal_weight * logits[rows] + config.confidence_bias

        def read(boxes: Tensor) -> HeadOutput:
            return self.read(maps, torch.zeros_like(boxes[:, 0]), boxes)

        first = read(boxes)
        # A box that is dropped here for one threshold must not pass that threshold when a lower one is asked for.
        ceiling = 2 * (prior + (1 - config.proposal_weight) * first.logits).sigmoid()
        rows = (ceiling >= min_confidence).nonzero()[:, 0]
        boxes = clipped(first.boxes[rows], pixels)
        # Read again at the refined box, so that a vector is like the one that this box gives as a query.
        second = read(boxes)
        logits = prior[rows] + (1 - config.proposal_weight) * (first.logits[rows] + second.logits) / 2
        return boxes, torch.minimum(logits.sigmoid(), ceiling[rows]), second.vectors, read(given).vectors


def best_proposals(boxes: Tensor, logits: Tensor, limit: int | None) -> Tensor:
    """The rows that survive non-maximum suppression, best first."""
    if limit is None:
        kept: Tensor = nms(boxes, logits.sigmoid(), PROPOSAL_IOU)
        return kept
    rows = logits.argsort(descending=True)[: 8 * limit]
    return rows[nms(boxes[rows], logits[rows], PROPOSAL_IOU)[:limit]]


def shifted(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Faster R-CNN's box decoding: a shift in units of the box's size, and the logarithm of its growth."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sizes * (0.5 + deltas[..., :2])
    halves = sizes * deltas[..., 2:].clamp(max=math.log(64)).exp() / 2
    return torch.cat([centres - halves, centres + halves], -1)


def clipped(boxes: Tensor, pixels: Tensor) -> Tensor:
    x, y = boxes[:, 0::2].clamp(0, pixels.shape[2]), boxes[:, 1::2].clamp(0, pixels.shape[1])
    return torch.stack([x[:, 0], y[:, 0], x[:, 1], y[:, 1]], 1)
