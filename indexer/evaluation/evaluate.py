"""`evaluate`: Recall@K of a scene model on a captioned folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from indexer.building.encoding import Encoder, Part
from indexer.building.options import BuildOptions
from indexer.building.survey import Survey
from indexer.datasets.dataset import Dataset
from indexer.datasets.text import normal_split
from indexer.evaluation.recall import KS, Recall
from retrieval.errors import DatasetError
from retrieval.models.loading import find_model, load_scene_model
from retrieval.terminal import counted, progress


@dataclass(frozen=True)
class Benchmark:
    """The images and captions that are scored, in the order of the caption file."""

    root: Path
    split: str
    captions: dict[str, list[str]]

    @classmethod
    def read(cls, folder: str | Path, split: str, captions: str | Path | None = None) -> "Benchmark":
        dataset, name = Dataset.read(folder, captions), None if split == "all" else normal_split(split)
        if missing := [image for image, its_split in dataset.captions.missing.items() if name in (None, its_split)]:
            raise DatasetError(
                f"{counted(len(missing), 'image')} of the {split} split cannot be found, such as {missing[0]}. "
                "A smaller gallery would lift recall, so nothing was scored."
            )
        chosen = dataset.captioned(name)
        return cls(dataset.root, name or "all", {path: chosen[path] for path in dataset.captions.texts if path in chosen})

    @property
    def texts(self) -> list[str]:
        return [text for texts in self.captions.values() for text in texts]

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.captions)), [len(texts) for texts in self.captions.values()])

    def embed(self, model: str | Path | None, device: str) -> tuple[str, np.ndarray, np.ndarray]:
        """The model's name, and the vectors that `index` would give the images and the captions."""
        source = find_model(model, "scene")
        encoder, images = Encoder(load_scene_model(source, device), self.root, BuildOptions()), []
        with progress("Encoding images", len(self.captions)) as advance:
            for part in encoder.encode(Part(Survey(path, 0, 0), 0) for path in self.captions):
                if part.error or len(part.vectors) != 1:
                    raise DatasetError(
                        f"{self.root / part.file.path}: {part.error or 'not one image'}. "
                        "Leaving it out would lift recall, so nothing was scored."
                    )
                images.append(part.vectors[0])
                advance(1)
        return str(source), np.stack(images), encoder.model.embed_texts(self.texts)

    def report(self, model: str, recall: Recall, ks: Sequence[int] = KS) -> dict[str, Any]:
        counts = {"images": len(self.captions), "captions": len(self.owners)}
        scores = {**recall.percent(ks), "mR": recall.mean(), "mR_interval": recall.interval()}
        return {"model": model, "dataset": self.root.resolve().name, "split": self.split, **counts, **scores}


def evaluate(
    folder: str | Path,
    split: str = "test",
    model: str | Path | None = None,
    *,
    captions: str | Path | None = None,
    ks: Sequence[int] = KS,
    device: str = "auto",
) -> dict[str, Any]:
    """What `skyseek eval --format json` prints, unrounded."""
    benchmark = Benchmark.read(folder, split, captions)
    name, images, texts = benchmark.embed(model, device)
    return benchmark.report(name, Recall.of_vectors(images, texts, benchmark.owners), ks)
