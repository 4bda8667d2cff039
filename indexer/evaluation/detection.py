"""Scoring a region model against annotated boxes: COCO's mAP, and the precision of typed queries."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from indexer.datasets.boxes.record import Boxes
from retrieval.imagery.open import open_image
from retrieval.models.region.model import DEFAULT_CONFIDENCE, Detections, RegionModel
from retrieval.models.region.storing import as_query, as_stored
from retrieval.terminal import progress

SCORED_CONFIDENCE = 0.02
MOST_DETECTIONS = 300


@dataclass(frozen=True)
class Trial:
    """What a model found in one image, beside the truth."""

    found: Detections
    truth: np.ndarray
    boxes: Boxes


def run_trials(model: RegionModel, annotated: Mapping[Path, Boxes]) -> list[Trial]:
    trials = []
    with progress("Finding objects", len(annotated)) as advance:
        for path, boxes in annotated.items():
            with open_image(path) as picture:
                trials.append(
                    Trial(model.find(picture, SCORED_CONFIDENCE), boxes.in_pixels(picture.width, picture.height), boxes)
                )
            advance(1)
    return trials


def average_precision(model: RegionModel, trials: list[Trial], classes: Mapping[str, str]) -> dict[str, Any]:
    """`mAP50`, `mAP50_95` and each class's AP50, in percent, over those of `classes` that the truth has."""
    names, descriptions = list(classes), model.embed_texts(list(classes.values()))
    truth, detections = [], []
    for image, trial in enumerate(trials):
        pairs = zip(trial.truth, trial.boxes.labels, strict=True)
        truth += [_note(image, names.index(label), box) for box, label in pairs if label in classes]
        truth += [_note(image, kind, area, iscrowd=1) for area in trial.boxes.ignored for kind in range(len(names))]
        scores = trial.found.confidences[:, None] * model.class_chances(trial.found.vectors, descriptions)
        for row, kind in np.argwhere(scores >= SCORED_CONFIDENCE / 4).tolist():
            detections.append(_note(image, kind, trial.found.boxes[row], score=float(scores[row, kind])))
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_coco(truth, len(trials), len(names)), _coco(detections, len(trials), len(names)), "bbox")
        scorer.params.maxDets, scorer.params.areaRng = [MOST_DETECTIONS], scorer.params.areaRng[:1]
        scorer.evaluate()
        scorer.accumulate()
    by_class = 100 * scorer.eval["precision"][..., 0, 0].mean(1)  # [IoU thresholds, classes]
    present = by_class[0] >= 0
    return {
        "mAP50": float(by_class[0, present].mean()) if present.any() else 0.0,
        "mAP50_95": float(by_class[:, present].mean()) if present.any() else 0.0,
        "classes": {name: float(by_class[0, kind]) for kind, name in enumerate(names) if present[kind]},
    }


def query_precision(model: RegionModel, trials: list[Trial], queries: Mapping[str, str], k: int) -> dict[str, float]:
    """For each text, the percentage of the first k regions that are true objects of the class that it stands for.

    Regions are kept and ranked as in a collection.
    """
    vectors, labels = [], []
    for trial in trials:
        boxes, confidences, found = (part[trial.found.confidences >= DEFAULT_CONFIDENCE] for part in trial.found)
        vectors.append(as_stored(found, confidences))
        for box in boxes:
            overlaps = np.ravel(mask.iou([_sized(box)], [_sized(true) for true in trial.truth], [0] * len(trial.truth)))
            labels.append(trial.boxes.labels[overlaps.argmax()] if overlaps.max(initial=0) >= 0.5 else "")
    scores = as_query(model.embed_texts(list(queries))) @ np.concatenate(vectors).T
    return {
        text: 100 * sum(labels[row] == name for row in np.argsort(-ranking)[:k]) / k
        for (text, name), ranking in zip(queries.items(), scores, strict=True)
    }


def _sized(corners: Any) -> list[float]:
    x0, y0, x1, y1 = map(float, corners)
    return [x0, y0, x1 - x0, y1 - y0]


def _note(image: int, kind: int, corners: Any, iscrowd: int = 0, score: float = 1) -> dict[str, Any]:
    box = _sized(corners)
    return {
        "image_id": image,
        "category_id": kind,
        "bbox": box,
        "area": box[2] * box[3],
        "iscrowd": iscrowd,
        "score": score,
    }


def _coco(notes: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": kind} for kind in range(classes)],
        "annotations": [{**note, "id": number} for number, note in enumerate(notes, 1)],
    }
    coco.createIndex()
    return coco
