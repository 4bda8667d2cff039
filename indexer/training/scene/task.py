"""What the scene network learns at each step: to match captions, to tell concepts, and to imitate a teacher."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from indexer.training.augment import jitter
from indexer.training.pixels import load_pixels
from indexer.training.scene.concepts import Concepts
from indexer.training.scene.data import TrainingData
from indexer.training.scene.folders import TrainingFolder
from indexer.training.scene.losses import Prototypes, contrastive_loss, imitation_loss, ranking_loss, triplet_loss
from indexer.training.scene.phrases import NO_WORD, PhraseTable, padded
from indexer.training.scene.recipes import Recipe
from indexer.training.scene.validation import val_score
from indexer.training.scene.views import Views
from retrieval.models.device import fast_precision
from retrieval.models.scene.network import SceneNetwork
from retrieval.models.scene.vocabulary import Vocabulary

PHRASES_PER_IMAGE = 7
GALLERY_SIZE = 2048
CAPTIONED_CONCEPT_PULL, TAUGHT_CONCEPT_PULL = 0.2, 0.5
"""How far concepts move an image that has captions, or a teacher's vector. Those say more, and must still hold."""


@dataclass(frozen=True)
class ExtraTargets:
    """All that is learnt besides the images' own captions, labels and teacher's vectors."""

    phrases: Sequence[PhraseTable] = ()
    caption_targets: Tensor | None = None
    views: tuple[Views, Tensor] | None = None
    """Further views of images, with the teacher's vector of each."""
    anchors: Tensor | None = None
    """The teacher's vector of each concept."""


class SceneTask:
    metric = "score"

    def __init__(
        self,
        network: SceneNetwork,
        vocabulary: Vocabulary,
        recipe: Recipe,
        data: TrainingData,
        extra: ExtraTargets,
        folders: Sequence[TrainingFolder],
        device: str,
    ) -> None:
        self.encoders = network.to(device)
        self.vocabulary, self.recipe, self.data, self.extra, self.device = vocabulary, recipe, data, extra, device
        self.prototypes = self._prototypes(data.concepts).to(device) if data.concepts else None
        self.network: nn.Module = nn.ModuleList([network, self.prototypes]) if self.prototypes else network
        self.trunk: nn.Module = network.image if recipe.refining else network.image.trunk
        if recipe.refining:
            network.image.trunk[:5].requires_grad_(False)
        self.captions = self._word_ids(data.pairs.texts)
        self.val_folders = [folder for folder in folders if folder.val]
        self._vals = [
            (load_pixels(folder.val.paths, recipe.config.image_size, device), self._word_ids(folder.val.texts))
            for folder in folders
            if folder.val
        ]

    def __len__(self) -> int:
        images = len(self.data) * self.recipe.passes
        return min(images, self.recipe.max_epoch_images or images)

    def loss(self, examples: Tensor) -> Tensor:
        if self.recipe.refining:
            self.encoders.image.eval()
        rows = self.data.rows(examples)
        pixels, labels, targets, _ = self.data.batch(rows)
        if self.extra.views:
            views, vectors = self.extra.views
            chosen = torch.randint(len(views), (min(len(views), math.ceil(self.recipe.view_share * len(rows))),))
            drawn = views.draw(chosen, self.recipe.config.image_size).rot90(int(torch.randint(4, ())), (1, 2))
            pixels = torch.cat([pixels, jitter(drawn) if self.recipe.jitter else drawn])
            targets = torch.cat([targets, self.recipe.retention * vectors[chosen].to(targets)])
        images = self.embed_images(pixels)
        captioned = rows[rows < len(self.data.pairs)]
        loss = imitation_loss(images, targets) + self._text_loss(images[: len(captioned)], captioned, len(rows))
        if self.recipe.refining and (taught := self.extra.caption_targets) is not None:
            kept = [*range(len(captioned)), *range(len(rows), len(images))]
            loss = loss + ranking_loss(images[kept], targets[kept], _gallery(taught).to(images))
        if self.prototypes:
            own, pull = images[: len(rows)], torch.where(targets[: len(rows)].any(1), TAUGHT_CONCEPT_PULL, 1)
            pull[: len(captioned)] = CAPTIONED_CONCEPT_PULL
            loss = loss + self.prototypes.loss(torch.lerp(own.detach(), own, pull[:, None]), labels)
        return loss

    def validate(self) -> float:
        return val_score(self.val_folders, self.val_vectors())

    @torch.no_grad()
    def val_vectors(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Those of each folder's val images and texts."""
        vectors = []
        for pixels, words in self._vals:
            images = torch.cat([self.embed_images(batch.to(self.device)) for batch in pixels.split(64)])
            distinct, indices = words.unique(dim=0, return_inverse=True)
            vectors.append((images.cpu().numpy(), self.embed_words(distinct).cpu()[indices].numpy()))
        return vectors

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.embed_words(self._word_ids(texts)).cpu().numpy()

    def _text_loss(self, images: Tensor, rows: Tensor, batch_size: int) -> Tensor:
        """For the captioned `images` of a batch, and for some phrases."""
        extra, loss = self.extra, images.new_zeros(())
        empty = images.new_zeros(0, images.shape[1])
        prototypes = self.prototypes.vectors().detach() if self.prototypes else empty
        for table in extra.phrases:
            words, targets = table.sample(PHRASES_PER_IMAGE * batch_size // len(extra.phrases), prototypes)
            loss = loss + imitation_loss(self.embed_words(words), targets) / len(extra.phrases)
        if not len(rows):
            return loss
        triplets = self.recipe.loss == "triplet"
        matches = self.data.pairs.matches(rows, self.device, limit=1 if triplets else None)
        captions = self.embed_words(self._drop_some(self.captions[matches.captions]))
        matching = (triplet_loss if triplets else contrastive_loss)(images @ captions.T, matches)
        if extra.caption_targets is None:
            return loss + matching
        targets = extra.caption_targets[matches.captions].to(captions)
        loss = (
            loss + self.recipe.caption_weight * matching + self.recipe.retention * imitation_loss(captions, targets) / 2
        )
        if not self.recipe.refining:
            return loss
        return (
            loss + ranking_loss(captions, targets, _gallery(self.data.targets[: len(self.data.pairs)]).to(images)) / 2
        )

    @torch.no_grad()
    def _prototypes(self, concepts: Concepts) -> Prototypes:
        anchors = self.extra.anchors
        if anchors is None:
            anchors = torch.from_numpy(self.embed_texts([wordings[0] for wordings in concepts.wordings]))
        # A concept in words that the teacher does not know has the zero vector, and starts anywhere.
        anchors = functional.normalize(anchors + 1e-3 * torch.randn_like(anchors))
        return Prototypes(anchors, self.data.weights @ self.data.labels.nan_to_num(0))

    def embed_images(self, pixels: Tensor) -> Tensor:
        with fast_precision(self.device, training=True):
            cells = self.encoders.image(pixels)
        return functional.normalize(cells.float().mean((2, 3)))

    def embed_words(self, words: Tensor) -> Tensor:
        """As in a search, a text of no known word has the zero vector."""
        lengths = (words != NO_WORD).sum(1).to(self.device)
        words = words[:, : max(1, int(lengths.max()))]
        # cuDNN's GRU has no bfloat16 kernels.
        with fast_precision(self.device, training=True) if self.device == "cpu" else nullcontext():
            vectors = self.encoders.text(words.clamp(0).to(self.device), lengths.clamp(1))
        return functional.normalize(vectors.float()) * (lengths[:, None] > 0)

    def _drop_some(self, words: Tensor) -> Tensor:
        """Queries are terser than captions, and lose their unknown words."""
        kept = (torch.rand(words.shape) >= self.recipe.word_dropout) & (words != NO_WORD)
        kept[:, 0] |= ~kept.any(1)
        return words.where(kept, NO_WORD).gather(1, kept.argsort(dim=1, descending=True, stable=True))

    def _word_ids(self, texts: Sequence[str]) -> Tensor:
        return padded([self.vocabulary.encode(text) for text in texts])


def _gallery(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors[torch.randperm(len(vectors))[:GALLERY_SIZE]].float())
