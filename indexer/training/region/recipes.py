"""The ways to train a region model."""

from dataclasses import dataclass

from indexer.training.loop import Schedule
from retrieval.models.region.config import RegionConfig


@dataclass(frozen=True)
class Recipe:
    config: RegionConfig
    schedule: Schedule
    crop_size: int
    crops_an_image: int
    crops_across: int = 1
    """A training picture is a mosaic of this many crops by this many."""


RECIPES = {
    "default": Recipe(
        RegionConfig(),
        Schedule(epochs=12, batch_size=12, rate=8e-4, trunk_rate=2e-4, weight_decay=0.05, warm_up=0.03),
        crop_size=256,
        crops_an_image=8,
    ),
    "long": Recipe(
        RegionConfig(),
        Schedule(epochs=8, batch_size=2, rate=1e-3, trunk_rate=4e-4, weight_decay=0.1, warm_up=0.03),
        crop_size=320,
        crops_an_image=14,
        crops_across=3,
    ),
    "paper": Recipe(
        RegionConfig(
            trunk="resnet50",
            width=256,
            head_width=1024,
            proposals=1000,
            text_backbone="huawei-noah/TinyBERT_General_4L_312D",
            text_revision=None,
            distance_sign=1,
        ),
        Schedule(
            epochs=200, batch_size=8, rate=0.01, trunk_rate=0.01, weight_decay=1e-4, optimiser="sgd", warm_up=1 / 200
        ),
        crop_size=640,
        crops_an_image=1,
    ),
}
