"""What the region head learns from: which boxes it is shown, and the contrastive loss against descriptions."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from indexer.training.region.mosaics import Mosaics

MATCH_IOU = 0.5
FIT_BONUS = 0.1
BOXES_A_CROP = 48
JITTERED_COPIES = 2


class Samples(NamedTuple):
    boxes: list[Tensor]
    """For each picture."""
    objects: Tensor
    """For each box, the number of the true object that it shows, or -1 for background."""
    fit: Tensor
    """The confidence to learn. It grows with the overlap, so that the tightest box of an object ranks first."""


def sample_boxes(proposals: list[Tensor], mosaics: Mosaics, crops: int) -> Samples:
    """Proposals, true boxes and jittered ones: true boxes alone teach neither background nor refinement."""
    chosen, objects, overlaps, earlier = [], [], [], 0
    for proposed, true, cut in zip([own.cpu() for own in proposals], mosaics.boxes, mosaics.fragments, strict=True):
        truth = torch.from_numpy(true)
        boxes = torch.cat([proposed, truth, _jittered(truth.repeat(JITTERED_COPIES, 1))])
        # The empty box gives a picture without objects something to take the best of.
        overlap, best = box_iou(boxes, torch.cat([truth, torch.zeros(1, 4)])).nan_to_num().max(1)
        doubtful = (box_iou(boxes, torch.from_numpy(cut)) > 0.4).any(1)
        found = overlap >= MATCH_IOU
        positive, negative = found.nonzero()[:, 0], (~found & ~doubtful).nonzero()[:, 0]
        positive = positive[torch.randperm(len(positive))[: crops * BOXES_A_CROP // 2]]
        # Proposals come best first, so these are the hardest background.
        rows = torch.cat([positive, negative])[: crops * BOXES_A_CROP]
        chosen.append(boxes[rows])
        objects.append(torch.where(found, best + earlier, -1)[rows])
        overlaps.append(overlap[rows])
        earlier += len(truth)
    overlap = torch.cat(overlaps)
    return Samples(chosen, torch.cat(objects), (overlap + FIT_BONUS).clamp(max=1) * (overlap >= MATCH_IOU))


def _jittered(boxes: Tensor) -> Tensor:
    return boxes + (0.12 * torch.randn_like(boxes)).clamp(-0.4, 0.4) * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def description_loss(logits: Tensor, own: Tensor) -> Tensor:
    """logits: [regions, descriptions]; own: each region's description, or -1 where it has none here.

    Each region must pick its description, as in the paper. Each description must also pick its regions,
    since search ranks regions for a text.
    """
    rows = (own >= 0).nonzero()[:, 0]
    if not len(rows):
        return 0 * logits.sum()
    present = own[rows].unique()
    logits, own, present = logits[rows], own[rows].to(logits.device), present.to(logits.device)
    asked = logits[:, present]
    to_region = asked.logsumexp(0) - asked.masked_fill(own[:, None] != present, -1e4).logsumexp(0)
    return functional.cross_entropy(logits, own, label_smoothing=0.02) + 0.25 * to_region.mean()
