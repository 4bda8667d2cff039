"""The shape of a region model, as saved with its weights."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class RegionConfig:
    """A field that a model file lacks takes its default here, so a default must never change."""

    trunk: str = "resnet18"
    width: int = 128
    head_width: int = 512
    deformable: bool = True
    filter_pool: bool = True

    anchor_sizes: Sequence[Sequence[int]] = ((20, 36), (56, 84), (128, 192), (280, 420))
    """For each level of the pyramid."""
    anchor_ratios: Sequence[float] = (0.5, 1.0, 2.0)
    proposal_classes: int = 1
    """The RPN has a score for each class, so that a dataset teaches it only about the classes that it labels."""
    proposals: int | None = 150
    """The most proposals in one window. With None, `min_proposal_score` alone limits them."""
    min_proposal_score: float = 0.0
    proposal_weight: float = 0.0
    """The RPN's share in a detection's confidence. The rest is the head's."""
    confidence_bias: float = 0.0
    """Added to the confidence's logit."""
    small_image_side: int = 640
    """An image no longer than this is enlarged 1.5 times."""

    text_backbone: str = "sentence-transformers/all-MiniLM-L6-v2"
    text_revision: str | None = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    text_width: int = 384
    prompt: str = "transport: {}"
    """Tells the text backbone which sense of a word is meant."""
    tokens: int = 32
    tdfc: bool = True
    distance_sign: int = -1
    """The paper's softmax of plain distance, +1, favours the farthest token; -1 favours the nearest."""
    ffc: bool = True

    dimension: int = 255
    """A stored vector has one more, for confidence."""
    temperature: float = 0.07
    match_cosine: float | None = None
    """The cosine above which training makes a text describe a region."""
