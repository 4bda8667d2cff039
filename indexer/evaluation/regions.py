"""`eval --regions`: scoring a region model on a folder that has boxes."""

from pathlib import Path
from typing import Any

from indexer.datasets.boxes.record import class_name
from indexer.datasets.classes import read_classes
from indexer.datasets.dataset import Dataset
from indexer.datasets.text import read_text
from indexer.evaluation.benchmarks import refuse_missing
from indexer.evaluation.detection import DetectionBenchmark
from retrieval.errors import DatasetError
from retrieval.models.registry import find_model, load_region_model
from retrieval.splits import chosen_split
from retrieval.terminal import log


def evaluate_regions(
    folder: Path,
    split: str,
    model: str | None,
    classes: str | None = None,
    queries: Path | None = None,
    k: int = 20,
    device: str = "auto",
) -> dict[str, Any]:
    """`queries` is a file of `class: text` lines, which are scored besides each class's name."""
    dataset, name = Dataset.read(folder), chosen_split(split)
    refuse_missing([boxes.image for boxes in dataset.boxes.missing if name in (None, boxes.split)], split)
    annotated = {dataset.root / path: boxes for path, boxes in dataset.boxed(name).items()}
    source, labels = find_model(model, "region"), dataset.boxes.classes
    detector, more_queries = load_region_model(source, device), _read_queries(queries, labels) if queries else {}
    known = [label for label in labels if detector.taxonomy.members([label])]
    if not (wanted := read_classes(classes) if classes else dict.fromkeys(known)):
        raise DatasetError(
            f"The model knows none of {', '.join(labels)}. Describe them, as in --classes '{labels[0]}: an airplane'."
            if labels
            else f"{folder} has no boxes to score."
        )
    if not classes and (left_out := [label for label in labels if label not in known]):
        log.warning(
            "Not scored, since the model was not trained on them: %s. --classes adds them.", ", ".join(left_out)
        )
    benchmark = DetectionBenchmark(detector, annotated, wanted)
    scores = benchmark.average_precision()
    typed = {label: label for label in scores["classes"]} | more_queries
    scored = {*map(detector.taxonomy.standard_name, wanted)}
    return {
        "model": str(source),
        "dataset": folder.resolve().name,
        "split": name or "all",
        "images": len(annotated),
        "boxes": sum(
            detector.taxonomy.standard_name(one) in scored for own in annotated.values() for one in own.labels
        ),
        **scores,
        "at_default_confidence": benchmark.at_default_confidence(),
        "k": k,
        "precision": benchmark.query_precision(typed, k) if typed else {},
    }


def _read_queries(path: Path, classes: list[str]) -> dict[str, str]:
    queries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        name, _, text = line.partition(":")
        if line.strip() and (class_name(name) not in classes or not text.strip()):
            raise DatasetError(f"{path}, line {number}: write `class: query`, with a class among {', '.join(classes)}.")
        queries |= {text.strip(): class_name(name)} if line.strip() else {}
    return queries
