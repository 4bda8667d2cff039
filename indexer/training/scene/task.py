"""Matching images with captions, and imitating a teacher, as a task for the training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from indexer.datasets.dataset import Captioned
from indexer.evaluation.recall import Recall
from indexer.training.augment import jitter, turn_and_crop
from indexer.training.pixels import load_pixels, pixels_at
from indexer.training.scene.losses import contrastive_loss, imitation_loss, triplet_loss
from indexer.training.scene.material import Material
from indexer.training.scene.recipes import Recipe
from retrieval.models.device import fast_precision
from retrieval.models.scene.network import SceneNetwork
from retrieval.models.scene.vocabulary import Vocabulary

PHRASES_AN_IMAGE = 6
NO_WORD = -1


class SceneTask:
    metric = "mR"

    def __init__(
        self,
        network: SceneNetwork,
        vocabulary: Vocabulary,
        recipe: Recipe,
        material: Material,
        vals: Sequence[Captioned],
        device: str,
    ) -> None:
        self.encoders = network.to(device)
        self.network: nn.Module = network
        self.trunk: nn.Module = network.image.trunk
        self.recipe, self.material, self.device = recipe, material, device
        self._words = _word_ids(vocabulary, [*material.pairs.texts, *material.phrases])
        self._vals = [
            (load_pixels(val.paths, recipe.config.image_size, device), _word_ids(vocabulary, val.texts), val.owners)
            for val in vals
        ]

    def __len__(self) -> int:
        return len(self.material.pairs) * self.recipe.passes

    def pictures(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        """Captioned images and then the teacher's views, augmented."""
        side = self.recipe.config.image_size
        pictures = turn_and_crop(pixels_at(self.material.pixels, rows, self.device), side)
        if self.material.views and views is not None:
            drawn = self.material.views.draw(views, side)
            pictures = torch.cat([pictures, drawn.rot90(int(torch.randint(4, ())), (1, 2))])
        return jitter(pictures) if self.recipe.jitter else pictures

    def loss(self, examples: Tensor) -> Tensor:
        pairs, targets, triplets = self.material.pairs, self.material.targets, self.recipe.loss == "triplet"
        rows = examples % len(pairs)
        matches = pairs.matches(rows, self.device, most=1 if triplets else None)
        views = _some(len(self.material.views or ()), len(rows))
        phrases = _some(len(self.material.phrases), PHRASES_AN_IMAGE * len(rows))
        text_rows = torch.cat([matches.captions, len(pairs.texts) + phrases])
        images = self._embed_images(self.pictures(rows, views))
        words = torch.cat([self._drop_some(self._words[matches.captions]), self._words[len(pairs.texts) + phrases]])
        texts = self._embed_words(words)
        cosines = images[: len(rows)] @ texts[: len(matches.captions)].T
        loss = (triplet_loss if triplets else contrastive_loss)(cosines, matches)
        if not targets:
            return loss
        image_rows = torch.cat([rows, len(pairs) + views])
        taught = imitation_loss(images, targets.images[image_rows]) + imitation_loss(texts, targets.texts[text_rows])
        return self.recipe.caption_weight * loss + taught

    def validate(self) -> float:
        """Each folder's mR on its own val split, averaged."""
        return float(np.mean([self._recall(*val).mean() for val in self._vals]))

    def _recall(self, pixels: Tensor, words: Tensor, owners: np.ndarray) -> Recall:
        images = torch.cat([self._embed_images(batch.to(self.device)) for batch in pixels.split(64)])
        distinct, places = words.unique(dim=0, return_inverse=True)
        return Recall.of_vectors(images.cpu().numpy(), self._embed_words(distinct).cpu()[places].numpy(), owners)

    def _embed_images(self, pixels: Tensor) -> Tensor:
        with fast_precision(self.device, training=True):
            cells = self.encoders.image(pixels)
        return functional.normalize(cells.float().mean((2, 3)))

    def _embed_words(self, words: Tensor) -> Tensor:
        """As in a search, a text of no known word has the zero vector."""
        lengths = (words != NO_WORD).sum(1).to(self.device)
        vectors = self.encoders.text(words.clamp(0).to(self.device), lengths.clamp(1))
        return functional.normalize(vectors) * (lengths[:, None] > 0)

    def _drop_some(self, words: Tensor) -> Tensor:
        """Queries are terser than captions, and lose their unknown words."""
        kept = (torch.rand(words.shape) >= self.recipe.word_dropout) & (words != NO_WORD)
        kept[:, 0] |= ~kept.any(1)
        return words.where(kept, NO_WORD).gather(1, kept.argsort(dim=1, descending=True, stable=True))


def _word_ids(vocabulary: Vocabulary, texts: Sequence[str]) -> Tensor:
    encoded = [vocabulary.encode(text) for text in texts]
    ids = np.full((len(texts), max(1, *map(len, encoded))), NO_WORD)
    for row, words in zip(ids, encoded, strict=True):
        row[: len(words)] = words
    return torch.from_numpy(ids)


def _some(total: int, count: int) -> Tensor:
    return torch.randint(max(1, total), (min(total, count),))
