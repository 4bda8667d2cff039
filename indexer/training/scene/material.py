"""All that a scene model learns from: captioned images and, with a teacher, further views and phrases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from indexer.training.augment import SMALLEST_CROP
from indexer.training.pixels import load_pixels, load_tiles
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.phrases import phrases
from indexer.training.scene.recipes import Recipe
from indexer.training.scene.teacher import Targets, teacher_targets
from indexer.training.scene.views import Views
from retrieval.models.registry import ModelSource


@dataclass(frozen=True)
class Material:
    pairs: Pairs
    pixels: Tensor
    """Of the pairs' images."""
    views: Views | None = None
    phrases: Sequence[str] = ()
    targets: Targets | None = None

    @classmethod
    def gather(
        cls,
        pairs: Pairs,
        teacher: ModelSource | None,
        uncaptioned: Sequence[Path],
        words: Sequence[str],
        recipe: Recipe,
        device: str,
    ) -> "Material":
        side = math.ceil(recipe.config.image_size / SMALLEST_CROP)
        pixels = load_pixels(pairs.paths, side, device)
        if not teacher:
            return cls(pairs, pixels)
        pictures = load_tiles(uncaptioned, side, device)
        if recipe.views_a_picture:
            pictures = torch.cat([pixels, pictures.to(pixels.device)])
        views = Views(pictures, recipe.views_a_picture or 1, device) if len(pictures) else None
        texts = phrases(words, pairs.texts, recipe.phrases_a_word)
        targets = teacher_targets(teacher, pairs, views, texts, recipe.config.dimension, device)
        return cls(pairs, pixels, views, texts, targets)
