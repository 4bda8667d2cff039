"""Another model's vectors, as targets for the model in training."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from indexer.training.embeddings import CachedEmbeddings
from indexer.training.pixels import load_pixels
from indexer.training.scene.views import Views
from retrieval.models.clip.adapters import Adapter, Adapters
from retrieval.models.registry import ModelSource
from retrieval.models.scene.model import SceneModel
from retrieval.terminal import progress

BLOCK = 16_384


class Teacher(Protocol):
    """Each method gives unit vectors [N, D] in the student's dimension, on the CPU."""

    def files(self, paths: Sequence[Path]) -> Tensor: ...

    def images(self, pixels: Tensor) -> Tensor: ...

    def views(self, views: Views) -> Tensor: ...

    def texts(self, texts: Sequence[str]) -> Tensor: ...


def open_teacher(
    source: ModelSource, paths: Sequence[Path], texts: Sequence[str], dimension: int, device: str
) -> Teacher:
    """`paths` and `texts` are training images and their texts."""
    return ClipTeacher(source, paths, texts, dimension, device) if source.base() else SceneTeacher(source, device)


class SceneTeacher:
    """A model of skyseek's own network. Imitating the model that training starts from keeps what it knew."""

    def __init__(self, source: ModelSource, device: str) -> None:
        self._model = SceneModel(source.archive(), device)
        self._side = self._model.config.image_size

    def files(self, paths: Sequence[Path]) -> Tensor:
        """The mean over four quarter turns, which is a little better than the model's vector of any one."""
        pixels = load_pixels(paths, self._side, "cpu")
        turns = [
            self._embed(len(pixels), lambda rows, turn=turn: pixels[rows].rot90(turn, (1, 2)))  # type: ignore[misc]
            for turn in range(4)
        ]
        return functional.normalize(torch.stack(turns).sum(0))

    def images(self, pixels: Tensor) -> Tensor:
        return self._embed(len(pixels), lambda rows: _resized(pixels[rows], self._side))

    def views(self, views: Views) -> Tensor:
        return self._embed(len(views), lambda rows: views.draw(rows, self._side))

    def texts(self, texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._model.embed_texts(texts))

    def _embed(self, count: int, draw: Callable[[Tensor], Tensor]) -> Tensor:
        vectors = []
        with progress("Embedding images", count) as advance:
            for rows in torch.arange(count).split(self._model.batch_size):
                vectors.append(self._model.embed_images(draw(rows).byte().contiguous().cpu().numpy()))
                advance(len(rows))
        return torch.from_numpy(np.concatenate(vectors))


class ClipTeacher:
    """A CLIP-like model. Its vectors are cut to `dimension`, along the directions that the training data use most."""

    def __init__(
        self, source: ModelSource, paths: Sequence[Path], texts: Sequence[str], dimension: int, device: str
    ) -> None:
        self._cache, self._device = CachedEmbeddings(source, device), device
        samples = self._cache.files(paths), self._cache.texts(texts)
        self._adapters = (Adapters.open(source.archive()) if source.file else Adapters.centring(*samples)).to(device)
        sides = self._adapters.image.adapt(samples[0]), self._adapters.text.adapt(samples[1])
        _, directions = np.linalg.eigh(sum(side.T @ side / len(side) for side in sides))
        self._basis = torch.from_numpy(np.pad(directions[:, ::-1], ((0, 0), (0, dimension)))[:, :dimension]).to(device)

    def files(self, paths: Sequence[Path]) -> Tensor:
        return self._cut(self._adapters.image, self._cache.files(paths))

    def images(self, pixels: Tensor) -> Tensor:
        keys = [f"pixels {hashlib.sha256(image.cpu().numpy().data).hexdigest()}" for image in pixels]
        return self._embed(keys, lambda rows, side: _resized(pixels[rows], side).to(self._device))

    def views(self, views: Views) -> Tensor:
        return self._embed(views.keys(), views.draw)

    def texts(self, texts: Sequence[str]) -> Tensor:
        return self._cut(self._adapters.text, self._cache.texts(texts))

    @torch.no_grad()
    def _embed(self, keys: Sequence[str], draw: Callable[[Tensor, int], Tensor]) -> Tensor:
        def embed(rows: Sequence[int]) -> np.ndarray:
            towers = self._cache.towers
            batches = torch.tensor(rows).split(2 * towers.batch_size)
            return torch.cat([towers.encode_images(draw(batch, towers.side)) for batch in batches]).cpu().numpy()

        return self._cut(self._adapters.image, self._cache.vectors("images", keys, range(len(keys)), embed))

    @torch.no_grad()
    def _cut(self, adapter: Adapter, vectors: np.ndarray) -> Tensor:
        blocks = torch.from_numpy(vectors).split(BLOCK)
        return torch.cat(
            [functional.normalize(adapter(block.to(self._device)) @ self._basis).cpu() for block in blocks]
        )


def _resized(pixels: Tensor, side: int) -> Tensor:
    planes = functional.interpolate(pixels.permute(0, 3, 1, 2).float(), (side, side), mode="bilinear", antialias=True)
    return planes.permute(0, 2, 3, 1).round()
