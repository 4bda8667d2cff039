"""What a scene model is scored on: a split of a captioned dataset, or of one with a folder for each class."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from indexer.building.encode import encode_images
from indexer.datasets.dataset import Captioned, Dataset
from indexer.evaluation.own_scores import OwnScores
from indexer.evaluation.precision import ClassRetrieval
from indexer.evaluation.recall import Estimate, Recall, scorer
from indexer.fingerprints import among, perceptual_hashes, seen_by
from retrieval.errors import DatasetError, ImageError
from retrieval.models.protocol import SceneEncoder
from retrieval.models.registry import find_model, load_scene_model
from retrieval.splits import chosen_split
from retrieval.terminal import counted, log, progress


@dataclass(frozen=True)
class Scored:
    model: str
    metrics: Recall | ClassRetrieval
    seen: int | None = None
    """How many of the images the model was trained on, if it kept a record."""

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return self.metrics.estimates()


@dataclass
class SceneBenchmark(ABC):
    dataset: Dataset
    split: str
    paths: list[Path]
    missing: list[str] = field(default_factory=list, kw_only=True)
    """Images that are not on disk. Only a score matrix can be scored without them."""

    def score(self, model: Any, device: str = "auto", name: str | None = None) -> Scored:
        if own := OwnScores.of(model):
            return Scored(name or own.name, self._of_own(own))
        refuse_missing(self.missing, self.split)
        source = find_model(model, "scene")
        encoder, known = load_scene_model(source, device), seen_by(source)
        metrics = self._of_model(encoder, self.embed_images(encoder))
        return Scored(name or str(source), metrics, None if known is None else int(among(self._hashes, known).sum()))

    def embed_images(self, model: SceneEncoder) -> np.ndarray:
        try:
            with progress("Encoding images", len(self.paths)) as advance:
                return encode_images(model, self.paths, advance)
        except ImageError as error:
            raise DatasetError(f"{error}. Leaving it out would raise the score, so nothing was scored.") from error

    def as_json(self, scored: Scored, baseline: Scored, ks: Sequence[int] = ()) -> dict[str, Any]:
        """With the paired difference from `baseline`, unless that is the same result."""
        about = {"model": scored.model, "dataset": self.dataset.name, "split": self.split, "images": len(self.paths)}
        result = {**about, **self._sizes, "seen_in_training": scored.seen, **scored.metrics.as_json(ks)}
        result |= _with_intervals(scored.estimates)
        if scored is not baseline:
            shared = [name for name in scored.estimates if name in baseline.estimates]
            differences = {name: scored.estimates[name].minus(baseline.estimates[name]) for name in shared}
            result["difference"] = {"from": baseline.model, **_with_intervals(differences)}
        return result

    @cached_property
    def _hashes(self) -> np.ndarray:
        return perceptual_hashes(self.paths)

    @property
    @abstractmethod
    def _sizes(self) -> dict[str, int]: ...

    @abstractmethod
    def _of_own(self, own: OwnScores) -> Recall | ClassRetrieval: ...

    @abstractmethod
    def _of_model(self, model: SceneEncoder, images: np.ndarray) -> Recall | ClassRetrieval: ...


@dataclass
class Benchmark(SceneBenchmark):
    """Images and their captions, in the order of the caption file."""

    examples: Captioned

    @classmethod
    def of(cls, dataset: Dataset, split: str) -> "Benchmark":
        name, captions = chosen_split(split), dataset.captions
        # Such an image would be scored on fewer captions than the benchmark has, or not at all.
        if faults := [fault for fault in captions.faults if fault.source in captions.files]:
            raise DatasetError(f"{faults[0]}. The rest would not give the benchmark's score, so nothing was scored.")
        if missing := [image for image, its in captions.missing.items() if name in (None, its)]:
            texts = dataset.captions_by_name(name)
        elif not dataset.listing.images and captions.missing:
            splits = ", ".join(sorted({its for its in captions.missing.values() if its}) or ["none"])
            raise DatasetError(f"No caption is in a {split!r} split. Its splits: {splits}. Try --split all.")
        else:
            chosen = dataset.captioned(name)
            texts = {path: own for path, own in captions.texts.items() if path in chosen}
        if not texts:
            raise DatasetError(f"{dataset.root} has only empty captions in its {split} split.")
        examples = Captioned([dataset.root / path for path in texts], list(texts.values()))
        return cls(dataset, name or "all", examples.paths, examples, missing=missing)

    @classmethod
    def read(cls, folder: str | Path, split: str) -> "Benchmark":
        return cls.of(Dataset.read(folder), split)

    @property
    def _sizes(self) -> dict[str, int]:
        return {"captions": len(self.examples.owners)}

    def _of_own(self, own: OwnScores) -> Recall:
        return own.recall(self.examples.owners)

    def _of_model(self, model: SceneEncoder, images: np.ndarray) -> Recall:
        return Recall.of_vectors(images, model.embed_texts(self.examples.texts), self.examples.owners)


@dataclass
class ClassBenchmark(SceneBenchmark):
    """Images in order of path, and their classes in order of name."""

    classes: np.ndarray
    queries: dict[str, str]
    """Each class's name, with the text that asks for it."""

    @classmethod
    def of(cls, dataset: Dataset, split: str, descriptions: Mapping[str, str | None]) -> "ClassBenchmark":
        images = dataset.classified(chosen_split(split))
        if len(names := sorted(set(images.values()))) < 2:
            raise DatasetError(f"{dataset.root} has only one class in its {split} split.")
        if unknown := [name for name in descriptions if name not in names]:
            raise DatasetError(f"{dataset.root} has no class {unknown[0]!r}. Its classes are {', '.join(names)}.")
        classes = np.searchsorted(names, list(images.values()))
        queries = {name: descriptions.get(name) or name for name in names}
        return cls(dataset, chosen_split(split) or "all", [dataset.root / path for path in images], classes, queries)

    @property
    def _sizes(self) -> dict[str, int]:
        return {"classes": len(self.queries)}

    def _of_own(self, own: OwnScores) -> ClassRetrieval:
        return own.class_retrieval(list(self.queries), self.classes)

    def _of_model(self, model: SceneEncoder, images: np.ndarray) -> ClassRetrieval:
        texts, stored = model.embed_texts(list(self.queries.values())), images.astype(np.float16)
        if blank := [name for name, vector in zip(self.queries, texts, strict=True) if not vector.any()]:
            log.warning(
                "The model knows no word of %s, which score by chance. --classes describes them.", ", ".join(blank)
            )
        return ClassRetrieval(
            list(self.queries), self.classes, scorer(images, stored), scorer(texts, stored)(slice(None))
        )


def refuse_missing(names: Sequence[str], split: str) -> None:
    if names:
        raise DatasetError(
            f"{counted(len(names), 'image')} of the {split} split cannot be found, such as {names[0]}. "
            "The rest would not give the benchmark's score, so nothing was scored."
        )


def _with_intervals(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    pairs = (((name, one.value), (f"{name}_interval", one.interval)) for name, one in estimates.items())
    return dict(pair for both in pairs for pair in both)
