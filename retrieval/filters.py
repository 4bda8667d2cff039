"""The filters of a search. Each is one field of `Filter`, which gives its name, type, help and test.

A test returns conditions, which say nothing of SQL or Milvus: the store and each back end translate them.
"""

# ruff: noqa: RUF009 (an option is a dataclass field)

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from retrieval.errors import QueryError
from retrieval.options import clean_options, option
from retrieval.splits import normal_split
from retrieval.store.layout import TARGETS

if TYPE_CHECKING:
    from shapely import Geometry

NO_REGIONS = "This collection has no regions. Add them with `skyseek index --regions`."


class Compare(NamedTuple):
    """A test of one of the fields in `store.selection.FIELDS`."""

    field: str
    operator: Literal["==", ">=", "<=", "in", "matches", "during"]
    value: Any


class Touches(NamedTuple):
    """The item's footprint intersects an area, which is in degrees."""

    area: "Geometry"


class Contains(NamedTuple):
    """The image holds this many regions that have one of these labels."""

    labels: tuple[str, ...]
    fewest: int
    most: int = 2**62
    regions: tuple[int, ...] = ()
    """The ids of regions that count whatever their label: the members of a taught class."""


class Member(NamedTuple):
    """The item belongs to a taught class."""

    name: str


CatalogCondition = Compare | Touches | Contains
Condition = CatalogCondition | Member


@dataclass(frozen=True)
class Classes:
    """The labels of a collection's regions, and the parent of each that has one, as "vehicle" is of "car"."""

    labels: Sequence[str] = ()
    parents: Mapping[str, str] = field(default_factory=dict)
    taught: Mapping[str, str] = field(default_factory=dict)
    """Each taught class, with the set that its members are in."""

    @property
    def names(self) -> list[str]:
        """All that a filter can name."""
        return list(dict.fromkeys([*self.labels, *self.parents.values(), *self.taught]))

    @property
    def of_regions(self) -> list[str]:
        """All that can be counted in an image."""
        return [name for name in self.names if self.taught.get(name) != "images"]

    def covered_by(self, name: str) -> tuple[str, ...]:
        """A class of regions and all of its descendants."""
        if name not in self.names:
            known = f"There is no class {name!r}. The classes are {', '.join(self.names)}."
            raise ValueError(known if self.names else f"There is no class {name!r}. {NO_REGIONS}")
        if self.taught.get(name) == "images":
            raise ValueError(f"{name!r} is a class of images, not of objects in them. Use it with --label.")
        if name in self.taught:
            return (name,)
        found = [name]
        for ancestor in found:
            found += [child for child, parent in self.parents.items() if parent == ancestor and child not in found]
        return tuple(found)


def _filter(
    help: str,
    type: type = str,
    *,
    test: Callable[[Any, Classes], Iterable[Condition]],
    targets: Sequence[str] = TARGETS,
    **details: Any,
) -> Any:
    """`test` gets the parsed value. `targets` are the sets that the filter applies to."""
    return option(help, type, metadata={"test": test, "targets": targets}, **details)


def parse_bbox(bbox: str | Sequence[Any]) -> tuple[float, ...]:
    try:
        west, south, east, north = map(float, bbox.split(",") if isinstance(bbox, str) else bbox)
        if -90 <= south <= north <= 90 and abs(west) <= 180 and abs(east) <= 180:
            return west, south, east, north
    except (TypeError, ValueError):
        pass
    raise ValueError(f"must be west,south,east,north in degrees, with south below north; not {bbox!r}")


def _parse_area(source: Any) -> "Geometry":
    from retrieval.areas import read_area

    return read_area(source)


def _touches_box(bbox: Sequence[float], _: Classes) -> list[Condition]:
    from retrieval.areas import box_area

    return [Touches(box_area(*bbox))]


def _parse_pattern(pattern: str) -> str | None:
    return pattern.replace("\\", "/").removeprefix("./").strip("/").lower() or None


def parse_day(day: str | date) -> str:
    try:
        return (date.fromisoformat(day) if isinstance(day, str) else day).isoformat()[:10]
    except ValueError:
        raise ValueError(f"must be a date such as 2024-05-31, not {day!r}") from None


def _parse_period(period: str) -> str:
    period = period.strip().upper().replace(" ", "T")
    with suppress(ValueError):
        if re.fullmatch(r"[0-9]{2,4}(:[0-5][0-9])?", period) and not re.fullmatch(r"[0-9]{4}", period):
            return period
        if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}(:[0-9]{2})?)?", period) and datetime.fromisoformat(
            period
        ):
            return period
    raise ValueError(
        f"must be a day, an hour or a minute, as in 2024-05-31, 2024-05-31T14 or 2024-05-31T14:05; not {period!r}"
    )


def _parse_counts(counts: str | Mapping[str, int] | Iterable[tuple[str, int]]) -> tuple[tuple[str, int], ...] | None:
    if isinstance(counts, str):
        pairs = [re.fullmatch(r"\s*([^:=]+?)\s*[:=]\s*([0-9]{1,9})\s*", part) for part in counts.split(",")]
        if not all(pairs):
            raise ValueError(f"must look like truck:5,bus:1, not {counts!r}")
        counts = {pair[1]: int(pair[2]) for pair in pairs if pair}
    return tuple((label.lower(), int(count)) for label, count in dict(counts).items()) or None


@dataclass(frozen=True, kw_only=True)
class Filter:
    """What a hit must be. Each field also takes the text that a user would type for it."""

    bbox: str | Sequence[float] | None = _filter(
        "Only what touches this box, in degrees.", metavar="W,S,E,N", parse=parse_bbox, test=_touches_box
    )
    within: "str | Path | Mapping[str, Any] | Geometry | None" = _filter(
        "Only what touches these polygons: GeoJSON, a GeoPackage or a Shapefile, in any coordinate system.",
        Path,
        metavar="AOI",
        parse=_parse_area,
        test=lambda area, _: [Touches(area)],
    )
    path: str | None = _filter(
        "Only files whose name, folder or path matches, as in '2024/*.tif'.",
        metavar="PATTERN",
        parse=_parse_pattern,
        test=lambda pattern, _: [Compare("path", "matches", pattern)],
    )
    split: str | None = _filter(
        "Only this split: train, val, test, or all.",
        metavar="NAME",
        parse=normal_split,
        test=lambda split, _: [] if split == "all" else [Compare("split", "==", split)],
    )
    after: str | date | None = _filter(
        "Only images acquired on or after this day, as in 2024-05-31.",
        metavar="DATE",
        parse=parse_day,
        test=lambda day, _: [Compare("date", ">=", day)],
    )
    before: str | date | None = _filter(
        "Only images acquired on or before this day.",
        metavar="DATE",
        parse=parse_day,
        test=lambda day, _: [Compare("date", "<=", day)],
    )
    during: str | None = _filter(
        "Only what was first seen in this day, hour or minute, written as `count` writes it: 2024-05-31T14.",
        metavar="TIME",
        parse=_parse_period,
        test=lambda period, _: [Compare("clock", "during", period)],
    )
    label: str | None = _filter(
        "Only members of this taught class, or regions of this class or its subclasses.",
        metavar="CLASS",
        aliases=("--class",),
        targets=["regions"],
        parse=lambda name: " ".join(name.lower().split()) or None,
        test=lambda name, classes: [
            Member(name) if name in classes.taught else Compare("label", "in", classes.covered_by(name))
        ],
    )
    min_confidence: float | None = _filter(
        "Only regions detected with at least this confidence, from 0 to 1.",
        float,
        minimum=0,
        maximum=1,
        targets=["regions"],
        test=lambda confidence, _: [Compare("confidence", ">=", float(confidence))],
    )
    min_size: float | None = _filter(
        "Only regions whose longer side is at least this.",
        float,
        metavar="PIXELS",
        minimum=0,
        targets=["regions"],
        test=lambda pixels, _: [Compare("size", ">=", float(pixels))],
    )
    max_size: float | None = _filter(
        "Only regions whose longer side is at most this.",
        float,
        metavar="PIXELS",
        minimum=0,
        targets=["regions"],
        test=lambda pixels, _: [Compare("size", "<=", float(pixels))],
    )
    at_least: str | Mapping[str, int] | Sequence[tuple[str, int]] | None = _filter(
        "Only images that hold at least this many objects, as in truck:5,bus:1.",
        metavar="CLASS:N,...",
        targets=["images"],
        parse=_parse_counts,
        test=lambda counts, classes: [Contains(classes.covered_by(name), fewest) for name, fewest in counts],
    )
    at_most: str | Mapping[str, int] | Sequence[tuple[str, int]] | None = _filter(
        "Only images that hold at most this many objects, as in bus:2.",
        metavar="CLASS:N,...",
        targets=["images"],
        parse=_parse_counts,
        test=lambda counts, classes: [Contains(classes.covered_by(name), 0, most) for name, most in counts],
    )

    def __post_init__(self) -> None:
        clean_options(self)

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def applies_to(self, target: str) -> bool:
        return all(target in one.metadata["targets"] for one in fields(self) if getattr(self, one.name) is not None)

    def conditions(self, target: str, classes: Classes) -> tuple[Condition, ...]:
        """What an item of `target` must pass."""
        conditions: list[Condition] = []
        for declared in fields(self):
            name, targets = declared.name, declared.metadata["targets"]
            if (value := getattr(self, name)) is None:
                continue
            if name == "label" and value in classes.taught:
                targets = [classes.taught[value]]
            elif name == "label" and value not in classes.names:
                targets = TARGETS  # Its test then lists the classes.
            if target not in targets:
                raise QueryError(
                    f"{name} filters {' and '.join(targets)}, but this search is in {target}. Add --in {targets[0]}.",
                    name,
                )
            try:
                conditions += declared.metadata["test"](value, classes)
            except ValueError as error:
                raise QueryError(str(error), name) from error
        return tuple(conditions)
