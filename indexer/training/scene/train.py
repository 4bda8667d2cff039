"""From annotated folders to a scene model file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from indexer.datasets.dataset import Dataset
from indexer.datasets.text import read_text
from indexer.fingerprints import seen_record
from indexer.training.augment import SMALLEST_CROP
from indexer.training.examples import banned_images, digest, uncaptioned_examples
from indexer.training.loop import fit, score_on_val
from indexer.training.options import TrainingOptions
from indexer.training.pixels import load_tiles
from indexer.training.scene.adapting import train_adapters
from indexer.training.scene.concepts import Concepts
from indexer.training.scene.data import TrainingData
from indexer.training.scene.export import save_scene_model
from indexer.training.scene.folders import TrainingFolder, read_folder
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.phrases import PhraseTable, UnseenWords, concept_phrases, concept_texts, word_phrases
from indexer.training.scene.recipes import RECIPES, Recipe
from indexer.training.scene.refitting import refit
from indexer.training.scene.task import ExtraTargets, SceneTask
from indexer.training.scene.teacher import Teacher, open_teacher
from indexer.training.scene.validation import weak_score
from indexer.training.scene.views import Views
from indexer.training.scene.words import choose_vocabulary
from retrieval.errors import DatasetError, ModelError
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.registry import ModelSource, find_model
from retrieval.models.resnet import load_imagenet
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.network import TRUNK, SceneNetwork
from retrieval.models.scene.vocabulary import STOP_WORDS, Vocabulary, split_words
from retrieval.terminal import counted, log

ABLATIONS: dict[str, dict[str, Any]] = {
    "aspp": {"dilations": ()},
    "suppression": {"suppression": "none"},
    "backward": {"suppression": "forward"},
}
CALIBRATION_IMAGES = 256


def train_scenes(roots: Sequence[Path], output: Path, options: TrainingOptions, source: ModelSource | None) -> float:
    """Train, write the model, and return its score on val."""
    teacher_source = find_model(options.teacher, "scene") if options.teacher else None
    _refuse_mismatch(options, adapting := bool(source and source.base()))
    banned = banned_images([Dataset.read(folder) for folder in options.exclude])
    folders = [read_folder(Dataset.read(root, options.captions), banned) for root in roots]
    if not any(folder.val for folder in folders):
        raise DatasetError("Boxes alone cannot train a scene model. Add captions or class folders, or use --regions.")
    if sum(len(folder.train.paths) for folder in folders) < 2:
        raise DatasetError("--exclude leaves too few images to train on.")
    if source and adapting:
        return train_adapters(folders, output, options, source)

    start = source.archive() if source else None
    recipe, device = RECIPES[options.recipe], choose_device(options.device)
    recipe = replace(recipe, config=_config(SceneConfig(**start.about["config"]) if start else recipe.config, options))
    concepts = _concepts(folders)
    words = split_words(read_text(Path(options.words))) if options.words else []
    paths = [path for folder in folders for path in folder.train.paths]
    texts = list(dict.fromkeys(text for folder in folders for text in folder.train.texts))
    # Only a teacher can give a meaning to a concept that no image shows.
    taught = (range(len(concepts)) if teacher_source else concepts.shown_by(texts)) if concepts else []
    captioned = [folder.train for folder in folders if folder.kind == "captions"]
    vocabulary = choose_vocabulary(
        Vocabulary(start.about["words"] if start else (), recipe.config.drop_stop_words),
        [text for images in captioned for text in images.texts],
        words + (concept_texts(concepts, taught) if concepts else []),
        # A word seen once is mostly a typo, but in plain fine-tuning it is what the user came to teach.
        min_count=1 if start and not teacher_source else 2,
        max_words=recipe.max_words,
    )
    pairs = Pairs(captioned, lambda text: tuple(vocabulary.encode(text)))
    if captioned and not len(pairs):
        raise DatasetError("The captions share too few words to learn from. Fine-tune with --from bundled.")
    examples = (pairs.paths, pairs.texts) if len(pairs) else (paths, texts)
    teacher = open_teacher(teacher_source, *examples, recipe.config.dimension, device) if teacher_source else None
    data = TrainingData(folders, pairs, concepts, teacher, recipe, device)
    uncaptioned = uncaptioned_examples([Dataset.read(folder) for folder in options.imagery], banned)
    every_word = words or (teacher_source and not teacher_source.base())
    phrases = [word_phrases(vocabulary.whole_words, pairs.texts, recipe.phrases_per_word)] if every_word else []
    phrases += [concept_phrases(concepts, taught, pairs.texts)] if concepts else []
    unseen = UnseenWords.of(pairs.texts, concepts, data.targets) if concepts and recipe.refining else None
    tables = [PhraseTable.of(some, vocabulary, concepts, teacher, recipe.config.dimension, unseen) for some in phrases]
    extra = _teachers_targets(teacher, tables, data, uncaptioned, recipe, device) if teacher else ExtraTargets(tables)

    torch.manual_seed(options.seed)
    network = SceneNetwork(recipe.config, len(vocabulary))
    if start:
        _inherit(network, vocabulary, start)
    elif options.pretrained:
        load_imagenet(network.image.trunk, TRUNK)
    schedule = options.adjust(recipe.schedule.for_examples(len(data)), fine_tuning=bool(start) and not recipe.refining)
    task = SceneTask(network, vocabulary, recipe, data, extra, folders, device)
    log.info(
        "Training on %s with %s, on the %s.", counted(len(data), "image"), counted(len(vocabulary), "word"), device
    )
    origins = [model and model.fingerprint for model in (source, teacher_source)]
    settings = digest(
        recipe, schedule, options.seed, origins, options.pretrained, texts, words, len(data), len(uncaptioned)
    )
    starting_score = score_on_val(task) if start else None
    scores = fit(task, schedule, options.seed, output, settings, starting_score=starting_score, blend=recipe.blend)
    if recipe.refit_steps:
        torch.manual_seed(options.seed)
        refit(task, recipe.refit_steps)

    training = {"folders": [folder.name for folder in folders], "seed": options.seed, "val": scores}
    about: dict[str, Any] = {
        "kind": "scene",
        "config": asdict(recipe.config),
        "words": vocabulary.words,
        "training": training,
    }
    if concepts:
        about["weak_score"] = weak_score(task.val_folders, task.val_vectors(), concepts, task.embed_texts)
    elif start:
        about["weak_score"] = start.about.get("weak_score")
    torch.manual_seed(options.seed)
    samples = data.batch(data.rows(torch.randperm(len(data))[:CALIBRATION_IMAGES])).pixels
    seen = seen_record([*paths, *uncaptioned], source, teacher_source)
    save_scene_model(output, network, about, samples.round().byte().cpu().numpy(), seen)
    return max(scores)


def _refuse_mismatch(options: TrainingOptions, adapting: bool) -> None:
    own_network = {
        "--teacher": options.teacher,
        "--recipe": options.recipe != "default",
        "--without": options.without,
        "--image-size": options.image_size,
        "--no-pretrained": not options.pretrained,
    }
    if adapting and (given := [name for name, value in own_network.items() if value]):
        raise ModelError(
            f"--from names a CLIP-like model, so leave out what is only for skyseek's own network: {', '.join(given)}."
        )
    if options.lora and not adapting:
        raise ModelError("--lora tunes a CLIP-like model. Name one with --from.")
    if (options.imagery or options.words) and not options.teacher:
        raise ModelError("--imagery and --words have no captions to learn from, so they need a --teacher.")
    if RECIPES[options.recipe].refining and not (options.start and options.teacher):
        raise ModelError(
            f"--recipe {options.recipe} extends a trained model and keeps what it knows. "
            "Name that model twice, as in --from bundled --teacher bundled."
        )


def _config(config: SceneConfig, options: TrainingOptions) -> SceneConfig:
    for part in options.without:
        if part not in ABLATIONS:
            raise ModelError(f"--without takes {', '.join(ABLATIONS)}; not {part!r}.")
        config = replace(config, **ABLATIONS[part])
    return replace(config, image_size=options.image_size or config.image_size)


def _concepts(folders: Sequence[TrainingFolder]) -> Concepts | None:
    """Captions alone need none."""
    if all(folder.kind == "captions" for folder in folders):
        return None
    concepts = Concepts.common()
    for folder in folders:
        if folder.kind == "classes":
            concepts = concepts.with_classes(folder.classes)
        elif folder.kind == "boxes":
            new = [name for name in folder.classes if not concepts.mentioned(name) and name not in STOP_WORDS]
            concepts = concepts.with_classes(new)
    return concepts


def _teachers_targets(
    teacher: Teacher,
    tables: Sequence[PhraseTable],
    data: TrainingData,
    uncaptioned: Sequence[Path],
    recipe: Recipe,
    device: str,
) -> ExtraTargets:
    concepts, captions = data.concepts, data.pairs.texts
    pixels = load_tiles(uncaptioned, math.ceil(recipe.config.image_size / SMALLEST_CROP), device)
    if recipe.views_per_image:
        pixels = torch.cat([*(one.pixels.to(pixels.device) for one in data.sets if not one.chips), pixels])
    views = Views(pixels, recipe.views_per_image or 1, device) if len(pixels) else None
    anchors = None
    if concepts:  # The usual name counts as much as all the other wordings.
        wordings = [teacher.texts(texts) for texts in concepts.wordings]
        anchors = functional.normalize(torch.stack([vectors[0] + vectors.mean(0) for vectors in wordings]))
    caption_targets = teacher.texts(captions).half() if captions else None
    return ExtraTargets(tables, caption_targets, (views, teacher.views(views).half()) if views else None, anchors)


@torch.no_grad()
def _inherit(network: SceneNetwork, vocabulary: Vocabulary, start: Archive) -> None:
    """Take the old model's weights. A new word starts as the old model read it, or at random if it could not."""
    old_words = Vocabulary(start.about["words"])
    for name, tensor in network.state_dict().items():
        old = torch.from_numpy(np.asarray(start.weight(name)))
        if name != "text.embedding.weight":
            tensor.copy_(old)
            continue
        for row, word in zip(tensor, vocabulary.words, strict=True):
            if ids := old_words.word_ids(word):
                row.copy_(old[ids].mean(0))
