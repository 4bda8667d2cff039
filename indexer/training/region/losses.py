"""What the region head learns from: which boxes it is shown, and the contrastive loss against descriptions."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

MATCH_IOU = 0.5
BOXES_A_CROP = 48
JITTERED_COPIES = 2


class Samples(NamedTuple):
    boxes: Tensor
    objects: Tensor
    """For each box, the number of the true object that it shows, or -1 for background."""


def sample_boxes(proposals: Tensor, truth: Tensor, fragments: Tensor) -> Samples:
    """Proposals, true boxes and jittered ones: true boxes alone teach neither background nor refinement."""
    copies = truth.repeat(JITTERED_COPIES, 1)
    jittered = copies + (0.12 * torch.randn_like(copies)).clamp(-0.4, 0.4) * (copies[:, 2:] - copies[:, :2]).repeat(
        1, 2
    )
    boxes = torch.cat([proposals, truth, jittered])
    # The empty box gives a crop without objects something to take the best of.
    overlap, objects = box_iou(boxes, torch.cat([truth, boxes.new_zeros(1, 4)])).nan_to_num().max(1)
    doubtful = (box_iou(boxes, fragments) > 0.4).any(1)
    positive, negative = ((overlap >= MATCH_IOU).nonzero()[:, 0], ((overlap < MATCH_IOU) & ~doubtful).nonzero()[:, 0])
    positive = positive[torch.randperm(len(positive))[: BOXES_A_CROP // 2]]
    # Proposals come best first, so these are the hardest background.
    negative = negative[: BOXES_A_CROP - len(positive)]
    return Samples(
        boxes[torch.cat([positive, negative])], torch.cat([objects[positive], torch.full_like(negative, -1)])
    )


def description_loss(logits: Tensor, own: Tensor) -> Tensor:
    """logits: [regions, descriptions]; own: each region's description, or -1 where it has none here.

    Each region must pick its description, as in the paper. Each description must also pick its regions,
    since search ranks regions for a text.
    """
    logits, own = logits[own >= 0], own[own >= 0]
    if not len(own):
        return logits.sum()
    right = functional.one_hot(own, logits.shape[1]).bool()
    present = right.any(0)
    to_region = logits.logsumexp(0)[present] - logits[:, present].masked_fill(~right[:, present], -1e4).logsumexp(0)
    return functional.cross_entropy(logits, own, label_smoothing=0.02) + 0.25 * to_region.mean()
