"""Finding each file's objects, or embedding its own boxes, and labelling them by description."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from indexer.building.options import BuildOptions
from indexer.building.writer import Writer, place_columns
from indexer.datasets.boxes.discovery import find_boxes
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.classes import describe
from indexer.datasets.dataset import Dataset
from retrieval.errors import ImageError
from retrieval.imagery.opening import open_picture
from retrieval.imagery.picture import Picture
from retrieval.imagery.video import frames, is_video
from retrieval.models.region.storing import as_stored, from_stored
from retrieval.search.scan import BLOCK
from retrieval.store.segment import open_segment
from retrieval.terminal import progress

if TYPE_CHECKING:
    from retrieval.models.region.model import RegionModel

FOUND = "found"
Rows = tuple[list[dict[str, Any]], np.ndarray]


def sync_regions(
    writer: Writer, dataset: Dataset, options: BuildOptions, known: dict[str, str], model: Callable[[], "RegionModel"]
) -> None:
    """`known` are the model's own classes, to which the options may add."""
    own = find_boxes(dataset.listing) if options.own_boxes else None
    classes = describe(dict.fromkeys(own.classes), known) if own else known | describe(options.classes, known)
    labeller = _Labeller(model, classes)
    if not own and classes != writer.catalog.meta("classes"):
        _relabel(writer, labeller)
    writer.set("classes", classes)

    todo = []
    for id, path, made_from in writer.db.execute(
        "SELECT id, path, regions FROM files WHERE stamp IS NOT NULL ORDER BY id"
    ):
        boxes = own.images.get(path, Boxes(path, "")) if own else None
        source = hashlib.sha256(repr((boxes.labels, boxes.corners)).encode()).hexdigest()[:16] if boxes else FOUND
        if made_from != source and path in dataset.listing.images:
            todo.append((id, path, boxes, source))
    with progress("Finding objects", len(todo)) as advance:
        for id, path, boxes, source in todo:
            try:
                read = _in_recording if is_video(path) and not boxes else _in_picture
                rows, vectors = read(model(), dataset.root / path, options, boxes)
            except ImageError as error:
                writer.skip(path, error.reason)
            else:
                labels = boxes.labels if boxes else labeller.labels(vectors)
                writer.delete(["regions"], id)
                writer.add(
                    "regions",
                    [{"file": id, "label": label, **row} for row, label in zip(rows, labels, strict=True)],
                    vectors,
                )
                writer.db.execute("UPDATE files SET regions = ? WHERE id = ?", (source, id))
                writer.commit_if_due()
            advance(1)


class _Labeller:
    def __init__(self, model: Callable[[], "RegionModel"], classes: dict[str, str]) -> None:
        self._model, self._classes = model, classes
        self._descriptions: np.ndarray | None = None

    def labels(self, stored: np.ndarray) -> list[str]:
        if self._descriptions is None:
            self._descriptions = self._model().embed_texts(list(self._classes.values()))
        names = list(self._classes)
        return [names[best] for best in (from_stored(stored.astype(np.float16)) @ self._descriptions.T).argmax(1)]


def _relabel(writer: Writer, labeller: _Labeller) -> None:
    """From the stored vectors alone: no image is read."""
    for file in writer.catalog.segments("regions"):
        ids, vectors = open_segment(writer.catalog.data(file.name), file.rows)
        for start in range(0, file.rows, BLOCK):
            labelled = zip(
                labeller.labels(vectors[start : start + BLOCK]), ids[start : start + BLOCK].tolist(), strict=True
            )
            writer.db.executemany("UPDATE items SET label = ? WHERE id = ?", labelled)


def _in_picture(model: "RegionModel", path: Path, options: BuildOptions, own: Boxes | None) -> Rows:
    if own and not own.labels:
        return [], np.empty(0)
    with open_picture(path, options.bands) as picture:
        if own:
            boxes = own.in_pixels(picture.width, picture.height)
            confidences, vectors = np.ones(len(boxes)), model.embed_boxes(picture, boxes)
        else:
            boxes, confidences, vectors = model.find(picture)
        rows = [_columns(*region, picture) for region in zip(boxes, confidences.tolist(), strict=True)]
    return rows, as_stored(vectors, confidences)


def _in_recording(model: "RegionModel", path: Path, options: BuildOptions, _: Boxes | None) -> Rows:
    from indexer.building.tracks import follow

    tracks = follow((time, model.find(frame)) for time, frame in frames(path, options.every))
    rows = [{**_columns(t.box, t.confidence, None), "time": t.time, "since": t.since, "until": t.until} for t in tracks]
    vectors = np.reshape([track.vector for track in tracks], (-1, model.config.dimension))
    return rows, as_stored(vectors, np.array([track.confidence for track in tracks]))


def _columns(corners: np.ndarray, confidence: float, picture: Picture | None) -> dict[str, Any]:
    x0, y0, x1, y1 = np.round(corners).astype(int).tolist()
    box = x0 - (x0 == x1 > 0), y0 - (y0 == y1 > 0), max(x1, 1), max(y1, 1)  # At least a pixel each way.
    return {"confidence": round(confidence, 3), **place_columns(box, picture.footprint(box) if picture else None)}
