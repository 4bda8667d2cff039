"""`evaluate`: score models, or the user's own score matrices, on one or more datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from indexer.datasets.classes import class_words, read_classes
from indexer.datasets.dataset import Dataset
from indexer.datasets.walk import Listing
from indexer.evaluation.benchmarks import Benchmark, ClassBenchmark, SceneBenchmark, Scored
from retrieval.errors import DatasetError, SkyseekError

REGIONS_K = 20
DATASET_PLACEHOLDER = "{dataset}"


class Comparison(NamedTuple):
    """The models' results on one dataset."""

    results: list[dict[str, Any]]
    benchmark: SceneBenchmark | None = None
    scored: Sequence[Scored] = ()


@dataclass(frozen=True)
class Evaluation:
    """The options of `skyseek eval`."""

    split: str | None = None
    captions: str | Path | None = None
    ks: Sequence[int] = ()
    regions: bool = False
    classes: str | Path | None = None
    queries: str | Path | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if len(self.ks) > 1 if self.regions else self.queries:
            raise SkyseekError("--queries goes with --regions, and several -k go without it.")
        if not all(k >= 1 for k in self.ks):
            raise SkyseekError(f"k must be at least 1, not {min(self.ks)}.")

    def run(self, folders: Sequence[str | Path], models: Sequence[tuple[str | None, Any]]) -> list[Comparison]:
        """`models` pairs each with its name in the results, or None for its own."""
        if self.regions:
            return [self._on_boxes(Path(folder), models) for folder in folders]
        # All are read first, so that a fault in the last one shows before any long work.
        return [self._on_scenes(benchmark, models) for benchmark in list(map(self._benchmark, folders))]

    def _benchmark(self, folder: str | Path) -> SceneBenchmark:
        if (path := Path(folder)).is_file():  # A caption file alone is enough for a score matrix.
            dataset = Dataset(Listing(path.parent), path.absolute(), name=path.stem)
        else:
            dataset = Dataset.read(folder, self.captions)
        if dataset.captions.files or dataset.captions.texts:
            if self.classes:
                raise DatasetError(f"{folder} has captions. To score it by its class folders, add --captions none.")
            return Benchmark.of(dataset, self.split or "test")
        if not dataset.paths() or not dataset.image_classes:
            raise DatasetError(
                f"{folder} has no captions, and no folder for each class. "
                "Name a caption file with --captions, or score its boxes with --regions."
            )
        described = read_classes(self.classes, class_words) if self.classes else {}
        return ClassBenchmark.of(dataset, self.split or ("test" if dataset.splits else "all"), described)

    def _on_scenes(self, benchmark: SceneBenchmark, models: Sequence[tuple[str | None, Any]]) -> Comparison:
        scored = [benchmark.score(_for(benchmark.dataset.name, model), self.device, name) for name, model in models]
        return Comparison([benchmark.as_json(one, scored[0], self.ks) for one in scored], benchmark, scored)

    def _on_boxes(self, folder: Path, models: Sequence[tuple[str | None, Any]]) -> Comparison:
        from indexer.evaluation.regions import evaluate_regions

        classes, queries = str(self.classes) if self.classes else None, Path(self.queries) if self.queries else None
        k, results = self.ks[0] if self.ks else REGIONS_K, []
        for name, model in models:
            model = _for(folder.resolve().name, model)
            result = evaluate_regions(folder, self.split or "test", model, classes, queries, k, self.device)
            results.append(result | {"model": name or result["model"]})
        return Comparison(results)


def evaluate(
    folder: str | Path | Sequence[str | Path], split: str | None = None, model: Any = None, **options: Any
) -> Any:
    """What `skyseek eval --format json` prints: a result, or a list of them for several folders or models.

    A model is a name, a file, a matrix of scores, or a mapping of embeddings that has the key `images`. `model` is one
    of those, a list of them, or a mapping from their names. `options` are the fields of `Evaluation`.
    """
    if isinstance(model, Mapping) and "images" not in model:
        models = list(model.items())
    else:
        models = [(None, one) for one in (model if isinstance(model, list | tuple) else [model])]
    folders = [folder] if isinstance(folder, str | Path) else folder
    return as_json(Evaluation(split, **options).run(folders, models or [(None, None)]))


def as_json(comparisons: Sequence[Comparison]) -> Any:
    results = [result for comparison in comparisons for result in comparison.results]
    return results[0] if len(results) == 1 else results


def _for(dataset: str, model: Any) -> Any:
    """A score matrix belongs to one dataset, so its file's name can hold `{dataset}`."""
    return str(model).replace(DATASET_PLACEHOLDER, dataset) if isinstance(model, str | Path) else model
