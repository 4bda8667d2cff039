"""Losses over cosines [images, captions], given how often each image has each caption (`counts`)."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TEMPERATURE = 0.07
MARGIN = 0.2
TEACHER_WEIGHT = 10

Caption = TypeVar("Caption")


def caption_counts(captions: Sequence[list[Caption]]) -> tuple[list[Caption], Tensor]:
    """A batch's distinct captions, and `counts`."""
    places = {caption: place for place, caption in enumerate(dict.fromkeys(c for own in captions for c in own))}
    counts = [np.bincount([places[caption] for caption in own], minlength=len(places)) for own in captions]
    return list(places), torch.from_numpy(np.stack(counts)).float()


def imitation_loss(vectors: Tensor, targets: np.ndarray) -> Tensor:
    return TEACHER_WEIGHT * (1 - (vectors * torch.from_numpy(targets).to(vectors.device)).sum(1)).mean()


def contrastive_loss(cosines: Tensor, counts: Tensor) -> Tensor:
    """Symmetric InfoNCE. A caption that several images share is a positive for each of them."""
    logits = cosines / TEMPERATURE
    to_text = functional.cross_entropy(logits, counts / counts.sum(1, keepdim=True))
    to_image = -(logits.log_softmax(0) * counts).sum() / counts.sum()
    return (to_text + to_image) / 2


def triplet_loss(cosines: Tensor, counts: Tensor) -> Tensor:
    """The hinge of each matching pair against every wrong caption and every wrong image, summed."""
    images, captions = counts.nonzero(as_tuple=True)
    matching, wrong = cosines[images, captions][:, None], counts == 0
    to_text = (MARGIN - matching + cosines[images]).relu() * wrong[images]
    to_image = (MARGIN - matching + cosines.T[captions]).relu() * wrong.T[captions]
    return (to_text.sum() + to_image.sum()) / len(images)
