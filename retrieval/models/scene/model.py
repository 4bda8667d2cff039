"""Running a scene model, from text and pixels to vectors. On the CPU it needs no torch."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from retrieval.imagery.reader import ImageReader, PixelBox
from retrieval.models.archive import Archive
from retrieval.models.graphs import Graph
from retrieval.models.protocol import Reading, unit
from retrieval.models.scene import spelling
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.vocabulary import Vocabulary

if TYPE_CHECKING:
    from retrieval.models.scene.torch_runner import ImageRunner

HEAT_SIZE = 256
TEXT_BATCH = 256


class SceneModel:
    def __init__(self, archive: Archive, device: str) -> None:
        self._archive, self.device = archive, device
        self.config = SceneConfig(**archive.about["config"])
        self.vocabulary = Vocabulary(archive.about["words"], self.config.drop_stop_words)
        self.dimension = self.config.dimension
        self.weak_score: float | None = archive.about.get("weak_score")
        self.batch_size = 512 if device == "cuda" else 8

    def view(self, image: ImageReader, box: PixelBox | None) -> np.ndarray:
        return np.asarray(image.read(box, (self.config.image_size,) * 2))

    def embed_images(self, pixels: np.ndarray) -> np.ndarray:
        if self.device != "cuda":
            return unit(self._cells(pixels).mean((2, 3)))
        return unit(self.gpu_runner(pixels))

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        encoded = {text: tuple(self.vocabulary.encode(text)) for text in dict.fromkeys(texts)}
        # Texts of one length go together, so nothing is padded and no vector depends on its batch.
        by_length = defaultdict(list)
        for words in dict.fromkeys(filter(None, encoded.values())):
            by_length[len(words)].append(words)
        vectors: dict[tuple[int, ...], np.ndarray] = {(): np.zeros(self.dimension, np.float32)}
        for group in by_length.values():
            for start in range(0, len(group), TEXT_BATCH):
                batch = group[start : start + TEXT_BATCH]
                vectors.update(zip(batch, unit(self._sentences(np.array(batch, np.int64))), strict=True))
        return np.array([vectors[encoded[text]] for text in texts], np.float32).reshape(-1, self.dimension)

    def read(self, text: str) -> Reading:
        return spelling.read(text, self.vocabulary)

    def heat(self, image: ImageReader, box: PixelBox | None, query: np.ndarray) -> np.ndarray:
        cells = self._cells(image.pixels(box, HEAT_SIZE)[None])[0]
        return np.asarray(np.tensordot(query, cells, 1) / np.linalg.norm(cells.mean((1, 2))))

    @cached_property
    def gpu_runner(self) -> "ImageRunner":
        from retrieval.models.scene.torch_runner import ImageRunner

        return ImageRunner(self._archive, self.device)

    @cached_property
    def _cells(self) -> Graph:
        return Graph(self._archive, "image")

    @cached_property
    def _sentences(self) -> Graph:
        return Graph(self._archive, "text")
