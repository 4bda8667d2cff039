"""A large model's vectors as targets for a small one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from indexer.training.embeddings import CachedEmbeddings
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.views import Views
from retrieval.errors import ModelError
from retrieval.models.clip.adapters import Adapter, Adapters
from retrieval.models.registry import ModelSource

BLOCK = 16_384


class Targets(NamedTuple):
    """A vector for each image of the pairs and then each view; and for each caption and then each phrase."""

    images: Tensor
    texts: Tensor


@torch.no_grad()
def teacher_targets(
    teacher: ModelSource, pairs: Pairs, views: Views | None, phrases: Sequence[str], dimension: int, device: str
) -> Targets:
    """They are cut to the student's `dimension`, along the directions that the pairs use most."""
    if not teacher.base():
        raise ModelError(f"{teacher.name} cannot teach: --teacher takes a CLIP-like model, adapted or not.")
    cache = CachedEmbeddings(teacher, device)
    images, texts = [cache.files(pairs.paths)], [cache.texts(pairs.texts)]
    adapters = (Adapters.open(teacher.archive()) if teacher.file else Adapters.centring(images[0], texts[0])).to(device)
    sides = adapters.image.adapt(images[0]), adapters.text.adapt(texts[0])
    _, directions = np.linalg.eigh(sum(side.T @ side / len(side) for side in sides))
    basis = torch.from_numpy(np.pad(directions[:, ::-1], ((0, 0), (0, dimension)))[:, :dimension]).to(device)

    if views:

        def embed(numbers: Sequence[int]) -> np.ndarray:
            batches = torch.tensor(numbers).split(2 * cache.towers.batch_size)
            vectors = [cache.towers.encode_images(views.draw(batch, cache.towers.side)) for batch in batches]
            return torch.cat(vectors).cpu().numpy()

        images.append(cache.vectors("views", views.keys(), range(len(views)), embed))
    if phrases:
        texts.append(cache.texts(phrases))

    def cut(adapter: Adapter, parts: list[np.ndarray]) -> Tensor:
        blocks = (block for part in parts for block in torch.from_numpy(part).split(BLOCK))
        return torch.cat([functional.normalize(adapter(block.to(device)) @ basis).half() for block in blocks])

    return Targets(cut(adapters.image, images), cut(adapters.text, texts))
