"""Narrowing a search, as conditions on the catalog."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from retrieval.errors import QueryError
from retrieval.store.catalog import Catalog
from retrieval.store.items import REGION_IN_IMAGE

_OF_FILE = "file IN (SELECT id FROM files WHERE {})"  # So SQLite tests each file once, and not each of its tiles.
_LACKING = {
    "split": f"(file IS NULL OR {_OF_FILE.format('split IS NULL')})",
    "acquisition date": f"(file IS NULL OR {_OF_FILE.format('acquired IS NULL')})",
    "place on the map": "west IS NULL",
}
_SIDE = "max(x1 - x0, y1 - y0)"


class Condition(NamedTuple):
    sql: str
    values: tuple[object, ...]
    milvus: str | None = None
    """The same test on the fields that `publish` sends, where there is one."""
    needs: str | None = None
    """What a row cannot pass without."""


@dataclass(frozen=True)
class Filter:
    """Each field also takes the text that a user would type for it."""

    bbox: str | Sequence[float] | None = None
    """West, south, east, north in degrees. A hit's bounds must touch it."""
    path: str | None = None
    """A pattern for the path, its file name or one of its folders, in any letter case."""
    split: str | None = None
    after: str | date | None = None
    before: str | date | None = None
    """Acquisition dates; both days count."""
    label: str | None = None
    min_confidence: float | None = None
    min_size: float | None = None
    max_size: float | None = None
    """A region's longer side, in pixels."""
    at_least: str | Mapping[str, int] | None = None
    """The fewest regions of each class that an image must hold, as `truck:5,bus:1`."""

    def conditions(self, target: str) -> tuple[Condition, ...]:
        for name in ("label", "min_confidence", "min_size", "max_size", "at_least"):
            owner, value = "images" if name == "at_least" else "regions", getattr(self, name)
            if value is not None and target != owner:
                raise QueryError(f"{name} filters {owner}, and this search is in {target}.", name)
            if isinstance(value, float) and not math.isfinite(value):
                raise QueryError(f"{name} must be a number, not {value}.", name)
        return tuple(self._conditions())

    def _conditions(self) -> Iterator[Condition]:
        if self.bbox is not None:
            yield _touching(*_parse_bbox(self.bbox))
        if self.path:
            pattern = self.path.replace("\\", "/").removeprefix("./").strip("/").lower()
            lowered = "lower(path)" if pattern.isascii() else "casefold(path)"  # SQLite's own is faster, but ASCII.
            yield Condition(_OF_FILE.format(f"('/' || {lowered} || '/') GLOB ?"), (f"*/{pattern}/*",))
        if self.split:
            split = self.split.lower()
            yield Condition(_OF_FILE.format("split = ?"), (split,), f"split == {_literal(split)}", "split")
        for name, day, sign in (("after", self.after, ">="), ("before", self.before, "<=")):
            if day is not None:
                text = _parse_day(day, name)
                milvus = f"acquired > 0 and acquired {sign} {int(text.replace('-', ''))}"
                yield Condition(_OF_FILE.format(f"acquired {sign} ?"), (text,), milvus, "acquisition date")
        for column, field, sign, value in (
            ("label", "label", "==", self.label and self.label.lower()),
            ("confidence", "confidence", ">=", self.min_confidence),
            (_SIDE, "side", ">=", self.min_size),
            (_SIDE, "side", "<=", self.max_size),
        ):
            if value is not None:
                yield Condition(f"{column} {sign} ?", (value,), f"{field} {sign} {_literal(value)}")
        for label, fewest in self.counts().items():
            yield Condition(f"{count_sql()} >= ?", (label, fewest))

    def counts(self) -> dict[str, int]:
        if not isinstance(self.at_least, str):
            return {label.lower(): count for label, count in (self.at_least or {}).items()}
        pairs = [re.fullmatch(r"\s*([^:=]+?)\s*[:=]\s*([0-9]{1,9})\s*", part) for part in self.at_least.split(",")]
        if not all(pairs):
            raise QueryError(f"at_least must look like truck:5,bus:1, not {self.at_least!r}.", "at_least")
        return {pair[1].lower(): int(pair[2]) for pair in pairs if pair}


def count_sql() -> str:
    """The number of regions with a given label in the row `items`."""
    return f"(SELECT count(*) FROM items AS region WHERE {REGION_IN_IMAGE} AND region.label = ?)"


def select(catalog: Catalog, target: str, conditions: Sequence[Condition]) -> tuple[np.ndarray, list[str]]:
    """The ids that pass, and a notice for each field that some rows lack."""
    catalog.db.create_function("casefold", 1, lambda text: text and text.lower(), deterministic=True)
    values = (value for condition in conditions for value in condition.values)
    where = " AND ".join(condition.sql for condition in conditions)
    ids, notices = catalog.ids(f"SELECT id FROM items WHERE target = ? AND {where}", target, *values), []
    for name in dict.fromkeys(condition.needs for condition in conditions if condition.needs):
        if lacking := catalog.value(f"SELECT count(*) FROM items WHERE target = ? AND {_LACKING[name]}", target):
            notices.append(f"The filter left out {lacking:,} of the {target} for having no {name}.")
    return ids, notices


def _touching(west: float, south: float, east: float, north: float) -> Condition:
    # Either box may cross the antimeridian: unroll both eastwards, then try the query a turn to each side.
    east += 360 * (east < west)
    turns = [(east + turn, west + turn) for turn in (-360, 0, 360)]
    spans = " OR ".join(["(west <= ? AND east + 360 * (east < west) >= ?)"] * len(turns))
    milvus = " or ".join(f"(west <= {high!r} and east >= {low!r})" for high, low in turns)
    return Condition(
        f"south <= ? AND north >= ? AND ({spans})",
        (north, south, *(edge for turn in turns for edge in turn)),
        f"south <= {north!r} and north >= {south!r} and ({milvus})",
        "place on the map",
    )


def _literal(value: str | float) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parse_bbox(bbox: str | Sequence[Any]) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, bbox.split(",") if isinstance(bbox, str) else bbox)
        if -90 <= south <= north <= 90 and abs(west) <= 180 and abs(east) <= 180:
            return west, south, east, north
    except (TypeError, ValueError):
        pass
    raise QueryError(f"bbox must be west,south,east,north in degrees, with south below north; not {bbox!r}.", "bbox")


def _parse_day(day: str | date, field: str) -> str:
    try:
        return (date.fromisoformat(day) if isinstance(day, str) else day).isoformat()[:10]
    except ValueError as error:
        raise QueryError(f"{field} must be a date such as 2024-05-31, not {day!r}.", field) from error
