"""The ways to train a region model."""

from dataclasses import dataclass, replace
from typing import Any

from indexer.training.loop import Schedule
from retrieval.models.region.config import RegionConfig

DETECTION: dict[str, Any] = {
    "anchor_sizes": ((22,), (56,), (130,), (260,)),
    "anchor_ratios": (1.0,),
    "proposals": None,
    "min_proposal_score": 0.03,
    "proposal_weight": 0.5,
    "confidence_bias": -0.6,  # Puts the best F1 on val near the default confidence.
    "small_image_side": 400,
    "match_cosine": 0.4,
}
"""What every model is given when it is trained, whichever model it starts from."""


@dataclass(frozen=True)
class Recipe:
    config: RegionConfig
    schedule: Schedule
    """A batch counts mosaics, each of up to five crops."""
    mosaic_side: int
    mosaics_per_image: float
    """The length of an epoch."""


_DEFAULT = Recipe(
    RegionConfig(),
    Schedule(epochs=12, batch_size=3, rate=8e-4, trunk_rate=2.4e-4, weight_decay=0.05, warm_up=0.03),
    mosaic_side=512,
    mosaics_per_image=2,
)
RECIPES = {
    "default": _DEFAULT,
    "long": replace(
        _DEFAULT,
        schedule=Schedule(epochs=24, batch_size=8, rate=1e-3, trunk_rate=4e-4, weight_decay=0.1, warm_up=0.03),
        mosaic_side=640,
    ),
    "paper": Recipe(
        RegionConfig(
            trunk="resnet50",
            width=256,
            head_width=1024,
            text_backbone="huawei-noah/TinyBERT_General_4L_312D",
            text_revision=None,
            distance_sign=1,
        ),
        Schedule(
            epochs=200, batch_size=8, rate=0.01, trunk_rate=0.01, weight_decay=1e-4, optimiser="sgd", warm_up=1 / 200
        ),
        mosaic_side=640,
        mosaics_per_image=1,
    ),
}
