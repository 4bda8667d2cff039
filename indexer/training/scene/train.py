"""From captioned folders to a scene model file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from indexer.datasets.dataset import Dataset
from indexer.datasets.text import read_text
from indexer.fingerprints import seen_record
from indexer.training.examples import banned_images, captioned_examples, digest, uncaptioned_examples
from indexer.training.loop import fit
from indexer.training.options import TrainingOptions
from indexer.training.scene.adapting import train_adapters
from indexer.training.scene.export import save_scene_model
from indexer.training.scene.material import Material
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.recipes import RECIPES
from indexer.training.scene.task import SceneTask
from retrieval.errors import DatasetError, ModelError
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.registry import ModelSource, find_model
from retrieval.models.resnet import load_imagenet
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.network import SceneNetwork
from retrieval.models.scene.trunk import TRUNK
from retrieval.models.scene.vocabulary import Vocabulary, split_words
from retrieval.terminal import counted, log

ABLATIONS: dict[str, dict[str, Any]] = {
    "aspp": {"dilations": ()},
    "suppression": {"suppression": "none"},
    "backward": {"suppression": "forward"},
}
CALIBRATION_PICTURES = 256


def train_scenes(folders: Sequence[Path], output: Path, options: TrainingOptions, source: ModelSource | None) -> float:
    """Train, write the model, and return its score on val."""
    teacher = find_model(options.teacher, "scene") if options.teacher else None
    _refuse_mismatch(options, adapting := bool(source and source.base()))
    banned = banned_images([Dataset.read(folder) for folder in options.exclude])
    trains, vals = captioned_examples([Dataset.read(folder, options.captions) for folder in folders], banned)
    if source and adapting:
        return train_adapters(trains, vals, output, options, source)

    start = source.archive() if source else None
    recipe, device = RECIPES[options.recipe], choose_device(options.device)
    config = _config(SceneConfig(**start.about["config"]) if start else recipe.config, options)
    captions = [text for train in trains for text in train.texts]
    words = split_words(read_text(Path(options.words))) if options.words else []
    known = Vocabulary(start.about["words"] if start else (), config.drop_stop_words)
    # From scratch, a word seen once is mostly a typo; when fine-tuning, it is what the user came to teach.
    vocabulary = known.extended(captions, min_count=1 if start else 2).extended(words, min_count=1)
    if not any(map(vocabulary.encode, captions)):
        raise DatasetError("The captions share too few words to learn from. Fine-tune with --from bundled.")
    pairs = Pairs(trains, lambda text: tuple(vocabulary.encode(text)))
    schedule = options.adjust(recipe.schedule.for_examples(len(pairs)), fine_tuning=bool(start))
    recipe = replace(recipe, config=config, schedule=schedule)
    uncaptioned = uncaptioned_examples([Dataset.read(folder) for folder in options.imagery], banned)
    material = Material.gather(pairs, teacher, uncaptioned, vocabulary.words if words else (), recipe, device)

    torch.manual_seed(options.seed)
    network = SceneNetwork(config, len(vocabulary))
    if start:
        _inherit(network, start)
    elif options.pretrained:
        load_imagenet(network.image.trunk, TRUNK)
    task = SceneTask(network, vocabulary, recipe, material, vals, device)
    log.info(
        "Training on %s with %s, on the %s.", counted(len(pairs), "image"), counted(len(vocabulary), "word"), device
    )
    origins = [model and model.fingerprint for model in (source, teacher)]
    settings = digest(recipe, options.seed, origins, options.pretrained, captions, words, len(uncaptioned))
    scores = fit(task, schedule, options.seed, output, settings)

    training = {"folders": [folder.resolve().name for folder in folders], "seed": options.seed, "val": scores}
    about = {"kind": "scene", "config": asdict(config), "words": vocabulary.words, "training": training}
    torch.manual_seed(options.seed)
    samples = task.pictures(torch.arange(0, len(pairs), math.ceil(len(pairs) / CALIBRATION_PICTURES)))
    seen = seen_record([*pairs.paths, *uncaptioned], source, teacher)
    save_scene_model(output, network, about, samples.round().byte().cpu().numpy(), seen)
    return max(scores)


def _refuse_mismatch(options: TrainingOptions, adapting: bool) -> None:
    if adapting and options.teacher:
        raise ModelError("--teacher teaches skyseek's own network, and --from names a CLIP-like model.")
    if options.lora and not adapting:
        raise ModelError("--lora tunes a CLIP-like model. Name one with --from.")
    if (options.imagery or options.words) and not options.teacher:
        raise ModelError("--imagery and --words have no captions to learn from, so they need a --teacher.")


def _config(config: SceneConfig, options: TrainingOptions) -> SceneConfig:
    for part in options.without:
        if part not in ABLATIONS or options.start:
            raise ModelError(f"--without takes {', '.join(ABLATIONS)}, and only for a new model; not {part!r}.")
        config = replace(config, **ABLATIONS[part])
    return replace(config, image_size=options.image_size or config.image_size)


def _inherit(network: SceneNetwork, start: Archive) -> None:
    """Take the old model's weights; the rows of new words stay as they were drawn."""
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            old = torch.from_numpy(np.asarray(start.weight(name)))
            (tensor[: len(old)] if name == "text.embedding.weight" else tensor).copy_(old)
