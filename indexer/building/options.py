"""How a collection is built. The options are stored with it, and a rerun inherits them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from indexer.building.tiling import AUTO, parse_tile
from indexer.datasets.captions.discovery import NO_CAPTIONS, name_within
from indexer.datasets.classes import read_classes
from indexer.datasets.stac.narrowing import Narrowing
from retrieval.errors import CollectionError, DatasetError
from retrieval.filters import parse_bbox, parse_day
from retrieval.imagery.georeference import Bounds
from retrieval.location import AssetRoot
from retrieval.splits import chosen_split

DEFAULT_TRACK_EVERY = 0.2
FIXED = ("tile", "bands", "every")
"""These decide what each vector shows, so one collection has one choice of them."""


@dataclass(frozen=True)
class BuildOptions:
    split: str | None = None
    captions: str | None = None
    tile: list[str] = field(default_factory=lambda: [AUTO])
    bands: list[int] | None = None
    every: float = 1.0
    track_every: float | None = None
    regions: bool = False
    own_boxes: bool = False
    classes: dict[str, str | None] = field(default_factory=dict)
    bbox: Sequence[float] | None = None
    after: str | None = None
    before: str | None = None
    max_cloud: float | None = None

    @property
    def narrowing(self) -> Narrowing:
        return Narrowing(cast(Bounds, tuple(self.bbox)) if self.bbox else None, self.after, self.before, self.max_cloud)

    @property
    def tracks_objects(self) -> bool:
        return self.regions and not self.own_boxes

    @property
    def tracking_interval(self) -> float:
        """The seconds between the frames that the tracker sees. It divides `every`, so it sees each indexed frame."""
        return self.every / math.ceil(self.every / (self.track_every or DEFAULT_TRACK_EVERY) - 1e-6)

    def updated(self, root: Path, fixed: bool, **given: Any) -> "BuildOptions":
        """These options, changed by each given one that is not None. With `fixed`, those in FIXED may not change."""
        readers: dict[str, Callable[[Any], Any]] = {
            "split": chosen_split,
            "captions": lambda file: _caption_file(file, root),
            "tile": parse_tile,
            "bands": _parse_bands,
            "every": partial(_parse_seconds, "--every"),
            "track_every": partial(_parse_seconds, "--track-every"),
            "classes": read_classes,
            "bbox": partial(_parse_as, "--bbox", parse_bbox),
            "after": partial(_parse_as, "--after", parse_day),
            "before": partial(_parse_as, "--before", parse_day),
            "max_cloud": _parse_cloud,
        }
        changes = {name: readers.get(name, bool)(value) for name, value in given.items() if value is not None}
        for name in FIXED if fixed else ():
            if changes.get(name, old := getattr(self, name)) != old:
                was = ",".join(map(str, old)) if isinstance(old, list) else old or "unset"
                raise CollectionError(
                    f"This collection was built with --{name} {was}. "
                    f"Leave out --{name} to keep that, or index into a new collection with another -o."
                )
        options = replace(self, **changes)
        if options.after and options.before and options.after > options.before:
            raise DatasetError(f"--after {options.after} is later than --before {options.before}.")
        return options


def _parse_as(flag: str, parse: Callable[[Any], Any], given: Any) -> Any:
    try:
        return parse(given)
    except ValueError as error:
        raise DatasetError(f"{flag} {error}.") from error


def _parse_cloud(percent: float) -> float:
    if not 0 <= percent <= 100:
        raise DatasetError(f"--max-cloud takes a percentage, from 0 to 100; not {percent}.")
    return float(percent)


def _parse_bands(given: str | Sequence[int]) -> list[int]:
    parts = [str(part).strip() for part in (given.split(",") if isinstance(given, str) else given)]
    if len(parts) not in (1, 3) or not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise DatasetError(f"--bands takes one band or three, counting from 1, as in 4,3,2; not {given!r}.")
    return [int(part) for part in parts]


def _parse_seconds(flag: str, seconds: float) -> float:
    if not 0.001 <= seconds <= 1e6:
        raise DatasetError(f"{flag} takes a number of seconds, from 0.001 to 1,000,000; not {seconds}.")
    return float(seconds)


def _caption_file(given: str | Path, root: Path) -> str | None:
    if str(given) in (NO_CAPTIONS, "auto"):
        return None if given == "auto" else NO_CAPTIONS
    if isinstance(root, AssetRoot):
        raise DatasetError("--captions needs a folder: an image at a URL has no caption file.")
    return name_within(root, Path(given) if Path(given).exists() else root / str(given))
