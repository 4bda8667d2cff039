"""The losses of a region model, for images in which only some classes are labelled.

A box that matches no object is not simply background: it is only known not to be one of its image's complete classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from indexer.training.region.colours import UNCLEAR
from indexer.training.region.mosaics import Mosaics
from indexer.training.region.wordings import ANY, Texts
from retrieval.models.region.network import PROPOSAL_IOU, Proposals

ANCHORS_PER_OBJECT = 7
MIN_REACH = 6
"""Anchors within this many pixels of a small object's centre may stand for it, though they lie outside its box."""
DOUBTFUL_IOU = 0.3
MATCH_IOU = 0.5
FIT_BONUS = 0.1
PROPOSED_BOXES, POSITIVE_BOXES, NEGATIVE_BOXES = 192, 80, 56
RARE_MATCH_WEIGHT = 5.0
"""A text that names a colour or a type matches few regions, so each match counts for more."""
NEVER = -1e4


class ProposalLoss(NamedTuple):
    """Sums over a batch."""

    scores: Tensor
    boxes: Tensor
    weight: Tensor


def proposal_loss(proposals: Proposals, mosaics: Mosaics) -> ProposalLoss:
    logits, boxes, anchors = proposals
    images, rows, objects, quality = _assign(proposals, mosaics.boxes)
    classes = mosaics.classes[images, objects]
    # An anchor must not be any complete class but its own object's.
    denied = mosaics.complete_at(anchors) & ~_is_doubtful(boxes.detach(), mosaics)[..., None]
    denied[images, rows] = ~classes
    own = _any_of(logits[images, rows], classes)
    scores = functional.softplus(_any_of(logits, denied)).sum()
    scores += functional.binary_cross_entropy_with_logits(own, quality, reduction="sum")
    misfit = generalized_box_iou_loss(boxes[images, rows], mosaics.boxes[images, objects])
    return ProposalLoss(scores, (misfit * quality).sum(), quality.sum())


@torch.no_grad()
def _assign(proposals: Proposals, truth: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Task-aligned assignment: each object gets the anchors within it that already predict it best.

    Returns the image and the row of those anchors, the object of each, and the score that each should give.
    """
    logits, boxes, anchors = proposals
    points, centres = (anchors[:, :2] + anchors[:, 2:]) / 2, (truth[..., None, :2] + truth[..., None, 2:]) / 2
    reach = (truth[..., None, 2:] - centres).clamp(min=MIN_REACH)
    overlaps = box_iou(truth, boxes) * ((points - centres).abs() < reach).all(3)  # [N, objects, anchors]
    alignment = logits.logsumexp(2).sigmoid().clamp(min=1e-3).sqrt()[:, None] * overlaps**5
    chosen = alignment >= alignment.topk(ANCHORS_PER_OBJECT).values[..., -1:].clamp(min=1e-20)
    overlaps *= chosen
    images, rows = chosen.any(1).nonzero(as_tuple=True)
    objects = overlaps[images, :, rows].argmax(1)
    best_overlap = (overlaps.amax(2) + FIT_BONUS).clamp(max=1)[images, objects]
    share_of_best = alignment[images, objects, rows] / alignment.amax(2)[images, objects]
    return images, rows, objects, share_of_best.sqrt() * best_overlap


def _is_doubtful(boxes: Tensor, mosaics: Mosaics) -> Tensor:
    doubtful: Tensor = (box_iou(boxes, mosaics.doubtful) > DOUBTFUL_IOU).any(2)
    return doubtful


def _any_of(logits: Tensor, classes: Tensor) -> Tensor:
    """The logit of being one of some classes."""
    return logits.masked_fill(~classes, NEVER).logsumexp(-1)


class Samples(NamedTuple):
    """The boxes that the head is shown."""

    images: Tensor
    boxes: Tensor
    objects: Tensor
    """The number of the true object that each shows, or -1."""
    fit: Tensor
    """The confidence to learn. It grows with the overlap, so that the tightest box of an object ranks first."""
    denied: Tensor
    """[boxes, classes]: what a box that shows no object is known not to be."""


@torch.no_grad()
def sample_boxes(proposals: Proposals, mosaics: Mosaics) -> Samples:
    """Proposals, true boxes and jittered ones: true boxes alone teach neither background nor refinement."""
    truth = mosaics.boxes
    jitter = (0.1 * torch.randn_like(truth)).clamp(-0.3, 0.3) * (truth[..., 2:] - truth[..., :2]).repeat(1, 1, 2)
    boxes = torch.cat([_best_proposals(proposals, mosaics.pixels.shape[1]), truth, truth + jitter], 1)
    overlap, objects = box_iou(boxes, truth).nan_to_num().max(2)
    matched, crops = overlap >= MATCH_IOU, mosaics.crop_at(boxes)
    # Each crop gets an even share of the positives, or a full car park would take them all.
    crowding = (functional.one_hot(crops, mosaics.cells.shape[1]) * matched[..., None]).sum(1).gather(1, crops)
    turns = (torch.rand_like(overlap) * crowding).masked_fill(~matched, torch.inf).argsort().argsort()
    negative = ~matched & ~_is_doubtful(boxes, mosaics) & (boxes[..., 2:] - boxes[..., :2] > 1).all(2)
    negative &= negative.cumsum(1) <= NEGATIVE_BOXES  # Proposals come best first, so these are hard.
    rows = (negative | (matched & (turns < POSITIVE_BOXES))).nonzero(as_tuple=True)
    fit = (overlap + FIT_BONUS).clamp(max=1) * matched
    # A poor box of a known object is no other object.
    denied = mosaics.complete_at(boxes) | (overlap > DOUBTFUL_IOU)[..., None]
    return Samples(rows[0], boxes[rows], torch.where(matched, objects, -1)[rows], fit[rows], denied[rows])


def _best_proposals(proposals: Proposals, side: int) -> Tensor:
    """[N, boxes, 4], best first. Those that a better one overlaps are empty: this is Fast NMS, which takes a batch."""
    order = proposals.logits.logsumexp(2).argsort(descending=True)[:, : 4 * PROPOSED_BOXES]
    boxes = proposals.boxes.take_along_dim(order[..., None], 1).clamp(0, side)
    kept = ~(box_iou(boxes, boxes) > PROPOSAL_IOU).triu(1).any(1)
    best: Tensor = boxes * (kept & (kept.cumsum(1) <= PROPOSED_BOXES))[..., None]
    return best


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
