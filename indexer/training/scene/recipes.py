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
    """Over the captioned images, in an epoch."""
    views_a_picture: int = 0
    """Further views that a teacher describes. With 0, it sees one of each uncaptioned tile, and no others."""
    phrases_a_word: int = 2
    caption_weight: float = 1
    """Of the captions' loss, beside a teacher's."""


RECIPES = {
    "default": Recipe(SceneConfig(), Schedule(epochs=8, batch_size=128, rate=9e-4, trunk_rate=3e-4, weight_decay=0.05)),
    "long": Recipe(
        SceneConfig(),
        Schedule(epochs=16, batch_size=256, rate=2e-3, trunk_rate=1e-3, weight_decay=0.05),
        passes=5,
        views_a_picture=12,
        phrases_a_word=6,
        caption_weight=0.4,
    ),
    "paper": Recipe(
        SceneConfig(image_size=224, colour_cell=1, drop_stop_words=True),
        Schedule(epochs=70, batch_size=64, rate=2e-4, trunk_rate=2e-4, weight_decay=0, decay="steps", warm_up=0),
        loss="triplet",
        word_dropout=0,
        jitter=False,
    ),
}
