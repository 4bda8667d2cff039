"""What the val splits say of a scene model: its score, and how high a match must score to be believed."""

from collections.abc import Callable, Sequence

import numpy as np

from indexer.evaluation.precision import ClassRetrieval
from indexer.evaluation.recall import Recall
from indexer.training.scene.concepts import Concepts
from indexer.training.scene.folders import TrainingFolder
from retrieval.terminal import log

FEWEST_EXAMPLES = 3
FALSE_ALARM_SHARE = 0.1
"""Of queries for things that are there, the share that may be reported as matching nothing well."""


def val_score(folders: Sequence[TrainingFolder], vectors: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean over folders of mR for captions, or mAP of the class names for classes, in percent.

    `vectors` are those of each folder's val images and texts.
    """
    scores = [_score(folder, *pair) for folder, pair in zip(folders, vectors, strict=True)]
    if len(scores) > 1:
        log.info("Val: %s", ", ".join(f"{f.name} {score:.1f}" for f, score in zip(folders, scores, strict=True)))
    return float(np.mean(scores))


def weak_score(
    folders: Sequence[TrainingFolder],
    vectors: Sequence[tuple[np.ndarray, np.ndarray]],
    concepts: Concepts,
    embed_texts: Callable[[Sequence[str]], np.ndarray],
) -> float | None:
    """The score that the best hit usually reaches, when a folder's val images are searched for what they show."""
    best: list[float] = []
    for folder, (images, _) in zip(folders, vectors, strict=True):
        assert folder.val
        shown = sum(concepts.label_of_captions(texts) == 1 for texts in folder.val.captions)
        if wordings := [text for id in np.flatnonzero(shown >= FEWEST_EXAMPLES) for text in concepts.wordings[id]]:
            best += (embed_texts(wordings) @ images.T).max(1).tolist()
    return round(float(np.quantile(best, FALSE_ALARM_SHARE)), 3) if best else None


def _score(folder: TrainingFolder, images: np.ndarray, texts: np.ndarray) -> float:
    assert folder.val
    if folder.kind == "captions":
        return float(Recall.of_vectors(images, texts, folder.val.owners).mean())
    names, firsts, classes = np.unique(folder.val.texts, return_index=True, return_inverse=True)
    return float(
        ClassRetrieval(list(names), classes, None, texts[firsts] @ images.T).as_json()["class_to_image"]["mAP"]
    )
