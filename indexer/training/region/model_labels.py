"""Labels that models add to a region training: the starting model's detections, and a teacher's types."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from indexer.parallel import ordered_map
from indexer.training.embeddings import CachedEmbeddings
from indexer.training.region.sets import Example, TrainingSet, named_mask
from indexer.training.region.wordings import TYPES, class_mask
from retrieval.errors import ModelError
from retrieval.files import checksum
from retrieval.imagery.open import open_image
from retrieval.models.protocol import SceneEncoder, unit
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.detections import iou
from retrieval.models.region.model import RegionModel
from retrieval.models.registry import ModelSource
from retrieval.terminal import counted, log, progress

CONFIDENT, DOUBTFUL = 0.5, 0.2
SAME_PLACE_IOU = 0.3

TYPED_PER_SET = 2000
MIN_TYPED_SIDE = 56
TYPE_PROMPTS = ("a photo of a {}.", "a {} on the road.", "a traffic camera image of a {}.")
TEACHER_TEMPERATURE = 0.008
RELABELLING_PROBABILITY = 0.6


def with_own_detections(source: TrainingSet, old: RegionModel, taxonomy: Taxonomy, mined: int) -> TrainingSet:
    """Box the old classes that `self_label` names, and note the old model's mistakes in `mined` background images."""
    masks = np.array([class_mask(taxonomy, [name]) for name in old.classes])
    wanted = named_mask(taxonomy, source.options.self_label) & masks.any(0) & ~source.complete
    if not wanted.any() and not (mined and source.options.background):
        return source
    zoom = float(np.sqrt(np.prod(source.options.zoom))) if "zoom" in source.options.model_fields_set else None

    def relabelled(example: Example) -> Example:
        with open_image(example.path) as image:
            boxes, confidences, vectors = old.find(image, DOUBTFUL, zoom=zoom)
        classes = masks[old.best_descriptions(vectors)]
        unboxed = (iou(boxes[:, None], example.boxes) < SAME_PLACE_IOU).all(1)
        new, confident = unboxed & (classes <= wanted).all(1), confidences >= CONFIDENT
        return replace(
            example,
            boxes=np.vstack([example.boxes, boxes[new & confident]]),
            classes=np.vstack([example.classes, classes[new & confident]]),
            doubtful=np.vstack([example.doubtful, boxes[new & ~confident]]),
            mistakes=boxes[unboxed & (classes <= source.complete).all(1)],
        )

    examples = list(source.examples)
    rows = range(0, len(examples), 1 if wanted.any() else 1 + len(examples) // mined)
    with progress(f"Running the starting model on {source.options.folder.name}", len(rows)) as advance:
        for row, example in zip(rows, ordered_map(relabelled, (source.examples[row] for row in rows)), strict=True):
            examples[row] = example
            advance(1)
    if added := sum(len(new.boxes) - len(given.boxes) for new, given in zip(examples, source.examples, strict=True)):
        log.info(
            "The starting model boxed %s that %s leaves unlabelled.", counted(added, "object"), source.options.folder
        )
    return replace(source, examples=examples, complete=source.complete | wanted)


def with_types(sets: Sequence[TrainingSet], teacher: ModelSource, taxonomy: Taxonomy, device: str) -> list[TrainingSet]:
    """Ask a CLIP-like model which type, such as SUV or pickup, some of the larger vehicles are."""
    if not teacher.base():
        raise ModelError(f"{teacher.name} is not a CLIP-like model, so it cannot be a region model's teacher.")
    embeddings = CachedEmbeddings(teacher, device)
    prompts = [[prompt.format(entry["wordings"][0].lower()) for prompt in TYPE_PROMPTS] for entry in TYPES.values()]
    texts = unit(np.stack([embeddings.texts(own).mean(0) for own in prompts]))
    masks = np.array([class_mask(taxonomy, entry["classes"]) for entry in TYPES.values()])
    labels = np.array([class_mask(taxonomy, entry.get("label", ())) for entry in TYPES.values()])
    return [one if one.overhead else _with_types(one, embeddings, texts, masks, labels) for one in sets]


def _with_types(
    source: TrainingSet, embeddings: CachedEmbeddings, texts: np.ndarray, masks: np.ndarray, labels: np.ndarray
) -> TrainingSet:
    """`masks` and `labels` are [types, classes]: the classes that may have each type, and the class that it implies."""
    examples = [replace(example, classes=example.classes.copy(), types={}) for example in source.examples]
    objects = [
        (example, row)
        for example in examples
        for row, box in enumerate(example.boxes)
        if min(box[2:] - box[:2]) >= MIN_TYPED_SIDE and (masks & example.classes[row]).any()
    ]
    objects = [objects[row] for row in np.sort(np.random.default_rng(0).permutation(len(objects))[:TYPED_PER_SET])]

    def embed(some: Sequence[tuple[Example, int]]) -> np.ndarray:
        return embeddings.towers.embed_images(np.stack([_crop(embeddings.towers, *one) for one in some]))

    names = [f"{checksum(example.path)} {example.boxes[row].tolist()}" for example, row in objects]
    for (example, row), vector in zip(objects, embeddings.vectors("objects", names, objects, embed), strict=True):
        possible = (masks & example.classes[row]).any(1)
        example.types[row] = softmax(np.where(possible, texts @ vector / TEACHER_TEMPERATURE, -np.inf))
        if (implied := example.types[row] @ labels >= RELABELLING_PROBABILITY).any():
            example.classes[row] = implied
    return replace(source, examples=examples)


def _crop(model: SceneEncoder, example: Example, row: int) -> np.ndarray:
    box = example.boxes[row]
    with open_image(example.path) as image:
        wider = box + 0.08 * np.concatenate([box[:2] - box[2:], box[2:] - box[:2]])
        x0, y0, x1, y1 = wider.clip(0, image.box[2:] * 2).round().astype(int).tolist()
        return model.view(image, (x0, y0, x1, y1))[..., :3]
