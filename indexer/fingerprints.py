"""Perceptual hashes, which know an image again after it is renamed, resized or saved anew."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indexer.parallel import ordered_map
from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from retrieval.models.registry import ModelSource

SEEN = "seen"
"""The tensor of a model file that holds its training images' hashes."""
SIDE = 32
SAME_WITHIN_BITS = 6

_COSINES = np.cos(np.pi / SIDE * np.outer(np.arange(1, 9), np.arange(SIDE) + 0.5))


def perceptual_hashes(paths: Sequence[Path]) -> np.ndarray:
    """64 bits an image: whether each of its lowest DCT frequencies is above their median. 0 if unreadable."""

    def one(path: Path) -> int:
        try:
            with open_image(path) as image:
                frequencies = _COSINES @ image.pixels(None, SIDE).mean(2) @ _COSINES.T
        except ImageError:
            return 0
        return int.from_bytes(np.packbits(frequencies > np.median(frequencies) + 1e-6).tobytes())

    return np.fromiter(ordered_map(one, paths), np.uint64)


def among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each hash, whether `known` has the same image."""
    return np.array([bool(one) and (np.bitwise_count(known ^ one) <= SAME_WITHIN_BITS).any() for one in hashes], bool)


def seen_by(model: ModelSource | None) -> np.ndarray | None:
    """The hashes of a model's training images, or None where it kept no record."""
    return archive.stored(SEEN) if model and model.file and SEEN in (archive := model.archive()) else None


def seen_record(paths: Sequence[Path], *ancestors: ModelSource | None) -> dict[str, np.ndarray]:
    """For a new model's file. It has also seen what its start and its teacher saw."""
    inherited = [hashes for hashes in map(seen_by, ancestors) if hashes is not None]
    return {SEEN: np.unique(np.concatenate([perceptual_hashes(paths), *inherited]))}
