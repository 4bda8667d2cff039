"""A scene model's score on a folder's val split."""

from collections.abc import Sequence

import numpy as np

from indexer.evaluation.recall import Recall
from indexer.training.scene.folders import TrainingFolder
from retrieval.terminal import log


def val_score(folders: Sequence[TrainingFolder], vectors: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean over folders of mR for captions, or mAP of the class names for classes, in percent.

    `vectors` are those of each folder's val images and texts.
    """
    scores = [_score(folder, *pair) for folder, pair in zip(folders, vectors, strict=True)]
    if len(scores) > 1:
        log.info("Val: %s", ", ".join(f"{f.name} {score:.1f}" for f, score in zip(folders, scores, strict=True)))
    return float(np.mean(scores))


def _score(folder: TrainingFolder, images: np.ndarray, texts: np.ndarray) -> float:
    assert folder.val
    if folder.kind == "captions":
        return float(Recall.of_vectors(images, texts, folder.val.owners).mean())
    _, firsts, classes = np.unique(folder.val.texts, return_index=True, return_inverse=True)
    right = classes[np.argsort(-texts[firsts] @ images.T, axis=1)] == np.arange(len(firsts))[:, None]
    precisions = right.cumsum(1) / np.arange(1, len(images) + 1)
    return float(100 * np.mean((precisions * right).sum(1) / right.sum(1)))
