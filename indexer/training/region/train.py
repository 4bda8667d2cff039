"""From folders with object boxes to a region model file."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from indexer.datasets.boxes.discovery import BoxSet, find_boxes
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.classes import read_classes
from indexer.datasets.walk import walk
from indexer.evaluation.detection import average_precision, run_trials
from indexer.training.examples import digest
from indexer.training.loading import made_ahead
from indexer.training.loop import fit
from indexer.training.options import TrainingOptions
from indexer.training.region.examples import annotated_examples, with_old_classes
from indexer.training.region.export import save_region_model
from indexer.training.region.mosaics import MosaicMaker
from indexer.training.region.recipes import RECIPES
from indexer.training.region.task import RegionTask
from indexer.training.region.wordings import ObjectClass, Wordings
from retrieval.errors import DatasetError, ModelError
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.model import RegionModel
from retrieval.models.region.network import RegionNetwork
from retrieval.models.region.text import TextBackbone
from retrieval.models.registry import ModelSource
from retrieval.models.resnet import load_imagenet
from retrieval.terminal import counted, log

ABLATIONS = {"tdfc": "tdfc", "ffc": "ffc", "deformable": "deformable", "filter-pool": "filter_pool"}
SAMPLES = 64


def train_regions(folders: Sequence[Path], output: Path, options: TrainingOptions, source: ModelSource | None) -> float:
    """Train, write the model, and return its score on val."""
    if options.teacher or options.exclude or options.imagery or options.words or options.lora:
        raise ModelError("--teacher, --imagery, --words, --lora and --exclude cannot go with --regions.")
    start = source.archive() if source else None
    device, recipe = choose_device(options.device), RECIPES[options.recipe]
    sets = {folder: find_boxes(walk(folder)) for folder in folders}
    classes = _classes(list(sets.values()), options, start)
    examples, vals = annotated_examples(sets, [kind.name for kind in classes])
    config = _config(RegionConfig(**start.about["config"]) if start else recipe.config, options)
    given = [example.boxes.tolist() for example in examples]
    if start:
        examples = with_old_classes(examples, RegionModel.open(start, device))
    backbone = TextBackbone(config)
    config = replace(config, text_width=backbone.width)
    recipe = replace(
        recipe,
        config=config,
        schedule=options.adjust(recipe.schedule, bool(start)),
        crop_size=options.image_size or recipe.crop_size,
    )

    torch.manual_seed(options.seed)
    network = RegionNetwork(config)
    if start:
        start.fill(network)
    elif options.pretrained:
        load_imagenet(network.pyramid.trunk, config.trunk)
    model = RegionModel(config, network, {kind.name: kind.description for kind in classes})
    model.backbone = backbone

    def validate() -> float:
        """Each folder's mAP50 on its own val split and classes, weighted by its size: a few images give only noise."""
        return float(np.average([_score(model, val) for val in vals], weights=[len(val) for val in vals]))

    task = RegionTask(network, recipe, len(examples), Wordings(classes, backbone), validate, device)
    log.info("Training on %s, for %s, on the %s.", counted(len(examples), "image"), ", ".join(model.classes), device)
    settings = digest(recipe, options.seed, source and source.fingerprint, options.pretrained, classes, given)
    mosaics = MosaicMaker(examples, recipe)
    # On the CPU the network needs every core, and cropping is a small part of a step.
    batches = partial(made_ahead if device == "cuda" else map, mosaics)
    scores = fit(task, recipe.schedule, options.seed, output, settings, batches)

    training = {"folders": [folder.resolve().name for folder in folders], "seed": options.seed, "val": scores}
    about = {"kind": "region", "config": asdict(config), "classes": model.classes, "training": training}
    save_region_model(output, network, backbone, about, mosaics.samples(min(SAMPLES, len(task))))
    return max(scores)


def _score(model: RegionModel, val: dict[Path, Boxes]) -> float:
    present = {label for boxes in val.values() for label in boxes.labels}
    classes = {name: text for name, text in model.classes.items() if name in present} or model.classes
    scores = average_precision(model, run_trials(model, val), classes)
    log.debug("val %s", scores)
    return float(scores["mAP50"])


def _config(config: RegionConfig, options: TrainingOptions) -> RegionConfig:
    if options.start and (options.without or options.text_backbone):
        raise ModelError("--without and --text-backbone shape a new model, so they cannot go with --from.")
    if unknown := set(options.without) - set(ABLATIONS):
        raise ModelError(f"--without takes {', '.join(ABLATIONS)} for regions; not {unknown.pop()!r}.")
    if options.text_backbone:
        config = replace(config, text_backbone=options.text_backbone, text_revision=None)
    return replace(config, **dict[str, Any]((ABLATIONS[part], False) for part in options.without))


def _classes(sets: Sequence[BoxSet], options: TrainingOptions, start: Archive | None) -> list[ObjectClass]:
    annotated = dict.fromkeys(name for boxes in sets for name in boxes.classes)
    wanted = read_classes(options.classes) if options.classes else annotated
    old: dict[str, str] = start.about["classes"] if start else {}
    if absent := [name for name in wanted if name not in annotated and name not in old]:
        raise DatasetError(f"No box is labelled {absent[0]!r}. The labels are {', '.join(annotated)}.")
    return [ObjectClass.named(name, wanted.get(name) or old.get(name)) for name in {**old, **wanted}]
