"""Scoring a region model against annotated boxes: COCO's mAP, F1 at the default confidence, and typed queries."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from indexer.datasets.boxes.record import Boxes
from indexer.parallel import ordered_map
from retrieval.imagery.open import open_image
from retrieval.models.region.detections import DEFAULT_CONFIDENCE, Detections, as_query, as_stored, iou
from retrieval.models.region.model import RegionModel
from retrieval.terminal import progress

MIN_SCORED_CONFIDENCE = 0.02
MAX_DETECTIONS = 1000
"""For each image and class. COCO's 100 would cut a full car park short."""
MATCH_IOU = 0.5
SAME_MEANING = 0.9
"""A description whose cosine with one of the model's own is above this names that class."""


class DetectionBenchmark:
    """A model's detections in some images, beside the truth. All scores are percentages."""

    def __init__(
        self, model: RegionModel, annotated: Mapping[Path, Boxes], classes: Mapping[str, str | None] | None = None
    ) -> None:
        """`classes` are the labels to score, each with an optional description. By default, those the model knows."""
        self._model, self._annotated = model, list(annotated.values())
        if classes is None:
            labels = sorted({label for boxes in self._annotated for label in boxes.labels})
            classes = dict.fromkeys(label for label in labels if model.taxonomy.members([label]))
        self._descriptions, self._members = _scored_classes(model, classes)
        self._found: list[Detections] = []
        self._truth: list[np.ndarray] = []

        def look(path: Path) -> tuple[Detections, np.ndarray]:
            with open_image(path) as image:
                return model.find(image, MIN_SCORED_CONFIDENCE), annotated[path].in_pixels(image.width, image.height)

        with progress("Finding objects", len(annotated)) as advance:
            for found, truth in ordered_map(look, annotated):
                self._found.append(found)
                self._truth.append(truth)
                advance(1)

    def average_precision(self) -> dict[str, Any]:
        """`mAP50`, `mAP50_95` and each class's AP50, over the classes that the truth has."""
        scores = [found.confidences[:, None] * self._probabilities(found) @ self._masks.T for found in self._found]
        by_class = 100 * self._coco(scores, MIN_SCORED_CONFIDENCE / 4).eval["precision"][..., 0, 0].mean(1)
        present = by_class[0] >= 0
        return {
            "mAP50": float(by_class[0, present].mean()) if present.any() else 0.0,
            "mAP50_95": float(by_class[:, present].mean()) if present.any() else 0.0,
            "classes": {name: float(by_class[0, kind]) for kind, name in enumerate(self._members) if present[kind]},
        }

    def at_default_confidence(self) -> dict[str, float]:
        """Precision, recall and F1 of the regions that `index` would store, each under its one label."""
        scores = [one.confidences[:, None] * self._masks.T[self._probabilities(one).argmax(1)] for one in self._found]
        right = false = wanted = 0
        for image in filter(None, self._coco(scores, DEFAULT_CONFIDENCE).evalImgs):
            matched = image["dtMatches"][0][~image["dtIgnore"][0].astype(bool)] > 0
            right, false = right + int(matched.sum()), false + int((~matched).sum())
            wanted += int((image["gtIgnore"] == 0).sum())
        return {
            "precision": 100 * right / max(1, right + false),
            "recall": 100 * right / max(1, wanted),
            "F1": 200 * right / max(1, right + false + wanted),
            "false_per_image": false / len(self._found),
        }

    def query_precision(self, queries: Mapping[str, str], k: int) -> dict[str, float]:
        """For each text, the share of its first k regions that are true objects of the class that it stands for.

        Regions are kept and ranked as in a collection.
        """
        vectors, labels = [], []
        for found, truth, boxes in zip(self._found, self._truth, self._annotated, strict=True):
            found = found.take(found.confidences >= DEFAULT_CONFIDENCE)
            vectors.append(as_stored(found.vectors, found.confidences))
            for overlaps in iou(found.boxes[:, None], truth):
                labels.append(boxes.labels[overlaps.argmax()] if overlaps.max(initial=0) >= MATCH_IOU else "")
        scores = as_query(self._model.embed_texts(list(queries))) @ np.concatenate(vectors).T
        meant = self._model.taxonomy.standard_name
        return {
            text: 100 * sum(meant(labels[row]) == meant(name) for row in np.argsort(-ranking)[:k]) / k
            for (text, name), ranking in zip(queries.items(), scores, strict=True)
        }

    @property
    def _masks(self) -> np.ndarray:
        return np.reshape(list(self._members.values()), (-1, len(self._descriptions)))

    def _probabilities(self, found: Detections) -> np.ndarray:
        return self._model.class_probabilities(found.vectors, self._descriptions)

    def _coco(self, scores: list[np.ndarray], min_score: float) -> COCOeval:
        """`scores` are [detections, classes] for each image."""
        names, truth, detections = list(self._members), [], []
        standard = [self._model.taxonomy.standard_name(name) for name in names]
        for image, (boxes, corners, found) in enumerate(zip(self._annotated, self._truth, self._found, strict=True)):
            for kind, name in enumerate(names):
                truth += [_annotation(image, kind, area, iscrowd=1) for area in boxes.ignored_for(name)]
                rows = np.flatnonzero(scores[image][:, kind] >= min_score)
                detections += [_annotation(image, kind, found.boxes[row], scores[image][row, kind]) for row in rows]
            for label, box in zip(map(self._model.taxonomy.standard_name, boxes.labels), corners, strict=True):
                truth += [_annotation(image, standard.index(label), box)] if label in standard else []
        with redirect_stdout(io.StringIO()):
            scorer = COCOeval(*(_dataset(own, len(scores), len(names)) for own in (truth, detections)), "bbox")
            scorer.params.maxDets, scorer.params.areaRng = [MAX_DETECTIONS], scorer.params.areaRng[:1]
            scorer.evaluate()
            scorer.accumulate()
        return scorer


def _scored_classes(model: RegionModel, classes: Mapping[str, str | None]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The vectors of the descriptions that compete for a region, and for each scored class a mask of its own.

    The model's other classes compete too, or the cars beside an airplane would count as false airplanes.
    Two labels that the model takes for one class, such as `truck` and `lorry`, are scored as one.
    """
    names, vectors = list(model.classes), model.embed_texts(list(model.classes.values()))
    members: dict[str, list[str]] = {}
    for name in sorted(classes, key=lambda name: name not in model.classes):
        own = [] if classes[name] else model.taxonomy.members([name])
        if not own:
            vector = model.embed_texts([classes[name] or f"a {name}"])
            if (cosines := vectors @ vector[0]).max() < SAME_MEANING or names[cosines.argmax()] in members:
                names, vectors = [*names, f"{name} as described"], np.vstack([vectors, vector])
            own = [names[(vectors @ vector[0]).argmax()]]
        if own not in members.values():
            members[name] = own
    return vectors, {name: np.isin(names, members[name]) for name in classes if name in members}


def _annotation(image: int, kind: int, corners: Any, score: float = 1, iscrowd: int = 0) -> dict[str, Any]:
    x0, y0, x1, y1 = map(float, corners)
    place = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
    return {"image_id": image, "category_id": kind, "iscrowd": iscrowd, "score": float(score), **place}


def _dataset(annotations: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": kind} for kind in range(classes)],
        "annotations": [{**annotation, "id": number} for number, annotation in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
