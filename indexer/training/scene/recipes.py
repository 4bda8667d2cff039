"""The ways to train a scene model."""

from dataclasses import dataclass
from typing import Literal

from indexer.training.loop import Schedule
from retrieval.models.scene.config import SceneConfig


@dataclass(frozen=True)
class Recipe:
    config: SceneConfig
    schedule: Schedule
    loss: Literal["contrastive", "triplet"] = "contrastive"
    word_dropout: float = 0.05
    jitter: bool = True
    passes: int = 1
    """Over the images, in an epoch."""
    max_epoch_images: int | None = None
    views_per_image: int = 0
    """Further views that a teacher describes. With 0, it sees one of each uncaptioned tile, and no others."""
    view_share: float = 1
    """The views in a step, for each of its other images."""
    phrases_per_word: int = 2
    caption_weight: float = 1
    """Of the captions' loss, beside a teacher's."""
    retention: float = 1
    """The weight of imitating a teacher on images and captions."""
    synthesis: bool = False
    """Whether to add mosaics, mixed land cover, clouds and other stretches."""
    refining: bool = False
    """Whether the image encoder is trained already. Its first layers and its batch statistics are then frozen, and all
    the rest of it learns at the trunk's rate. The teacher's rankings are imitated too."""
    blend: float = 1
    """The share of training's change to each weight that is kept. Less gives up some of the new for more of the old."""
    refit_steps: int = 0
    """Of each stage in refitting.py, after blending."""
    max_words: int | None = None
    """With a limit, the vocabulary also gets sub-word pieces, and drops inflected forms to make room."""


RECIPES = {
    "default": Recipe(SceneConfig(), Schedule(epochs=8, batch_size=128, rate=9e-4, trunk_rate=3e-4, weight_decay=0.05)),
    "long": Recipe(
        SceneConfig(),
        Schedule(epochs=16, batch_size=256, rate=2e-3, trunk_rate=1e-3, weight_decay=0.05),
        passes=5,
        views_per_image=12,
        phrases_per_word=6,
        caption_weight=0.4,
    ),
    "broaden": Recipe(
        SceneConfig(),
        Schedule(epochs=7, batch_size=64, rate=1e-3, trunk_rate=8e-5, weight_decay=0.01, decay="late", warm_up=0.03),
        max_epoch_images=12_800,
        views_per_image=2,
        view_share=0.4,
        phrases_per_word=3,
        caption_weight=0.4,
        retention=3,
        synthesis=True,
        refining=True,
        blend=0.42,
        refit_steps=1200,
        max_words=11_000,
    ),
    "paper": Recipe(
        SceneConfig(image_size=224, colour_cell=1, drop_stop_words=True),
        Schedule(epochs=70, batch_size=64, rate=2e-4, trunk_rate=2e-4, weight_decay=0, decay="steps", warm_up=0),
        loss="triplet",
        word_dropout=0,
        jitter=False,
    ),
}
