"""The scene model's losses. `cosines` are [images, captions]."""

from torch import Tensor
from torch.nn import functional

from indexer.training.scene.pairs import Matches

TEMPERATURE = 0.07
MARGIN = 0.2
TEACHER_WEIGHT = 10


def imitation_loss(vectors: Tensor, targets: Tensor) -> Tensor:
    return TEACHER_WEIGHT * (1 - (vectors * targets).sum(1)).mean()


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
