"""The scene model's losses. `cosines` are [images, captions]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from indexer.training.scene.pairs import Matches

TEMPERATURE = 0.07
MARGIN = 0.2
TEACHER_WEIGHT = 10
RANKING_WEIGHT, RANKING_TEMPERATURE = 3, 0.05
CONCEPT_WEIGHT, CONCEPT_SHARPNESS, POSITIVE_WEIGHT, ANCHOR_WEIGHT = 0.3, 15, 2, 0.1


def imitation_loss(vectors: Tensor, targets: Tensor) -> Tensor:
    """One minus the cosine, weighted by each target's length."""
    weights: Tensor = targets.norm(dim=1)
    return TEACHER_WEIGHT * (weights - (vectors * targets).sum(1)).mean()


def ranking_loss(vectors: Tensor, targets: Tensor, gallery: Tensor) -> Tensor:
    """How differently `vectors` and their `targets` rank a gallery [M, D], as a KL divergence.

    It weighs the small differences among near neighbours, which decide recall but hardly change a cosine.
    """
    own, taught = (
        (functional.normalize(side) @ gallery.T / RANKING_TEMPERATURE).log_softmax(1) for side in (vectors, targets)
    )
    return RANKING_WEIGHT * functional.kl_div(own, taught, reduction="batchmean", log_target=True)


def contrastive_loss(cosines: Tensor, matches: Matches, temperature: float = TEMPERATURE) -> Tensor:
    """Symmetric InfoNCE. A caption that several images share is a positive for each of them."""
    logits, counts = (cosines / temperature).masked_fill(~matches.rivals, -1e4), matches.counts
    to_text = functional.cross_entropy(logits, counts / counts.sum(1, keepdim=True))
    to_image = -(logits.log_softmax(0) * counts).sum() / counts.sum()
    return (to_text + to_image) / 2


def triplet_loss(cosines: Tensor, matches: Matches) -> Tensor:
    """The hinge of each matching pair against every wrong caption and every wrong image, summed."""
    images, captions = matches.counts.nonzero(as_tuple=True)
    matching, wrong = cosines[images, captions][:, None], (matches.counts == 0) & matches.rivals
    to_text = (MARGIN - matching + cosines[images]).relu() * wrong[images]
    to_image = (MARGIN - matching + cosines.T[captions]).relu() * wrong.T[captions]
    return (to_text.sum() + to_image.sum()) / len(images)


class Prototypes(nn.Module):
    """A vector for each concept. Images that show the concept are drawn to it, and so are its wordings.

    Each concept is a yes-or-no question of its own, since an image shows several and its labels leave some open.
    """

    anchors: Tensor

    def __init__(self, anchors: Tensor, shares: Tensor) -> None:
        """`anchors` [concepts, D] are where the wordings lie at first; `shares` of the images show each concept."""
        super().__init__()
        self.register_buffer("anchors", anchors)
        self.directions = nn.Parameter(anchors.clone())
        # Vectors are centred, so what half of all images show cannot have a high cosine with them all.
        self.thresholds = nn.Parameter((0.45 - shares).clamp(min=0.05))

    def vectors(self) -> Tensor:
        return functional.normalize(self.directions)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """images: [N, D]; labels: [N, concepts], NaN where unknown."""
        vectors = self.vectors()
        logits = CONCEPT_SHARPNESS * (images @ vectors.T - self.thresholds)
        errors = functional.binary_cross_entropy_with_logits(
            logits, labels.nan_to_num(0), ~labels.isnan(), reduction="sum", pos_weight=torch.tensor(POSITIVE_WEIGHT)
        )
        return CONCEPT_WEIGHT * errors / len(images) + ANCHOR_WEIGHT * (1 - (vectors * self.anchors).sum(1)).sum()
