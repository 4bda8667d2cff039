"""The losses of a region model, for images in which only some classes are labelled.

A box that matches no object is not simply background: it is only known not to be one of its image's complete classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from indexer.training.region.colours import UNCLEAR
from indexer.training.region.mosaics import Mosaic
from indexer.training.region.wordings import ANY, Texts
from retrieval.models.region.network import best_proposals

ANCHORS_PER_OBJECT = 7
MIN_REACH = 6
"""Anchors within this many pixels of a small object's centre may stand for it, though they lie outside its box."""
DOUBTFUL_IOU = 0.3
MATCH_IOU = 0.5
FIT_BONUS = 0.1
POSITIVE_BOXES, NEGATIVE_BOXES = 80, 56
RARE_MATCH_WEIGHT = 5.0
"""A text that names a colour or a type matches few regions, so each match counts for more."""
NEVER = -1e4


class ProposalLoss(NamedTuple):
    """Sums over one image."""

    scores: Tensor
    boxes: Tensor
    weight: Tensor


def proposal_loss(logits: Tensor, boxes: Tensor, anchors: Tensor, mosaic: Mosaic) -> ProposalLoss:
    """logits: [anchors, classes]; boxes and anchors: [anchors, 4]."""
    truth, classes, doubtful = (
        torch.from_numpy(values).to(boxes.device) for values in (*mosaic.objects[:2], mosaic.doubtful)
    )
    rows, objects, quality = _assign(logits.detach().logsumexp(1).sigmoid(), boxes.detach(), anchors, truth)
    # An anchor must not be any complete class but its own object's.
    denied = mosaic.complete_at(anchors) & ~(box_iou(boxes.detach(), doubtful) > DOUBTFUL_IOU).any(1, keepdim=True)
    denied[rows] = ~classes[objects]
    own = _any_of(logits[rows], classes[objects])
    scores = functional.softplus(_any_of(logits, denied)).sum()
    scores += functional.binary_cross_entropy_with_logits(own, quality, reduction="sum")
    return ProposalLoss(scores, (generalized_box_iou_loss(boxes[rows], truth[objects]) * quality).sum(), quality.sum())


def _assign(scores: Tensor, boxes: Tensor, anchors: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Task-aligned assignment: each object gets the anchors within it that already predict it best.

    Returns those anchors, the object of each, and the score that each should give.
    """
    if not len(truth):
        return scores[:0].long(), scores[:0].long(), scores[:0]
    points, centres = (anchors[:, :2] + anchors[:, 2:]) / 2, (truth[:, None, :2] + truth[:, None, 2:]) / 2
    reach = (truth[:, None, 2:] - centres).clamp(min=MIN_REACH)
    overlaps = box_iou(truth, boxes) * ((points - centres).abs() < reach).all(2)
    alignment = scores.clamp(min=1e-3).sqrt() * overlaps**5
    chosen = alignment >= alignment.topk(ANCHORS_PER_OBJECT).values[:, -1:].clamp(min=1e-20)
    rows = chosen.any(0).nonzero()[:, 0]
    objects = (overlaps * chosen)[:, rows].argmax(0)
    best_overlap = ((overlaps * chosen).amax(1) + FIT_BONUS).clamp(max=1)
    return rows, objects, (alignment[objects, rows] / alignment.amax(1)[objects]).sqrt() * best_overlap[objects]


def _any_of(logits: Tensor, classes: Tensor) -> Tensor:
    """The logit of being one of some classes."""
    return logits.masked_fill(~classes, NEVER).logsumexp(1)


class Samples(NamedTuple):
    """The boxes that the head is shown."""

    boxes: Tensor
    objects: Tensor
    """The number of the true object that each shows, or -1."""
    fit: Tensor
    """The confidence to learn. It grows with the overlap, so that the tightest box of an object ranks first."""
    denied: Tensor
    """[boxes, classes]: what a box that shows no object is known not to be."""


@torch.no_grad()
def sample_boxes(logits: Tensor, boxes: Tensor, mosaic: Mosaic) -> Samples:
    """Proposals, true boxes and jittered ones: true boxes alone teach neither background nor refinement."""
    scores, boxes = logits.logsumexp(1).cpu(), boxes.clamp(0, len(mosaic.pixels)).cpu()
    proposed = boxes[best_proposals(boxes, scores, POSITIVE_BOXES + 2 * NEGATIVE_BOXES)]
    truth = torch.from_numpy(mosaic.objects.boxes)
    jitter = (0.1 * torch.randn_like(truth)).clamp(-0.3, 0.3) * (truth[:, 2:] - truth[:, :2]).repeat(1, 2)
    boxes = torch.cat([proposed[(proposed[:, 2:] - proposed[:, :2] > 1).all(1)], truth, truth + jitter])
    # The empty box gives an image without objects something to take the best of.
    overlap, objects = box_iou(boxes, torch.cat([truth, torch.zeros(1, 4)])).max(1)
    matched, complete = overlap >= MATCH_IOU, mosaic.complete_at(boxes)
    doubtful = (box_iou(boxes, torch.from_numpy(mosaic.doubtful)) > DOUBTFUL_IOU).any(1)
    # Each crop gets an even share of the positives, or a full car park would take them all.
    positive = matched.nonzero()[:, 0]
    crowding = (complete[positive, None] == complete[positive]).all(2).sum(1)
    positive = positive[(torch.rand(len(positive)) * crowding).argsort()[:POSITIVE_BOXES]]
    negative = (~matched & ~doubtful).nonzero()[:NEGATIVE_BOXES, 0]  # Proposals come best first, so these are hard.
    rows = torch.cat([positive, negative])
    fit = (overlap + FIT_BONUS).clamp(max=1) * matched
    denied = complete | (overlap > DOUBTFUL_IOU)[:, None]  # A poor box of a known object is no other object.
    return Samples(boxes[rows], torch.where(matched, objects, -1)[rows], fit[rows], denied[rows])


def confidence_loss(logits: Tensor, class_probabilities: Tensor, samples: Samples) -> Tensor:
    """A box without an object is penalised only as far as the network takes it for a class that it cannot be."""
    blame = (class_probabilities.detach() * samples.denied).sum(1).clamp(max=1)
    # -log(1 - blame · sigmoid(logit)), in a form that is stable for large logits.
    denial = functional.softplus(logits) - functional.softplus(logits + (1 - blame).clamp(min=1e-9).log())
    fitting = functional.binary_cross_entropy_with_logits(logits, samples.fit, reduction="none")
    return torch.where(samples.objects >= 0, fitting, denial).mean()


def class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """The paper's contrastive loss. A region labelled with a parent may pick any of its children."""
    return (logits.logsumexp(1) - _any_of(logits, classes)).sum()


def wording_loss(logits: Tensor, classes: Tensor, types: Tensor, colours: Tensor, texts: Texts) -> Tensor:
    """Whether each text describes each region, [regions, texts], wherever the labels settle that.

    Unlike a softmax, this gives a cosine a meaning of its own, by which a search can tell that nothing matches.
    """
    shared = classes.float() @ texts.classes.float().T
    unknown = torch.tensor(torch.nan, device=logits.device)
    of_class = torch.where(shared == 0, 0, torch.where(shared == classes.sum(1, keepdim=True), 1, unknown))
    of_type = torch.where(shared == 0, 0, types[:, texts.types])
    of_colour = torch.where(colours[:, None] == UNCLEAR, unknown, (colours[:, None] == texts.colours).float())
    parts = torch.stack([torch.where(texts.types == ANY, of_class, of_type), of_colour.where(texts.colours != ANY, 1)])
    targets = torch.where((parts < 0.05).any(0), 0, parts.prod(0))
    weights = RARE_MATCH_WEIGHT ** ((texts.colours != ANY).float() + (texts.types != ANY))
    losses = functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), reduction="none", pos_weight=weights
    )
    return (losses * ~targets.isnan()).sum()
