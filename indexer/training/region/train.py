"""From folders with object boxes to a region model file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from indexer.datasets.classes import read_classes
from indexer.evaluation.detection import DetectionBenchmark
from indexer.parallel import prefetch
from indexer.training.examples import digest
from indexer.training.loop import fit
from indexer.training.options import TrainingOptions
from indexer.training.region.detector_labels import GeneralDetector, with_detectors_labels
from indexer.training.region.export import save_region_model
from indexer.training.region.model_labels import with_own_detections, with_types
from indexer.training.region.mosaics import MosaicMaker
from indexer.training.region.recipes import DETECTION, RECIPES
from indexer.training.region.sets import LabelledImages, Plan, TrainingSet
from indexer.training.region.task import RegionTask
from indexer.training.region.wordings import Wordings, make_taxonomy
from retrieval.errors import DatasetError, ModelError
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.model import RegionModel
from retrieval.models.region.network import RegionNetwork
from retrieval.models.region.text import TextBackbone
from retrieval.models.region.torch_runner import TorchRunner
from retrieval.models.registry import ModelSource, find_model
from retrieval.models.resnet import load_imagenet
from retrieval.terminal import counted, log

ABLATIONS = {"tdfc": "tdfc", "ffc": "ffc", "deformable": "deformable", "filter-pool": "filter_pool"}
CALIBRATION_MOSAICS = 24
MAX_VAL_IMAGES = 400
"""Shared among the sets, so that scoring an epoch does not take longer than training it."""


def train_regions(roots: Sequence[Path], output: Path, options: TrainingOptions, source: ModelSource | None) -> float:
    """Train, write the model, and return its score on val."""
    if options.exclude or options.imagery or options.words or options.lora:
        raise ModelError("--imagery, --words, --lora and --exclude cannot go with --regions.")
    if options.recipe not in RECIPES:
        raise ModelError(f"With --regions, --recipe takes {', '.join(RECIPES)}; not {options.recipe!r}.")
    start = source.archive() if source else None
    device, recipe, plan = choose_device(options.device), RECIPES[options.recipe], Plan.read(roots, options.background)
    taxonomy, sets = _read_sets(plan, options, Taxonomy.read(start.about) if start else Taxonomy({}))
    config = _config(RegionConfig(**start.about["config"]) if start else recipe.config, options)
    backbone = TextBackbone(config)
    config = replace(config, **DETECTION, text_width=backbone.width, proposal_classes=len(taxonomy.classes))
    schedule, side = options.adjust(recipe.schedule, bool(start)), options.image_size or recipe.mosaic_side
    given = [[example.boxes.tolist() for example in one.examples] for one in sets]
    origin = source and source.fingerprint, options.pretrained, options.teacher
    settings = digest(config, schedule, side, options.seed, origin, taxonomy, plan, given)

    starting_score = None
    if start:
        old = RegionModel.open(start, device)
        starting_score = _score(old, sets)
        sets = [with_own_detections(one, old, taxonomy, plan.mine) for one in sets]
    if options.teacher:
        sets = with_types(sets, find_model(options.teacher, "scene"), taxonomy, device)
    if any(one.detector_label for one in plan.set):
        detector = GeneralDetector(plan.detector, device)
        sets = [with_detectors_labels(one, detector, taxonomy) for one in sets]
        del detector

    torch.manual_seed(options.seed)
    runner = TorchRunner(_network(config, taxonomy, start, options.pretrained), device)
    runner.backbone = backbone
    images = sum(len(one.examples) for one in sets if not one.options.background)
    epoch = plan.steps * schedule.batch_size if plan.steps else math.ceil(images * recipe.mosaics_per_image)

    def validate() -> float:
        return _score(RegionModel(config, taxonomy, runner.detect, runner.embed_texts), sets)

    task = RegionTask(runner.network, epoch, Wordings(taxonomy, backbone), validate, device)
    log.info("Training on %s, for %s, on the %s.", counted(images, "boxed image"), ", ".join(taxonomy.classes), device)
    mosaics = MosaicMaker(sets, taxonomy, side, plan.car_parks)
    # On the CPU the network needs every core, and cropping is a small part of a step.
    batches = partial(prefetch if device == "cuda" else map, mosaics)
    scores = fit(task, schedule, options.seed, output, settings, batches, starting_score, plan.blend if start else 1)

    folders = list(dict.fromkeys(one.folder.resolve().name for one in plan.set))
    training = {"folders": folders, "seed": options.seed, "val": scores}
    about = {"kind": "region", "config": asdict(config), **asdict(taxonomy), "training": training}
    save_region_model(output, runner.network, backbone, about, mosaics.samples(min(CALIBRATION_MOSAICS, epoch)))
    return max(scores)


def _read_sets(plan: Plan, options: TrainingOptions, old: Taxonomy) -> tuple[Taxonomy, list[TrainingSet]]:
    chosen = read_classes(options.classes) if options.classes else {}
    sets = [LabelledImages.read(one, [*chosen, *old.classes]) for one in plan.set]
    labels = dict[str, str | None].fromkeys(label for one in sets for label in one.labels)
    if absent := [name for name in chosen if name not in labels and name not in old.classes]:
        raise DatasetError(f"No box is labelled {absent[0]!r}. The labels are {', '.join(labels)}.")
    taxonomy = make_taxonomy(chosen or labels, old)
    ready = [one.for_training(taxonomy) for one in sets]
    if not any(len(example.boxes) for one in ready for example in one.examples):
        raise DatasetError("The training images hold no object of the chosen classes.")
    return taxonomy, ready


def _config(config: RegionConfig, options: TrainingOptions) -> RegionConfig:
    if options.start and (options.without or options.text_backbone):
        raise ModelError("--without and --text-backbone shape a new model, so they cannot go with --from.")
    if unknown := set(options.without) - set(ABLATIONS):
        raise ModelError(f"--without takes {', '.join(ABLATIONS)} for regions; not {unknown.pop()!r}.")
    if options.text_backbone:
        config = replace(config, text_backbone=options.text_backbone, text_revision=None)
    return replace(config, **dict[str, Any]((ABLATIONS[part], False) for part in options.without))


def _network(config: RegionConfig, taxonomy: Taxonomy, start: Archive | None, pretrained: bool) -> RegionNetwork:
    network = RegionNetwork(config)
    if not start:
        if pretrained:
            load_imagenet(network.pyramid.trunk, config.trunk)
        return network
    # The old classes come first, so their RPN scores keep their rows. Outputs for other anchors start afresh.
    same_anchors = len(start.weight("rpn.head.bbox_pred.bias")) == network.rpn.head.bbox_pred.out_channels
    for name, tensor in network.state_dict().items():
        weight = torch.from_numpy(start.weight(name))
        if name.startswith("rpn.head.cls_logits") and same_anchors:
            rows = [number for number, old in enumerate(start.about["classes"]) if old in taxonomy.classes]
            tensor[: len(rows)] = weight[rows]
        elif weight.shape == tensor.shape:
            tensor.copy_(weight)
    return network


def _score(model: RegionModel, sets: Sequence[TrainingSet]) -> float:
    """Each set's mAP50 on its own val split and classes, weighted by its images: a few give only noise."""
    by_folder = {one.options.folder: one.val for one in sets if any(boxes.labels for boxes in one.val.values())}
    vals = [list(val.items()) for val in by_folder.values()]
    vals = [val[:: math.ceil(len(val) * len(vals) / MAX_VAL_IMAGES)] for val in vals]
    scores = [DetectionBenchmark(model, dict(val)).average_precision() for val in vals]
    log.debug("val %s", scores)
    return float(np.average([one["mAP50"] for one in scores], weights=list(map(len, vals)))) if vals else 0.0
