"""What the indexer and the search need of a scene model. All vectors are float32 and of unit length."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from retrieval.imagery.reader import ImageReader, PixelBox


class Reading(NamedTuple):
    """A typed text as a model understands it."""

    text: str
    """What to embed."""
    corrected: Mapping[str, str] = {}
    """Each misspelling, with the word that replaces it."""
    guessed: Sequence[str] = ()
    """Real words that the model knows only as sub-word pieces."""
    unknown: Mapping[str, list[str]] = {}
    """Words that were left out, each with near spellings."""


class SceneEncoder(Protocol):
    """Its methods may be called from several threads at once."""

    dimension: int
    batch_size: int
    weak_score: float | None
    """If the model is calibrated: a text whose best score is lower is probably not in the images."""

    def view(self, image: ImageReader, box: PixelBox | None) -> np.ndarray:
        """An image or a box of it, cropped and resized as this model takes it: [H, W, 3 or 4] bytes."""

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        """The results of `view`, [N, H, W, 3], to vectors [N, dimension]."""

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """[N, dimension]; all zero for a text of which the model knows no word."""

    def read(self, text: str) -> Reading:
        """A query's text, prepared for `embed_texts`."""

    def heat(self, image: ImageReader, box: PixelBox | None, query: np.ndarray) -> np.ndarray:
        """A grid over the image or box: how well each cell matches a query's vector."""


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32, copy=False)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def sliding_heat(
    model: SceneEncoder, image: ImageReader, box: PixelBox | None, query: np.ndarray, across: int = 4
) -> np.ndarray:
    """A heat map for a model that gives one vector an image: the score of each of some overlapping windows."""
    x0, y0, x1, y1 = box or image.box
    xs, ys = (np.linspace(low, high, across + 2).astype(int).tolist() for low, high in ((x0, x1), (y0, y1)))
    windows = [
        (xs[i], ys[j], max(xs[i + 2], xs[i] + 1), max(ys[j + 2], ys[j] + 1))
        for j in range(across)
        for i in range(across)
    ]
    vectors = model.embed_images(np.stack([model.view(image, window)[..., :3] for window in windows]))
    return np.reshape(vectors @ query, (across, across))
