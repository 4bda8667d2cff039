"""Scoring a region model on a folder that has boxes."""

from pathlib import Path
from typing import Any

from indexer.datasets.boxes.discovery import find_boxes
from indexer.datasets.boxes.record import class_name
from indexer.datasets.classes import describe, read_classes
from indexer.datasets.text import normal_split, read_text
from indexer.datasets.walk import walk
from indexer.evaluation.detection import average_precision, query_precision, run_trials
from indexer.evaluation.evaluate import refuse_missing
from retrieval.errors import DatasetError
from retrieval.models.registry import find_model, load_region_model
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
    found, name = find_boxes(walk(folder)), None if split == "all" else normal_split(split)
    refuse_missing([boxes.image for boxes in found.missing if name in (None, boxes.split)], split)
    annotated = {folder / path: boxes for path, boxes in found.images.items() if name in (None, boxes.split)}
    if not annotated:
        raise DatasetError(f"{folder} has no annotated images in a {split!r} split. Try --split all.")
    source = find_model(model, "region")
    detector = load_region_model(source, device)
    wanted = (
        read_classes(classes) if classes else dict.fromkeys(kind for kind in found.classes if kind in detector.classes)
    )
    if not wanted:
        raise DatasetError(f"The model knows none of {', '.join(found.classes)}. Describe them with --classes.")
    if not classes and (left_out := [kind for kind in found.classes if kind not in wanted]):
        log.warning(
            "Not scored, since the model was not trained on them: %s. --classes adds them.", ", ".join(left_out)
        )
    trials = run_trials(detector, annotated)
    scores = average_precision(detector, trials, describe(wanted, detector.classes))
    typed = {kind: kind for kind in scores["classes"]} | (_read_queries(queries, found.classes) if queries else {})
    return {
        "model": str(source),
        "dataset": folder.resolve().name,
        "split": name or "all",
        "images": len(annotated),
        "boxes": sum(label in wanted for boxes in annotated.values() for label in boxes.labels),
        **scores,
        "k": k,
        "precision": query_precision(detector, trials, typed, k) if typed else {},
    }


def _read_queries(path: Path, classes: list[str]) -> dict[str, str]:
    queries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        name, _, text = line.partition(":")
        if line.strip() and (class_name(name) not in classes or not text.strip()):
            raise DatasetError(f"{path}, line {number}: write `class: query`, with a class among {', '.join(classes)}.")
        queries |= {text.strip(): class_name(name)} if line.strip() else {}
    return queries
