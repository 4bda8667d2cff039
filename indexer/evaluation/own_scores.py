"""A score matrix or embeddings that the user made elsewhere, in place of a model."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from indexer.evaluation.precision import ClassRetrieval
from indexer.evaluation.recall import Recall, scorer
from retrieval.errors import DatasetError
from retrieval.models.protocol import unit
from retrieval.terminal import log

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")
DISTANCE_MARGIN = 0.25
"""Scores look like distances if right pairs score this many standard deviations below the mean."""


@dataclass(frozen=True)
class OwnScores:
    name: str
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, given: Any) -> "OwnScores | None":
        """From a file, a matrix, or a mapping of embeddings. None for anything that names a model."""
        if given is None or isinstance(given, str | Path):
            if (path := Path(given or "")).suffix.lower() not in SUFFIXES:
                return None
            name, source, arrays = path.name, str(path), _read(path)
        else:
            name, source = "scores", "The given scores"
            arrays = given if isinstance(given, Mapping) else {"scores": given}
        try:
            numbers = {key: np.asarray(array) for key, array in arrays.items()}
        except (TypeError, ValueError, RuntimeError) as error:
            raise DatasetError(f"{source} cannot be read as arrays of numbers: {error}") from error
        if not all(one.ndim == 2 and one.dtype.kind in "fiu" and np.isfinite(one).all() for one in numbers.values()):
            raise DatasetError(f"{source} must hold two-dimensional arrays of finite numbers.")
        return cls(name, numbers)

    def recall(self, owners: np.ndarray) -> Recall:
        """`owners` is the image of each caption."""
        shape = int(owners[-1]) + 1, len(owners)
        if (vectors := self._embeddings(images=shape[0], captions=shape[1])) and len(vectors) == 2:
            return Recall.of_vectors(vectors["images"], vectors["captions"], owners, stored=np.float32)
        if (scores := self._matrix(shape)) is None:
            raise self._misfit(
                f"one {shape} matrix of scores, or `images` and `captions` of {shape[0]} and {shape[1]} rows, "
                "in the caption file's order"
            )
        self._hint_if_distances(scores, scores[owners, np.arange(len(owners))])
        return Recall.of_scores(scores, owners)

    def class_retrieval(self, names: list[str], classes: np.ndarray) -> ClassRetrieval:
        """`classes` is the position in `names` of each image's class."""
        images = len(classes)
        if vectors := self._embeddings(images=images, classes=len(names)):
            of_names = scorer(vectors["classes"], vectors["images"])(slice(None)) if "classes" in vectors else None
            return ClassRetrieval(names, classes, scorer(vectors["images"], vectors["images"]), of_names)
        if (scores := self._matrix((len(names), images))) is not None:
            self._hint_if_distances(scores, scores[classes, np.arange(images)])
            return ClassRetrieval(names, classes, None, scores)
        if (scores := self._matrix((images, images))) is not None:
            self._hint_if_distances(scores, scores[classes[:, None] == classes])
            return ClassRetrieval(names, classes, scores.__getitem__, None)
        raise self._misfit(
            f"one ({images}, {images}) or ({images}, {len(names)}) matrix of scores, or `images` of {images} rows "
            f"in order of path, with or without `classes` of {len(names)} rows in order of name"
        )

    def _embeddings(self, **rows: int) -> dict[str, np.ndarray]:
        """The named arrays as unit vectors, if `images` is among them and each has so many rows of one length."""
        found = {name: self.arrays[name] for name in rows if name in self.arrays}
        fits = "images" in found and all(
            one.shape == (rows[name], found["images"].shape[1]) for name, one in found.items()
        )
        return {name: unit(one) for name, one in found.items()} if fits else {}

    def _matrix(self, shape: tuple[int, int]) -> np.ndarray | None:
        only = list(self.arrays.values()) if len(self.arrays) == 1 and "images" not in self.arrays else []
        return next((way for matrix in only for way in (matrix, matrix.T) if way.shape == shape), None)

    def _hint_if_distances(self, scores: np.ndarray, of_right_pairs: np.ndarray) -> None:
        if of_right_pairs.mean(dtype=float) < scores.mean(dtype=float) - DISTANCE_MARGIN * scores.std(dtype=float):
            log.warning(
                "%s looks like distances: its right pairs have lower values than the rest. "
                "A higher score must mean a better match, so negate it.",
                self.name,
            )

    def _misfit(self, needed: str) -> DatasetError:
        held = ", ".join(f"{name} {array.shape}" for name, array in self.arrays.items()) or "nothing"
        return DatasetError(f"{self.name} holds {held}. It needs {needed}.")


def _read(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix.lower() in (".npy", ".npz"):
            loaded = np.load(path, allow_pickle=False)
            return {"scores": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        with h5py.File(path, "r") as file:
            return {name: np.asarray(data) for name, data in file.items() if isinstance(data, h5py.Dataset)}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DatasetError(f"{path} cannot be read as arrays of numbers: {error}") from error
