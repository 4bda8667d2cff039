"""From captioned folders to a scene model file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from indexer.datasets.dataset import Dataset
from indexer.training.augment import SMALLEST_CROP, turn_and_crop
from indexer.training.examples import Examples, captioned_files, cut_train_and_val, digest
from indexer.training.loop import fit
from indexer.training.options import TrainingOptions
from indexer.training.scene.export import save_scene_model
from indexer.training.scene.recipes import RECIPES
from indexer.training.scene.task import SceneTask
from retrieval.errors import DatasetError, ModelError
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.resnet import load_imagenet
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.network import TRUNK, SceneNetwork
from retrieval.models.scene.vocabulary import Vocabulary
from retrieval.terminal import counted, log

ABLATIONS: dict[str, dict[str, Any]] = {
    "aspp": {"dilations": ()},
    "suppression": {"suppression": "none"},
    "backward": {"suppression": "forward"},
}
FEWEST_BATCHES = 8
CALIBRATION_PICTURES = 256


def train_scenes(folders: Sequence[Path], output: Path, options: TrainingOptions, start: Archive | None) -> float:
    """Train, write the model, and return its score on val."""
    device = choose_device(options.device)
    recipe = RECIPES[options.recipe]
    config = _config(SceneConfig(**start.about["config"]) if start else recipe.config, options)
    train, vals = _examples([Dataset.read(folder, options.captions) for folder in folders], config.image_size)
    # A small set gets smaller batches, or an epoch would be a single step.
    batch_size = min(recipe.schedule.batch_size, max(16, len(train) // FEWEST_BATCHES))
    recipe = replace(recipe, config=config, schedule=options.adjust(replace(recipe.schedule, batch_size=batch_size)))

    known = Vocabulary(start.about["words"] if start else (), config.drop_stop_words)
    # From scratch, a word seen once is mostly a typo; when fine-tuning, it is what the user came to teach.
    vocabulary = known.extended(train.texts, min_count=1 if start else 2)
    torch.manual_seed(options.seed)
    network = SceneNetwork(config, len(vocabulary))
    if start:
        _inherit(network, start)
    elif options.pretrained:
        load_imagenet(network.image.trunk, TRUNK)
    task = SceneTask(network, vocabulary, recipe, train, vals, device)
    if len(task) < 2:
        raise DatasetError("The captions share too few words to learn from. Fine-tune with --from bundled.")
    log.info("Training on %s with %s, on the %s.", counted(len(task), "image"), counted(len(vocabulary), "word"), device)
    settings = digest(recipe, options.seed, options.start, options.pretrained, train.captions)
    scores = fit(task, recipe.schedule, options.seed, output, settings)

    training = {"folders": [folder.resolve().name for folder in folders], "seed": options.seed, "val": scores}
    about = {"kind": "scene", "config": asdict(config), "words": vocabulary.words, "training": training}
    samples = train.pixels[:: math.ceil(len(train) / CALIBRATION_PICTURES)]
    samples = turn_and_crop(torch.from_numpy(samples), config.image_size).round().byte().numpy()
    save_scene_model(output, network, about, samples)
    return max(scores)


def _config(config: SceneConfig, options: TrainingOptions) -> SceneConfig:
    for part in options.without:
        if part not in ABLATIONS or options.start:
            raise ModelError(f"--without takes {', '.join(ABLATIONS)}, and only for a new model; not {part!r}.")
        config = replace(config, **ABLATIONS[part])
    return replace(config, image_size=options.image_size or config.image_size)


def _examples(datasets: Sequence[Dataset], side: int) -> tuple[Examples, list[Examples]]:
    train, vals = {}, []
    for dataset in datasets:
        splits = {path: dataset.split_of(path) for path in dataset.captioned()}
        train_paths, val_paths = cut_train_and_val(dataset.root, splits)
        train |= captioned_files(dataset, train_paths)
        vals.append(Examples.load(captioned_files(dataset, val_paths), side))
    return Examples.load(train, math.ceil(side / SMALLEST_CROP)), vals


def _inherit(network: SceneNetwork, start: Archive) -> None:
    """Take the old model's weights; the rows of new words stay as they were drawn."""
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            old = torch.from_numpy(np.asarray(start.weight(name)))
            (tensor[: len(old)] if name == "text.embedding.weight" else tensor).copy_(old)
