"""What a large model can give training: vectors to fit adapters on, and targets for a small model."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from indexer.datasets.dataset import Captioned
from indexer.evaluation.recall import Recall
from indexer.fingerprints import seen_record
from indexer.training.embeddings import CachedEmbeddings
from indexer.training.examples import digest
from indexer.training.loop import Schedule, fit
from indexer.training.options import TrainingOptions
from indexer.training.scene.losses import caption_counts, contrastive_loss
from retrieval.errors import ModelError
from retrieval.models.archive import pack, write_archive
from retrieval.models.clip.adapters import Adapters
from retrieval.models.loading import ModelSource, load_scene_model
from retrieval.models.protocol import unit

ADAPTER_SCHEDULE = Schedule(epochs=8, batch_size=256, rate=1e-3, trunk_rate=0, weight_decay=0.1)


class Vectors(NamedTuple):
    images: np.ndarray
    texts: dict[str, np.ndarray]

    @classmethod
    def of(cls, base: ModelSource, examples: Captioned, device: str) -> "Vectors":
        cache = CachedEmbeddings(base.fingerprint, partial(load_scene_model, base, device))
        texts = list(dict.fromkeys(examples.texts))
        return cls(cache.images(examples.paths), dict(zip(texts, cache.texts(texts), strict=True)))

    def stacked(self, texts: Sequence[str]) -> np.ndarray:
        return np.stack([self.texts[text] for text in texts])


class AdapterTask:
    metric = "mR"

    def __init__(self, adapters: Adapters, sets: Sequence[tuple[Captioned, Vectors]]) -> None:
        """The first of `sets` is for training, and the others are val."""
        self.adapters, ((self.train, self.vectors), *self.vals) = adapters, sets
        self.network: nn.Module = adapters
        self.trunk = nn.Module()

    def __len__(self) -> int:
        return len(self.train.paths)

    def loss(self, examples: Tensor) -> Tensor:
        texts, counts = caption_counts([self.train.captions[row] for row in examples.tolist()])
        images = self.adapters.image(torch.from_numpy(self.vectors.images)[examples])
        return contrastive_loss(images @ self.adapters.text(torch.from_numpy(self.vectors.stacked(texts))).T, counts)

    def validate(self) -> float:
        return float(np.mean([self._recall(*val).mean() for val in self.vals]))

    def _recall(self, val: Captioned, vectors: Vectors) -> Recall:
        texts = self.adapters.text.adapt(vectors.stacked(val.texts))
        return Recall.of_vectors(self.adapters.image.adapt(vectors.images), texts, val.owners)


def train_adapters(
    train: Captioned, vals: Sequence[Captioned], output: Path, options: TrainingOptions, start: ModelSource
) -> float:
    base = start.base() or start
    sets = [(examples, Vectors.of(base, examples, options.device)) for examples in (train, *vals)]
    vectors = sets[0][1]
    torch.manual_seed(options.seed)
    adapters = Adapters.open(start.archive()) if start.file else Adapters(vectors.images.shape[1])
    if not start.file:
        adapters.image.centre[:] = torch.from_numpy(vectors.images.mean(0))
        adapters.text.centre[:] = torch.from_numpy(vectors.stacked(train.texts).mean(0))
    schedule = options.adjust(ADAPTER_SCHEDULE.for_examples(len(train.paths)), fine_tuning=bool(start.file))
    settings = digest(schedule, options.seed, start.fingerprint, train.captions)
    scores = fit(AdapterTask(adapters, sets), schedule, options.seed, output, settings)
    about = {"kind": "scene", "base": asdict(base), "dimension": vectors.images.shape[1], "training": {"val": scores}}
    write_archive(output, about, pack(adapters) | seen_record(train.paths, start))
    return max(scores)


def teacher_targets(teacher: ModelSource, train: Captioned, dimension: int, device: str) -> Vectors:
    """The teacher's vectors, cut to the student's `dimension` along the directions that both sides use most."""
    if not (base := teacher.base()):
        raise ModelError(f"{teacher.name} cannot teach: --teacher takes a CLIP-like model, adapted or not.")
    vectors = Vectors.of(base, train, device)
    sides = [vectors.images, vectors.stacked(list(vectors.texts))]
    if teacher.file:
        adapters = Adapters.open(teacher.archive())
        sides = [adapters.image.adapt(sides[0]), adapters.text.adapt(sides[1])]
    else:
        sides = [unit(side - side.mean(0)) for side in sides]
    _, directions = np.linalg.eigh(sum(side.T @ side / len(side) for side in sides))
    basis = np.pad(directions[:, ::-1], ((0, 0), (0, dimension)))[:, :dimension]
    return Vectors(unit(sides[0] @ basis), dict(zip(vectors.texts, unit(sides[1] @ basis), strict=True)))
