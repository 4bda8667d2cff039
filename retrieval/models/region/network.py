"""The SIAM-CML network. It has no classifier: a region's class is the description nearest its vector."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import MultiScaleRoIAlign, box_iou, clip_boxes_to_image, nms

from retrieval.models.device import fast_precision
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.pyramid import LEVELS, Pyramid
from retrieval.models.region.text import TextEncoder

ANCHOR_SIZES = ((20, 36), (56, 84), (128, 192), (280, 420))
ANCHOR_SHAPES = (0.5, 1.0, 2.0)
CUT = 7
SAME_OBJECT_IOU, AGREEING_IOU = 0.5, 0.6
VOTING_CONFIDENCE = 0.3
"""It is fixed, so that an object has the same box whatever confidence is asked for."""

BOX_CODER = BoxCoder(weights=(10, 10, 5, 5))


class Regions(NamedTuple):
    boxes: Tensor
    """[N, 4]"""
    confidences: Tensor
    """[N]: that the box is an object at all, whatever its class."""
    vectors: Tensor
    """[N, D], of unit length."""

    def take(self, rows: Tensor | slice) -> "Regions":
        return Regions(*(values[rows] for values in self))


class Reading(NamedTuple):
    """What the head makes of each box."""

    vectors: Tensor
    object_logits: Tensor
    box_deltas: Tensor


class FastRpnHead(RPNHead):  # type: ignore[misc]
    """Convolves in 16 bits but answers in 32, which box arithmetic needs."""

    def forward(self, maps: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        with fast_precision(maps[0].device.type, self.training):
            logits, deltas = super().forward(maps)
        return [level.float() for level in logits], [level.float() for level in deltas]


class RegionNetwork(nn.Module):
    def __init__(self, config: RegionConfig) -> None:
        super().__init__()
        self.pyramid = Pyramid(config).to(memory_format=torch.channels_last)
        anchors = AnchorGenerator(ANCHOR_SIZES, (ANCHOR_SHAPES,) * len(ANCHOR_SIZES))
        self.rpn = RegionProposalNetwork(
            anchors,
            FastRpnHead(config.width, anchors.num_anchors_per_location()[0]),
            fg_iou_thresh=0.6,
            bg_iou_thresh=0.35,
            batch_size_per_image=128,
            positive_fraction=0.5,
            pre_nms_top_n={"training": 150, "testing": 4 * config.proposals},
            post_nms_top_n={"training": 64, "testing": config.proposals},
            nms_thresh=0.7,
        )
        self.align = MultiScaleRoIAlign(list(LEVELS), CUT, sampling_ratio=1, canonical_scale=84)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(config.width * CUT * CUT, config.head_width),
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

    def maps(self, pixels: Tensor) -> dict[str, Tensor]:
        with fast_precision(pixels.device.type, self.training):
            maps: dict[str, Tensor] = self.pyramid(pixels)
        return {name: level.float() for name, level in maps.items()}

    def propose(
        self, pixels: Tensor, maps: dict[str, Tensor], truth: list[Tensor] | None = None
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Each picture's proposed boxes and, given the true ones in training, the RPN's losses."""
        images = ImageList(pixels.permute(0, 3, 1, 2), _sizes(pixels))
        proposals, losses = self.rpn(images, maps, [{"boxes": boxes} for boxes in truth] if truth else None)
        return proposals, losses

    def read(self, pixels: Tensor, maps: dict[str, Tensor], boxes: list[Tensor]) -> Reading:
        cuts = self.align(_planar(maps), boxes, _sizes(pixels))
        with fast_precision(pixels.device.type, self.training):
            features = self.head(cuts)
        features = features.float()
        return Reading(
            functional.normalize(self.project(features)), self.objectness(features)[:, 0], self.refine(features)
        )

    def find(self, pixels: Tensor, min_confidence: float) -> Regions:
        """The objects in one picture, [1, H, W, 3]."""
        maps, floor = self.maps(pixels), min(min_confidence, VOTING_CONFIDENCE)
        proposals, _ = self.propose(pixels, maps)
        maps = _planar(maps)  # Once for both readings.
        first = self.read(pixels, maps, proposals)
        likely = first.object_logits.sigmoid() >= floor / 2
        boxes = BOX_CODER.decode_single(first.box_deltas[likely], proposals[0][likely])
        boxes = clip_boxes_to_image(boxes, _sizes(pixels)[0])
        # Read again at the refined box, so that a vector is like the one that this box gives as a query.
        second = self.read(pixels, maps, [boxes])
        confidences = ((first.object_logits[likely] + second.object_logits) / 2).sigmoid()
        # The cap keeps a box that a higher floor never reads again from passing that floor.
        confidences = confidences.minimum(2 * first.object_logits[likely].sigmoid())
        regions = Regions(boxes, confidences, second.vectors)
        regions = _voted(regions.take((confidences >= floor) & (boxes[:, 2:] - boxes[:, :2] >= 2).all(1)))
        return regions.take(regions.confidences >= min_confidence)


def _voted(regions: Regions) -> Regions:
    """Each object once: its surest box, averaged with those that agree with it."""
    kept = nms(regions.boxes, regions.confidences, SAME_OBJECT_IOU)
    voters = (box_iou(regions.boxes[kept], regions.boxes) > AGREEING_IOU) & (regions.confidences >= VOTING_CONFIDENCE)
    voters[range(len(kept)), kept] = True
    votes = functional.normalize(voters * regions.confidences, 1)
    return Regions(votes @ regions.boxes, regions.confidences[kept], functional.normalize(votes @ regions.vectors))


def _planar(maps: dict[str, Tensor]) -> dict[str, Tensor]:
    """RoIAlign cannot read channels-last."""
    return {name: maps[name].contiguous() for name in LEVELS}


def _sizes(pixels: Tensor) -> list[tuple[int, int]]:
    return [(pixels.shape[1], pixels.shape[2])] * len(pixels)
