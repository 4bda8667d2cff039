"""Adapting a CLIP-like model: MLPs on its cached vectors or, with LoRA, its towers too."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from indexer.building.encode import encode_images
from indexer.fingerprints import seen_record
from indexer.training.augment import SMALLEST_CROP, jitter, turn_and_crop
from indexer.training.embeddings import CachedEmbeddings
from indexer.training.examples import digest
from indexer.training.loop import Schedule, fit
from indexer.training.options import TrainingOptions
from indexer.training.pixels import load_pixels, pixels_at
from indexer.training.scene.folders import TrainingFolder
from indexer.training.scene.losses import contrastive_loss
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.validation import val_score
from retrieval.errors import DatasetError
from retrieval.models.archive import pack, write_archive
from retrieval.models.clip.adapters import AdaptedModel, Adapters
from retrieval.models.device import choose_device, fast_dtype
from retrieval.models.registry import ModelSource, load_towers
from retrieval.models.scene.vocabulary import split_words

ADAPTER_SCHEDULE = Schedule(epochs=8, batch_size=256, rate=1e-3, trunk_rate=0, weight_decay=0.1)
TOWER_SCHEDULE = Schedule(epochs=10, batch_size=160, rate=3e-4, trunk_rate=1e-3, weight_decay=0.1)
TOWER_TEMPERATURE = 0.05
TOWER_CAPTIONS = 3
"""Of each image's captions, how many go through the text tower in a step."""
CENTRING_SAMPLE = 512


class AdapterTask:
    metric = "score"

    def __init__(
        self, adapters: Adapters, pairs: Pairs, folders: Sequence[TrainingFolder], cache: CachedEmbeddings
    ) -> None:
        self.adapters, self.pairs = adapters, pairs
        self.network: nn.Module = adapters
        self.trunk: nn.Module = adapters.updates.requires_grad_(False)
        self._images, self._texts = map(torch.from_numpy, (cache.files(pairs.paths), cache.texts(pairs.texts)))
        self._folders = folders
        self._vals = [(cache.files(val.paths), cache.texts(val.texts)) for folder in folders if (val := folder.val)]

    def __len__(self) -> int:
        return len(self.pairs)

    def loss(self, examples: Tensor) -> Tensor:
        matches = self.pairs.matches(examples, "cpu")
        images, texts = self.adapters.image(self._images[examples]), self.adapters.text(self._texts[matches.captions])
        return contrastive_loss(images @ texts.T, matches)

    def validate(self) -> float:
        image, text = self.adapters.image.adapt, self.adapters.text.adapt
        return val_score(self._folders, [(image(images), text(texts)) for images, texts in self._vals])


class TowerTask:
    metric = "score"

    def __init__(
        self,
        adapters: Adapters,
        pairs: Pairs,
        folders: Sequence[TrainingFolder],
        base: ModelSource,
        rank: int,
        device: str,
    ) -> None:
        self.towers, self.adapters, self.pairs, self.device = load_towers(base, device), adapters, pairs, device
        towers = self.towers.network.requires_grad_(False).to(fast_dtype(device, training=True))
        if not adapters.updated:
            adapters.add_updates({name: (*weight.shape, rank) for name, weight in _block_matrices(towers)})
        adapters.to(device).attach_updates(towers)
        self.network: nn.Module = adapters
        self.trunk: nn.Module = adapters.updates
        self._pixels = load_pixels(pairs.paths, math.ceil(self.towers.side / SMALLEST_CROP), device)
        self._folders, self._vals = folders, [folder.val for folder in folders if folder.val]

    def __len__(self) -> int:
        return len(self.pairs)

    def loss(self, examples: Tensor) -> Tensor:
        matches = self.pairs.matches(examples, self.device, TOWER_CAPTIONS)
        views = jitter(turn_and_crop(pixels_at(self._pixels, examples, self.device), self.towers.side))
        images = self.adapters.image(self.towers.encode_images(views))
        texts = self.adapters.text(self.towers.encode_texts([self.pairs.texts[at] for at in matches.captions.tolist()]))
        return contrastive_loss(images @ texts.T, matches, TOWER_TEMPERATURE)

    def validate(self) -> float:
        model = AdaptedModel(self.towers, self.adapters)
        vectors = [(encode_images(model, val.paths), model.embed_texts(val.texts)) for val in self._vals]
        return val_score(self._folders, vectors)


def train_adapters(
    folders: Sequence[TrainingFolder], output: Path, options: TrainingOptions, start: ModelSource
) -> float:
    """A class name is its images' caption."""
    if boxed := [folder.name for folder in folders if folder.kind == "boxes"]:
        raise DatasetError(f"A CLIP-like model is adapted on captions or class folders, and {boxed[0]} has only boxes.")
    trains = [folder.train for folder in folders]
    base, device = start.base() or start, choose_device(options.device)
    pairs, cache = Pairs(trains, lambda text: tuple(split_words(text))), CachedEmbeddings(start, device)
    torch.manual_seed(options.seed)
    if start.file:
        adapters = Adapters.open(start.archive())
    else:
        step = math.ceil(len(pairs) / CENTRING_SAMPLE)
        adapters = Adapters.centring(cache.files(pairs.paths[::step]), cache.texts(pairs.texts[::step]))
    task: AdapterTask | TowerTask
    if options.lora:
        task = TowerTask(adapters, pairs, folders, base, options.lora, device)
        # A whole batch takes some 20 GB. A GPU that lacks them says so, but a CPU's process would be killed.
        schedule = TOWER_SCHEDULE if device == "cuda" else replace(TOWER_SCHEDULE, batch_size=16)
    else:
        task, schedule = AdapterTask(adapters, pairs, folders, cache), ADAPTER_SCHEDULE
    schedule = options.adjust(schedule.for_examples(len(pairs)), fine_tuning=bool(start.file))
    settings = digest(schedule, options.seed, options.lora, start.fingerprint, [train.captions for train in trains])
    scores = fit(task, schedule, options.seed, output, settings)
    about = {"kind": "scene", "base": asdict(base), "dimension": len(adapters.image.centre)}
    about |= {"updated": adapters.updated, "training": {"val": scores}}
    write_archive(output, about, pack(adapters) | seen_record(pairs.paths, start))
    return max(scores)


def _block_matrices(towers: nn.Module) -> list[tuple[str, Tensor]]:
    """Both libraries number their transformer blocks, and nothing else that holds a matrix."""
    return [
        (name, weight)
        for name, weight in towers.named_parameters()
        if weight.ndim == 2 and any(part.isdigit() for part in name.split("."))
    ]
