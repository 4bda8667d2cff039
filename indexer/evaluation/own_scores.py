"""A score matrix or embeddings that the user made elsewhere, in place of a model."""

from pathlib import Path

import h5py
import numpy as np

from indexer.datasets.dataset import Captioned
from indexer.evaluation.recall import Recall
from retrieval.errors import DatasetError
from retrieval.models.protocol import unit

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")


def read_own_scores(path: Path, examples: Captioned) -> Recall:
    """Either one matrix of images by captions, or two arrays named `images` and `captions`."""
    arrays, shape = _arrays(path), (len(examples.paths), len(examples.owners))
    if not all(array.ndim == 2 and array.dtype.kind in "fiu" and np.isfinite(array).all() for array in arrays.values()):
        raise DatasetError(f"{path} must hold two-dimensional arrays of finite numbers.")
    match list(arrays.values()), arrays.get("images"), arrays.get("captions"):
        case _, np.ndarray() as images, np.ndarray() as captions if (len(images), len(captions)) == shape:
            if images.shape[1] == captions.shape[1]:
                return Recall.of_vectors(unit(images), unit(captions), examples.owners, stored=np.float32)
        case [scores], None, None if shape in (scores.shape, scores.T.shape):
            return Recall.of_scores(scores if scores.shape == shape else scores.T, examples.owners)
    raise DatasetError(
        f"{path} holds {', '.join(f'{name} {array.shape}' for name, array in arrays.items()) or 'nothing'}. "
        f"It needs one {shape} matrix of scores, "
        f"or `images` and `captions` of {shape[0]} and {shape[1]} rows, in the caption file's order."
    )


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() in (".npy", ".npz"):
            loaded = np.load(path, allow_pickle=False)
            return {"scores": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        with h5py.File(path, "r") as file:
            return {name: np.asarray(data) for name, data in file.items() if isinstance(data, h5py.Dataset)}
    except (OSError, ValueError, EOFError) as error:
        raise DatasetError(f"{path} cannot be read as arrays of numbers: {error}") from error
