"""A query to a collection, its hits and its answer. Each option and each field of a hit is declared here, once."""

# ruff: noqa: RUF009 (an option is a dataclass field)

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from retrieval.errors import QueryError
from retrieval.filters import Filter
from retrieval.options import clean_options, option, options_of
from retrieval.store.layout import TARGETS
from retrieval.typed_counts import Described, Reading, TypedCount, read_counts


def _parse_box(box: str | Sequence[float]) -> tuple[int, int, int, int] | None:
    if isinstance(box, str) and not box:
        return None
    try:
        x0, y0, x1, y1 = (round(float(part)) for part in (box.split(",") if isinstance(box, str) else box))
    except (ValueError, OverflowError):
        raise ValueError(f"must be x0,y0,x1,y1 in pixels, not {box!r}") from None
    return x0, y0, x1, y1


def _parse_text(text: str) -> str | None:
    return text if text.strip() else None


@dataclass(frozen=True)
class Query:
    text: str | None = option("What to look for.", name="q", parse=_parse_text)
    _: KW_ONLY
    image: str | Path | bytes | None = option("Search with this image.", Path, metavar="FILE")
    like: Sequence[int] = option(
        "Search for more like this hit.", int, metavar="ID", multiple=True, parse=operator.index
    )
    box: tuple[int, int, int, int] | None = option(
        "Use only this part of the image, or of the first liked hit's file.", metavar="X0,Y0,X1,Y1", parse=_parse_box
    )
    not_texts: Sequence[str] = option("Move away from this text.", name="not", metavar="TEXT", multiple=True)
    unlike: Sequence[int] = option("Move away from this hit.", int, metavar="ID", multiple=True, parse=operator.index)
    changed: bool = option("Rank the ground that was seen on two dates by how much it changed.", bool, default=False)
    was: str | None = option("Find change away from this, as in 'forest'.", metavar="TEXT", parse=_parse_text)
    now: str | None = option("Find change towards this, as in 'bare ground'.", metavar="TEXT", parse=_parse_text)
    target: str = option("The set to search.", name="in", default="images", choices=TARGETS)
    k: int = option("How many hits to return.", int, default=10, minimum=1)
    offset: int = option("Skip this many hits first.", int, default=0, minimum=0)
    distinct: bool = option("Return captions with the same wording only once.", bool, default=False)
    filter: Filter = field(default=Filter())
    described: tuple[Described, ...] = ()
    """Objects to rank images by, in place of a text. `with_typed_counts` reads them from "3 red trucks"."""

    def __post_init__(self) -> None:
        clean_options(self)
        if self.box and self.image is None and not self.like:
            raise QueryError("A box needs an image or an id to cut it from.", "box")
        if self.is_change:
            if self.has_vector or self.not_texts or self.unlike:
                raise QueryError("A change search takes no text, image or id. Describe it with --was and --now.", "q")
            if self.target != "images":
                raise QueryError(f"A change search compares images, not {self.target}.", "in")
        elif not self.has_vector and (self.not_texts or self.unlike or not self.filter):
            alternative = "" if self.filter else ", or a filter to list what passes it"
            raise QueryError(f"Give some text, an image or an id to search for{alternative}.", "q")

    @classmethod
    def of(cls, text: str | None = None, **options: Any) -> Self:
        """From options and filters side by side, as the command line and HTTP have them."""
        if filters := {name: options.pop(name) for name in options_of(Filter) if name in options}:
            options["filter"] = replace(options.get("filter", Filter()), **filters)
        return cls(text, **options)

    @property
    def has_vector(self) -> bool:
        """Whether hits are ranked by similarity. Otherwise the query lists what passes its filter."""
        return bool(self.text or self.image is not None or self.like)

    @property
    def is_change(self) -> bool:
        return bool(self.changed or self.was or self.now)

    def with_typed_counts(self, classes: Sequence[str]) -> "tuple[Query, Reading]":
        """Move each phrase such as "at least 5 trucks" from the text to the filter, and say what was understood."""
        reading = read_counts(self.text or "", classes) if self.target != "captions" else Reading([], "", [])
        if self.target != "images":
            return self, Reading([], "", ["Counts apply to images. Add --in images."] if reading.counts else [])
        if not reading.counts:
            return self, reading
        bounds: dict[str, Any] = {}
        for side, stricter in (("at_least", max), ("at_most", min)):
            bounds[side] = dict(getattr(self.filter, side) or ())
            for count in reading.counts:
                if (number := getattr(count, side)) is not None:
                    bounds[side][count.label] = stricter(number, bounds[side].get(count.label, number))
        filter = replace(self.filter, **bounds)
        if reading.described and not (self.not_texts or self.unlike or self.like or self.image is not None):
            return replace(self, text=None, filter=filter, described=reading.described), reading
        # --not and --unlike need something to move away from.
        text = reading.rest or (reading.counts[0].label if self.not_texts or self.unlike else None)
        return replace(self, text=text, filter=filter), reading


def _optional(*, columns: Sequence[str] | None = None, in_table: bool = True) -> Any:
    """A hit's field. `columns` are those that it fills in a CSV, if not one of its own name."""
    return field(default=None, metadata={"columns": columns, "in_table": in_table})


@dataclass(frozen=True)
class Hit:
    """One result, the same in Python, the command line and HTTP. A field that does not apply is None."""

    id: int
    score: float
    target: str = field(metadata={"columns": (), "in_table": False})
    """`images`, `captions` or `regions`."""
    path: str | None
    """Relative to the indexed folder."""
    caption: str | None = _optional()
    label: str | None = _optional()
    confidence: float | None = _optional()
    time: float | None = _optional()
    """Seconds into a video."""
    builtin: bool | None = _optional(in_table=False)
    """True for a description that ships with skyseek, where the folder has no captions."""
    box: tuple[int, int, int, int] | None = _optional(columns=("x0", "y0", "x1", "y1"))
    """In the file's pixels."""
    bounds: tuple[float, float, float, float] | None = _optional(
        columns=("west", "south", "east", "north"), in_table=False
    )
    """In degrees. West exceeds east across the antimeridian."""
    corners: tuple[tuple[float, float], ...] | None = _optional(columns=(), in_table=False)
    """Longitude and latitude of the top left, bottom left, bottom right and top right corners."""
    date: str | None = _optional()
    """When the image was acquired, in ISO 8601. In a video with a clock, the time at which the hit was first seen."""
    probability: float | None = _optional()
    """That it belongs to the taught class which the query names."""
    count: int | None = _optional()
    """How many objects of the counted classes the image holds, if the query counts any."""
    first_seen: float | None = _optional()
    """Seconds into a video at which a tracked object first appears."""
    last_seen: float | None = _optional()
    earlier_id: int | None = _optional()
    earlier_date: str | None = _optional()
    """In a change search, the tile that this one was compared with, and its date."""

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None or key == "path"}


@dataclass(frozen=True)
class Answer:
    hits: list[Hit]
    unknown_words: dict[str, list[str]]
    """Words that the model left out, each with the nearest spellings that it knows."""
    notices: list[str]
    counts: list[TypedCount] = field(default_factory=list)
    """The counts that were understood in the text."""

    @property
    def warnings(self) -> list[str]:
        return [f"Ignored {_describe_unknown(self.unknown_words)}."] * bool(self.unknown_words) + self.notices

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"hits": [hit.as_json() for hit in self.hits], "counts": list(map(asdict, self.counts))}


class UnknownId(QueryError):
    """An id that the collection never had, or has dropped."""


class UnknownWords(QueryError):
    """A text in which the model knows no word."""

    def __init__(self, text: str, words: dict[str, list[str]], field: str) -> None:
        detail = f"It has {_describe_unknown(words)}" if words else "Name something that can be seen"
        self.words, self.summary = words, f"The model knows no word to search for in {text[:80]!r}."
        super().__init__(f"{self.summary} {detail}.", field)


def _describe_unknown(words: dict[str, list[str]]) -> str:
    named = [f"{word!r}" + (f" (did you mean {' or '.join(near)}?)" if near else "") for word, near in words.items()]
    return f"the unknown word{'s' * (len(words) > 1)} {', '.join(named[:8])}"
