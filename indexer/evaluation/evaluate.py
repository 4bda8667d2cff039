"""`evaluate`: Recall@K of a scene model, or of the user's own scores, on a captioned folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from indexer.building.encode import encode_images
from indexer.datasets.dataset import Captioned, Dataset
from indexer.datasets.text import normal_split
from indexer.evaluation.own_scores import SUFFIXES, read_own_scores
from indexer.evaluation.recall import KS, Recall
from indexer.fingerprints import among, perceptual_hashes, seen_by
from retrieval.errors import DatasetError, ImageError
from retrieval.models.protocol import SceneEncoder
from retrieval.models.registry import find_model, load_scene_model
from retrieval.terminal import counted, progress


@dataclass(frozen=True)
class Scored:
    model: str
    recall: Recall
    seen: int | None
    """How many of the images the model was trained on, where it kept a record."""


@dataclass(frozen=True)
class Benchmark:
    """The images and captions that are scored, in the order of the caption file."""

    dataset: Dataset
    split: str
    examples: Captioned

    @classmethod
    def read(cls, folder: str | Path, split: str, captions: str | Path | None = None) -> "Benchmark":
        dataset, name = Dataset.read(folder, captions), None if split == "all" else normal_split(split)
        refuse_missing([image for image, its in dataset.captions.missing.items() if name in (None, its)], split)
        chosen = dataset.captioned(name)
        ordered = {dataset.root / path: chosen[path] for path in dataset.captions.texts if path in chosen}
        return cls(dataset, name or "all", Captioned.of(ordered))

    def score(self, model: str | Path | None, device: str = "auto") -> Scored:
        if Path(str(model)).suffix.lower() in SUFFIXES:
            return Scored(Path(str(model)).name, read_own_scores(Path(str(model)), self.examples), None)
        source = find_model(model, "scene")
        encoder, known = load_scene_model(source, device), seen_by(source)
        recall = Recall.of_vectors(
            self.embed_images(encoder), encoder.embed_texts(self.examples.texts), self.examples.owners
        )
        return Scored(str(source), recall, None if known is None else int(among(self._hashes, known).sum()))

    def embed_images(self, model: SceneEncoder) -> np.ndarray:
        try:
            with progress("Encoding images", len(self.examples.paths)) as advance:
                return encode_images(model, self.examples.paths, advance)
        except ImageError as error:
            raise DatasetError(f"{error}. Leaving it out would lift recall, so nothing was scored.") from error

    def as_json(self, scored: Scored, ks: Sequence[int] = KS) -> dict[str, Any]:
        return {
            "model": scored.model,
            "dataset": self.dataset.root.resolve().name,
            "split": self.split,
            "images": len(self.examples.paths),
            "captions": len(self.examples.owners),
            "seen_in_training": scored.seen,
            **scored.recall.percent(ks),
            "mR": scored.recall.mean(),
            "mR_interval": scored.recall.interval(),
        }

    @cached_property
    def _hashes(self) -> np.ndarray:
        return perceptual_hashes(self.examples.paths)


def refuse_missing(names: Sequence[str], split: str) -> None:
    if names:
        raise DatasetError(
            f"{counted(len(names), 'image')} of the {split} split cannot be found, such as {names[0]}. "
            "The rest would not give the benchmark's score, so nothing was scored."
        )


def evaluate(
    folder: str | Path,
    split: str = "test",
    model: str | Path | None = None,
    *,
    captions: str | Path | None = None,
    ks: Sequence[int] = KS,
    device: str = "auto",
) -> dict[str, Any]:
    """What `skyseek eval --format json` prints."""
    benchmark = Benchmark.read(folder, split, captions)
    return benchmark.as_json(benchmark.score(model, device), ks)
