"""Bringing a collection's regions up to date, and labelling them by description."""

import hashlib
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from indexer.building.finding import Finder, Search, Sighted
from indexer.building.options import BuildOptions
from indexer.building.workers import Workers
from indexer.building.writer import Writer, place_columns
from indexer.datasets.boxes.discovery import BoxSet, find_boxes
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.classes import describe
from indexer.datasets.dataset import Dataset
from retrieval.errors import ImageError
from retrieval.imagery.video import is_video
from retrieval.models.region.storing import as_stored, from_stored
from retrieval.store.segment import open_segment
from retrieval.terminal import progress

if TYPE_CHECKING:
    from retrieval.models.region.model import RegionModel

PIXELS_A_JOB = 4096**2
BLOCK = 4096


class Labeller:
    def __init__(self, workers: "Workers[RegionModel]", classes: dict[str, str]) -> None:
        self._workers, self._classes = workers, classes

    def labels(self, stored: np.ndarray) -> list[str]:
        names = list(self._classes)
        return [names[best] for best in (from_stored(stored.astype(np.float16)) @ self._descriptions.T).argmax(1)]

    @cached_property
    def _descriptions(self) -> np.ndarray:
        return self._workers.model.embed_texts(list(self._classes.values()))


def sync_regions(writer: Writer, dataset: Dataset, options: BuildOptions, workers: "Workers[RegionModel]") -> None:
    known, own = workers.source.archive().about["classes"], find_boxes(dataset.listing) if options.own_boxes else None
    classes = describe(dict.fromkeys(own.classes), known) if own else known | describe(options.classes, known)
    labeller = Labeller(workers, classes)
    if not own and classes != writer.catalog.meta("classes"):
        _relabel(writer, labeller)
    writer.set("classes", classes)
    if not (todo := list(_outdated(writer, dataset, own))):
        return

    searches = [Search(file.path, file.own, part, file.parts) for _, _, file in todo for part in range(file.parts)]
    results = workers.map(Finder(dataset.root, options), searches)
    with progress("Finding objects", len(searches)) as advance:
        for id, made_from, file in todo:
            parts = []
            for result in islice(results, file.parts):
                parts.append(result)
                advance(1)
            if errors := [part for part in parts if isinstance(part, ImageError)]:
                writer.skip(file.path, errors[0].reason)
                continue
            rows, vectors = _rows([part for part in parts if isinstance(part, Sighted)])
            labels = file.own.labels if file.own else labeller.labels(vectors)
            writer.delete(["regions"], id)
            writer.add(
                "regions",
                [{"file": id, "label": label, **row} for row, label in zip(rows, labels, strict=True)],
                vectors,
            )
            writer.db.execute("UPDATE files SET regions = ? WHERE id = ?", (made_from, id))
            writer.commit_if_due()
    next(results, None)  # Lets the workers end.


def _outdated(writer: Writer, dataset: Dataset, own: BoxSet | None) -> Iterator[tuple[int, str, Search]]:
    """Each file whose regions are not what they should be made from."""
    for file in writer.db.execute("SELECT * FROM files WHERE stamp IS NOT NULL ORDER BY id").fetchall():
        path = file["path"]
        boxes = own.images.get(path, Boxes(path, "")) if own else None
        made_from = hashlib.sha256(repr((boxes.labels, boxes.corners)).encode()).hexdigest()[:16] if boxes else "found"
        if file["regions"] != made_from and path in dataset.listing.images:
            parts = 1 if boxes or is_video(path) else math.ceil(file["width"] * file["height"] / PIXELS_A_JOB)
            yield file["id"], made_from, Search(path, boxes, parts=parts)


def _rows(parts: list[Sighted]) -> tuple[list[dict[str, Any]], np.ndarray]:
    from retrieval.models.region.model import Detections

    (found, place, times), rows = parts[0], []
    boxes, confidences, vectors = Detections.merged([part.found for part in parts]) if parts[1:] else found
    for number, (x0, y0, x1, y1) in enumerate(boxes.round().astype(int).tolist()):
        box = x0 - (x0 == x1 > 0), y0 - (y0 == y1 > 0), max(x1, 1), max(y1, 1)  # At least a pixel each way.
        seen = {} if times is None else dict(zip(("time", "since", "until"), times[number].tolist(), strict=True))
        columns = place_columns(box, place.footprint(box) if place else None)
        rows.append({"confidence": round(float(confidences[number]), 3), **columns, **seen})
    return rows, as_stored(vectors, confidences)


def _relabel(writer: Writer, labeller: Labeller) -> None:
    """From the stored vectors alone: no image is read."""
    for file in writer.catalog.segments("regions"):
        ids, vectors = open_segment(writer.catalog.data(file.name), file.rows)
        for block in (slice(start, start + BLOCK) for start in range(0, file.rows, BLOCK)):
            labelled = zip(labeller.labels(vectors[block]), ids[block].tolist(), strict=True)
            writer.db.executemany("UPDATE items SET label = ? WHERE id = ?", labelled)
