"""What a collection knows of one item, and of itself as a whole."""

from dataclasses import dataclass, replace

import numpy as np

from retrieval.imagery.reader import PixelBox
from retrieval.query import Hit, Query
from retrieval.search.reader import Reader
from retrieval.store import items
from retrieval.store.health import summary

MAX_SIDE_SHOWN_WHOLE = 4096
MAX_OBJECTS = 500
EXAMPLES = 8


@dataclass(frozen=True)
class Details:
    item: Hit
    width: int | None = None
    height: int | None = None
    view: PixelBox | None = None
    """The part of the file that shows the item in its surroundings."""
    split: str | None = None
    acquired: str | None = None
    captions: tuple[str, ...] = ()
    matching_captions: tuple[Hit, ...] = ()
    objects: tuple[Hit, ...] = ()


@dataclass(frozen=True)
class Overview:
    generation: str
    """Changes with each commit, and with each change to a taught class."""
    files: int
    images: int
    captions: int
    regions: int
    classes: list[str]
    parents: dict[str, str]
    class_counts: dict[str, int]
    """The regions of each class, with those of its subclasses, and the members of each taught class."""
    taught: list[dict[str, str]]
    """The `name` and `target` of each taught class."""
    splits: list[str]
    dated: bool
    dates: list[str]
    bounds: list[float] | None
    examples: list[Hit]
    """Typical images, each with a text that finds it as its caption."""


def details_of(reader: Reader, id: int) -> Details:
    item = reader.item(id)
    if not (file := items.read_file(reader.catalog, item.path)):
        return Details(item)
    view = surroundings(item, file)
    return Details(
        item=item,
        width=file.width,
        height=file.height,
        view=view,
        split=file.split,
        acquired=file.date,
        captions=tuple(dict.fromkeys(items.captions_of(reader.catalog, file))),
        matching_captions=tuple(_matching_captions(reader, item, 5) if item.target == "images" else ()),
        objects=tuple(items.regions_in(reader.catalog, file, item.time, view, MAX_OBJECTS)),
    )


def surroundings(item: Hit, file: items.FileRecord) -> PixelBox:
    """The whole file or, in a large scene, the item's neighbourhood."""
    size = file.width, file.height
    if not item.box or max(size) <= MAX_SIDE_SHOWN_WHOLE:
        return 0, 0, *size
    low, high = np.reshape(item.box, (2, 2))
    extent = np.minimum(max(512, 5 * (high - low).max()), size)
    x, y = np.clip((low + high - extent) // 2, 0, size - extent).tolist()
    return x, y, x + int(extent[0]), y + int(extent[1])


def overview_of(reader: Reader) -> Overview:
    snapshot = reader.snapshot
    overview = snapshot.cached("overview", lambda: _overview(reader), of_commit=True)
    return replace(
        overview,
        generation=snapshot.generation,
        classes=snapshot.classes.of_regions,
        class_counts=overview.class_counts | taught_counts(reader),
        taught=[{"name": name, "target": target} for name, target in snapshot.classes.taught.items()],
    )


def taught_counts(reader: Reader) -> dict[str, int]:
    return {name: len(reader.snapshot.members(reader.catalog, name).member_ids) for name in reader.snapshot.taught}


def _overview(reader: Reader) -> Overview:
    catalog, classes = reader.catalog, reader.snapshot.classes
    counts, dates = summary(catalog), items.dates(catalog)
    boxes = np.array([file.bounds for file in items.placed_files(catalog)]).reshape(-1, 4)
    boxes[:, 2] += 360 * (boxes[:, 2] < boxes[:, 0])
    return Overview(
        generation=reader.snapshot.generation,
        **{name: counts[name] for name in ("files", "images", "captions", "regions", "class_counts")},
        classes=[],
        taught=[],
        parents=dict(classes.parents),
        splits=items.splits(catalog),
        dated=bool(dates),
        dates=dates,
        bounds=[*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()] if len(boxes) else None,
        examples=_examples(reader),
    )


def _examples(reader: Reader) -> list[Hit]:
    """Images far apart in the model's space, each with the shortest of its best captions."""
    images = reader.snapshot.sets["images"]
    ids = images.ids(images.live)
    ids = ids[:: len(ids) // 500 + 1].tolist()
    vectors, similarity = images.vectors(ids), np.zeros(len(ids))
    examples: dict[str, Hit] = {}
    for _ in range(min(3 * EXAMPLES, len(ids))):
        # Among the images unlike those chosen so far, take the one with the most neighbours: typical, not an outlier.
        fresh = np.flatnonzero(similarity <= np.quantile(similarity, 0.25))
        row = int(fresh[(vectors[fresh] @ vectors[fresh].T > 0.8).sum(1).argmax()])
        similarity = np.maximum(similarity, vectors @ vectors[row])
        image = reader.item(ids[row])
        if len(examples) < EXAMPLES and (captions := _matching_captions(reader, image, 3)):
            text = min((hit.caption or "" for hit in captions[: 1 if captions[0].builtin else 3]), key=len).rstrip(" .")
            examples.setdefault(text, replace(image, score=1.0, caption=text))
    return list(examples.values())


def _matching_captions(reader: Reader, image: Hit, count: int) -> list[Hit]:
    return reader.answer([Query(like=[image.id], target="captions", k=count, distinct=True)])[0].hits
