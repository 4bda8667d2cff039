"""A question to a collection, and its answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from retrieval import limits
from retrieval.errors import QueryError
from retrieval.filters import Filter
from retrieval.imagery.reader import PixelBox
from retrieval.store.items import Hit
from retrieval.store.layout import TARGETS

_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = re.compile(rf"\b(at least|more than)\s+([0-9]{{1,9}}|{'|'.join(_NUMBER_WORDS)})\s+", re.I)


@dataclass(frozen=True)
class Query:
    text: str | None = None
    image: str | Path | bytes | None = None
    like: Sequence[int] = ()
    box: PixelBox | None = None
    """The part of `image`, or else of the first `like`'s file, to search for."""
    not_texts: Sequence[str] = ()
    unlike: Sequence[int] = ()
    target: str = "images"
    k: int = 10
    offset: int = 0
    distinct: bool = False
    """Give each wording of a caption once."""
    filter: Filter = field(default_factory=Filter)

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise QueryError(f"Search in {', '.join(TARGETS)}; not in {self.target!r}.", "in")
        if self.k < 1:
            raise QueryError(f"k must be at least 1, not {self.k}.", "k")
        if self.offset < 0:
            raise QueryError(f"offset cannot be negative, as {self.offset} is.", "offset")
        if any(len(text) > limits.TEXT_CHARACTERS for text in (self.text or "", *self.not_texts)):
            raise QueryError(f"The query is over the limit of {limits.TEXT_CHARACTERS:,} characters.", "q")
        if self.box and self.image is None and not self.like:
            raise QueryError("A box needs an image or an id to cut it from.", "box")
        if not self.describes and not self.filter.at_least:
            raise QueryError("Give some text, an image or an id to search for.", "q")

    @property
    def describes(self) -> bool:
        """Whether there is something to be near to, and not only objects to count."""
        return bool((self.text or "").strip() or self.image is not None or self.like)

    def with_counts_read(self, labels: Sequence[str]) -> "Query":
        """Move each phrase such as "at least 5 trucks" from the text to the filter."""
        text, counts = self.text or "", {}
        for label in sorted(labels, key=len, reverse=True) if self.target == "images" else ():
            if phrase := re.search(rf"{_COUNT.pattern}{re.escape(label)}(?:e?s)?\b", text, re.I):
                number = int(phrase[2]) if phrase[2].isdigit() else _NUMBER_WORDS.index(phrase[2].lower()) + 1
                counts[label] = number + (phrase[1].lower() == "more than")
                text = text.replace(phrase[0], " ")
        if not counts:
            return self
        rest = re.sub(r"\b(?:and|with|images?|frames?)\b|\W", " ", text, flags=re.I).strip()
        return replace(self, text=rest, filter=replace(self.filter, at_least=self.filter.counts() | counts))


@dataclass(frozen=True)
class Answer:
    hits: list[Hit]
    unknown_words: dict[str, list[str]]
    """Words that the model left out, each with the nearest spellings that it knows."""
    notices: list[str]

    @property
    def warnings(self) -> list[str]:
        return [f"Ignored {describe_unknown(self.unknown_words)}."] * bool(self.unknown_words) + self.notices


class UnknownWords(QueryError):
    """A text in which the model knows no word."""

    def __init__(self, text: str, words: dict[str, list[str]], field: str) -> None:
        detail = f"It has {describe_unknown(words)}" if words else "Name something that can be seen"
        self.words, self.summary = words, f"The model knows no word to search for in {text[:80]!r}."
        super().__init__(f"{self.summary} {detail}.", field)


def describe_unknown(words: dict[str, list[str]]) -> str:
    named = [f"{word!r}" + (f" (did you mean {' or '.join(near)}?)" if near else "") for word, near in words.items()]
    return f"the unknown word{'s' * (len(words) > 1)} {', '.join(named[:8])}"


def parse_box(text: str | None) -> PixelBox | None:
    try:
        x0, y0, x1, y1 = (round(float(part)) for part in (text or "0,0,0,0").split(","))
    except (ValueError, OverflowError) as error:
        raise QueryError(f"box must be x0,y0,x1,y1 in pixels, not {text!r}.", "box") from error
    return (x0, y0, x1, y1) if text else None
