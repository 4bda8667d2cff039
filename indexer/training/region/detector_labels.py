"""Labels from a general object detector, such as DETR, for the objects and classes that a dataset leaves out."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path

from indexer.training.region.sets import Example, TrainingSet, named_mask
from indexer.training.region.wordings import class_mask
from retrieval.errors import ModelError
from retrieval.files import checksum, replacing
from retrieval.imagery.open import open_image
from retrieval.models.device import fast_dtype, fast_precision
from retrieval.models.hub import TRANSFORMER_FILES, download, quieten_transformers
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.detections import iou
from retrieval.terminal import counted, log, progress

SIDE = 576
CONFIDENT, DOUBTFUL = 0.9, 0.5
SAME_PLACE_IOU, SAME_OBJECT_IOU = 0.3, 0.6


class GeneralDetector:
    """An object detector of the transformers library. It is slow, so its detections are kept in the user's cache."""

    def __init__(self, name: str, device: str) -> None:
        from transformers import AutoConfig

        quieten_transformers()
        self._name, self._device = name, device
        self._folder = Path(name) if Path(name).is_dir() else download(name, TRANSFORMER_FILES)
        try:
            labels = AutoConfig.from_pretrained(self._folder, trust_remote_code=False).id2label
            weights = checksum(self._folder / "model.safetensors")
        except (OSError, ValueError) as error:
            raise ModelError(f"{name} is not an object detector with safetensors weights.") from error
        self.labels = [labels[number].lower() for number in range(len(labels))]
        self._cache = user_cache_path("skyseek") / f"detections-{weights[:16]}"
        self._cache.mkdir(parents=True, exist_ok=True)

    def detect(self, path: Path) -> np.ndarray:
        """[detections, 6]: the box, the confidence and the number of the label."""
        if not (file := self._cache / f"{checksum(path)[:32]}.npy").exists():
            found = self._run(path)
            with replacing(file) as scratch, scratch.open("wb") as stream:
                np.save(stream, found)
        return np.asarray(np.load(file))

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        try:
            processor = AutoImageProcessor.from_pretrained(self._folder, trust_remote_code=False)
            network = AutoModelForObjectDetection.from_pretrained(self._folder, use_safetensors=True).eval()
        except (OSError, ValueError, ImportError) as error:
            raise ModelError(f"Could not load the detector {self._name}: {error}") from error
        return processor, network.to(self._device, fast_dtype(self._device), memory_format=torch.channels_last)

    @torch.no_grad()
    def _run(self, path: Path) -> np.ndarray:
        processor, network = self._parts
        with open_image(path) as image:
            picture, size = image.read(None, (SIDE, SIDE)).convert("RGB"), (image.height, image.width)
        pixels = processor(picture, do_resize=False, return_tensors="pt")["pixel_values"]
        with fast_precision(self._device):
            output = network(pixel_values=pixels.to(self._device, network.dtype))
        output.logits, output.pred_boxes = output.logits.float().cpu(), output.pred_boxes.float().cpu()
        found = processor.post_process_object_detection(output, threshold=DOUBTFUL, target_sizes=[size])[0]
        return np.column_stack([found["boxes"], found["scores"], found["labels"]]).astype(np.float32)


def with_detectors_labels(source: TrainingSet, detector: GeneralDetector, taxonomy: Taxonomy) -> TrainingSet:
    """Add the confident boxes of the classes that `detector_label` names. Its other unlabelled boxes are doubtful."""
    if not source.options.detector_label:
        return source
    masks = np.array([class_mask(taxonomy, [label]) for label in detector.labels])
    wanted, examples = named_mask(taxonomy, source.options.detector_label), []
    with progress(f"Running the detector on {source.options.folder.name}", len(source.examples)) as advance:
        for example in source.examples:
            found = detector.detect(example.path)
            found = found[masks[found[:, 5].astype(int)].any(1)]
            examples.append(completed(example, found[:, :4], found[:, 4], masks[found[:, 5].astype(int)], wanted))
            advance(1)
    added = sum(len(new.boxes) - len(given.boxes) for new, given in zip(examples, source.examples, strict=True))
    log.info("The detector boxed %s that %s leaves unlabelled.", counted(added, "object"), source.options.folder)
    return replace(source, examples=examples)


def completed(
    example: Example, boxes: np.ndarray, confidences: np.ndarray, classes: np.ndarray, wanted: np.ndarray
) -> Example:
    """An example with a detector's findings. A box labelled with a parent, such as `vehicle`, gets its child."""
    overlaps, confident, given = iou(boxes[:, None], example.boxes), confidences >= CONFIDENT, example.classes.copy()
    for found, row in zip(*np.nonzero(confident[:, None] & (overlaps > SAME_OBJECT_IOU)), strict=True):
        if (narrowed := given[row] & classes[found]).any():
            given[row] = narrowed
    unboxed = (overlaps < SAME_PLACE_IOU).all(1)
    new = unboxed & confident & (classes <= wanted).all(1)
    return replace(
        example,
        boxes=np.vstack([example.boxes, boxes[new]]),
        classes=np.vstack([given, classes[new]]),
        doubtful=np.vstack([example.doubtful, boxes[unboxed & ~new]]),
    )
