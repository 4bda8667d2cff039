"""The ways to train a scene model."""

from dataclasses import dataclass
from typing import Literal

from indexer.training.loop import Schedule
from retrieval.models.scene.config import SceneConfig


@dataclass(frozen=True)
class Recipe:
    config: SceneConfig
    schedule: Schedule
    loss: Literal["contrastive", "triplet"]
    word_dropout: float = 0
    jitter: bool = False


RECIPES = {
    "default": Recipe(
        SceneConfig(),
        Schedule(epochs=8, batch_size=128, rate=9e-4, trunk_rate=3e-4, weight_decay=0.05),
        loss="contrastive",
        word_dropout=0.05,
        jitter=True,
    ),
    "paper": Recipe(
        SceneConfig(image_size=224, colour_cell=1, drop_stop_words=True),
        Schedule(epochs=70, batch_size=64, rate=2e-4, trunk_rate=2e-4, weight_decay=0, decay="steps", warm_up=0),
        loss="triplet",
    ),
}
