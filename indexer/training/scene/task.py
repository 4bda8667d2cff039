"""Matching images with captions, as a task for the training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from indexer.evaluation.recall import Recall
from indexer.training.augment import jitter_colour, turn_and_crop
from indexer.training.examples import Examples
from indexer.training.scene.losses import contrastive_loss, triplet_loss
from indexer.training.scene.recipes import Recipe
from retrieval.models.device import fast_precision
from retrieval.models.scene.network import SceneNetwork
from retrieval.models.scene.vocabulary import Vocabulary

Words = tuple[int, ...]


class SceneTask:
    metric = "mR"

    def __init__(
        self,
        network: SceneNetwork,
        vocabulary: Vocabulary,
        recipe: Recipe,
        train: Examples,
        vals: Sequence[Examples],
        device: str,
    ) -> None:
        self.encoders = network.to(device)
        self.network: nn.Module = network
        self.trunk: nn.Module = network.image.trunk
        self.vocabulary, self.recipe, self.train, self.vals, self.device = vocabulary, recipe, train, vals, device
        encoded = ([tuple(words) for text in texts if (words := vocabulary.encode(text))] for texts in train.captions)
        self.examples = [(row, captions) for row, captions in enumerate(encoded) if captions]

    def __len__(self) -> int:
        return len(self.examples)

    def loss(self, examples: Tensor) -> Tensor:
        rows, captions = zip(*(self.examples[example] for example in examples.tolist()), strict=True)
        if self.recipe.loss == "triplet":
            captions = tuple([own[int(torch.randint(len(own), ()))]] for own in captions)
        distinct = list(dict.fromkeys(words for own in captions for words in own))
        counts = torch.tensor([[own.count(words) for words in distinct] for own in captions], device=self.device)
        views = turn_and_crop(torch.from_numpy(self.train.pixels[list(rows)]).to(self.device), self.recipe.config.image_size)
        images = self._embed_images(jitter_colour(views, self.recipe.colour_jitter))
        texts = self._embed_words([self._drop_some(words) for words in distinct])
        return (triplet_loss if self.recipe.loss == "triplet" else contrastive_loss)(images @ texts.T, counts.float())

    def validate(self) -> float:
        """Each folder's mR on its own val split, averaged."""
        return float(np.mean([self._recall(val).mean() for val in self.vals]))

    def _recall(self, val: Examples) -> Recall:
        batches = torch.from_numpy(val.pixels).split(64)
        images = torch.cat([self._embed_images(batch.to(self.device)) for batch in batches])
        captions = [tuple(self.vocabulary.encode(text)) for text in val.texts]
        distinct = sorted(set(captions) - {()})
        vectors = dict(zip(distinct, self._embed_words(distinct).cpu().numpy(), strict=True)) if distinct else {}
        texts = np.stack([vectors.get(words, np.zeros(images.shape[1])) for words in captions])
        return Recall.of_vectors(images.cpu().numpy(), texts, val.owners)

    def _embed_images(self, pixels: Tensor) -> Tensor:
        with fast_precision(self.device, training=True):
            cells = self.encoders.image(pixels)
        return functional.normalize(cells.float().mean((2, 3)))

    def _embed_words(self, captions: Sequence[Words]) -> Tensor:
        padded = pad_sequence([torch.tensor(words) for words in captions], batch_first=True).to(self.device)
        lengths = torch.tensor([len(words) for words in captions], device=self.device)
        return functional.normalize(self.encoders.text(padded, lengths))

    def _drop_some(self, words: Words) -> Words:
        """Queries are terser than captions, and lose their unknown words."""
        draws = torch.rand(len(words)).tolist()
        return tuple(word for word, draw in zip(words, draws, strict=True) if draw >= self.recipe.word_dropout) or words
