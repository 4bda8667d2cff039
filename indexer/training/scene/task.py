"""Matching images with captions, as a task for the training loop."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from indexer.datasets.dataset import Captioned
from indexer.evaluation.recall import Recall
from indexer.training.augment import SMALLEST_CROP, jitter_colour, jitter_sharpness, turn_and_crop
from indexer.training.examples import load_pixels
from indexer.training.scene.large import Vectors
from indexer.training.scene.losses import caption_counts, contrastive_loss, imitation_loss, triplet_loss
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
        train: Captioned,
        vals: Sequence[Captioned],
        teacher: Vectors | None,
        device: str,
    ) -> None:
        self.encoders = network.to(device)
        self.network: nn.Module = network
        self.trunk: nn.Module = network.image.trunk
        self.vocabulary, self.recipe, self.teacher, self.device = vocabulary, recipe, teacher, device
        self._pixels = load_pixels(train.paths, math.ceil(recipe.config.image_size / SMALLEST_CROP))
        self._vals = [(val, load_pixels(val.paths, recipe.config.image_size)) for val in vals]
        words_of = {text: tuple(vocabulary.encode(text)) for text in train.texts}
        self._text_of = {words: text for text, words in words_of.items()}
        encoded = ([words_of[text] for text in texts if words_of[text]] for texts in train.captions)
        self._examples = [(row, captions) for row, captions in enumerate(encoded) if captions]

    def __len__(self) -> int:
        return len(self._examples)

    def views(self, rows: Sequence[int]) -> Tensor:
        """Training pictures, augmented."""
        views = turn_and_crop(torch.from_numpy(self._pixels[list(rows)]).to(self.device), self.recipe.config.image_size)
        return jitter_colour(jitter_sharpness(views)) if self.recipe.jitter else views

    def loss(self, examples: Tensor) -> Tensor:
        rows, captions = zip(*(self._examples[example] for example in examples.tolist()), strict=True)
        if self.recipe.loss == "triplet":
            captions = tuple([own[int(torch.randint(len(own), ()))]] for own in captions)
        distinct, counts = caption_counts(captions)
        images = self._embed_images(self.views(rows))
        texts = self._embed_words([self._drop_some(words) for words in distinct])
        loss = (triplet_loss if self.recipe.loss == "triplet" else contrastive_loss)(
            images @ texts.T, counts.to(self.device)
        )
        if self.teacher:
            loss += imitation_loss(images, self.teacher.images[list(rows)])
            loss += imitation_loss(texts, self.teacher.stacked([self._text_of[words] for words in distinct]))
        return loss

    def validate(self) -> float:
        """Each folder's mR on its own val split, averaged."""
        return float(np.mean([self._recall(*val).mean() for val in self._vals]))

    def _recall(self, val: Captioned, pixels: np.ndarray) -> Recall:
        images = torch.cat([self._embed_images(batch.to(self.device)) for batch in torch.from_numpy(pixels).split(64)])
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
