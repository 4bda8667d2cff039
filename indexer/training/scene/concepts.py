"""Concepts: what images show, such as water or a harbor, each with the many wordings that ask for it.

They let class folders, box labels and captions teach the same words. concepts.toml lists the common ones.
"""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from retrieval.models.scene.vocabulary import STOP_WORDS, split_words

LONGEST_WORDING = 6
FULL_MENTION_SHARE = 0.6
"""A concept that this share of an image's captions mention is fully present."""


@dataclass(frozen=True)
class Concept:
    wordings: Sequence[str]
    shows: Mapping[str, float] = field(default_factory=dict)
    may: Sequence[str] = ()


class Mention(NamedTuple):
    """A concept's wording in a text, as a range of its words."""

    concept: int
    start: int
    end: int


class Concepts:
    """A label is an array [concepts] of how strongly an image shows each, from 0 to 1, with NaN where unknown."""

    def __init__(self, concepts: Mapping[str, Concept]) -> None:
        self.concepts = dict(concepts)
        self.ids = {name: id for id, name in enumerate(concepts)}
        self.wordings = [concept.wordings for concept in concepts.values()]
        self._by_wording = {_key(text): id for id, texts in enumerate(self.wordings) for text in texts}
        self._shows, self._may = np.eye(len(self), dtype=np.float32), np.zeros((len(self), len(self)), bool)
        for id, concept in enumerate(concepts.values()):
            self._shows[id, [self.ids[name] for name in concept.shows]] = list(concept.shows.values())
            self._may[id, [self.ids[name] for name in concept.may]] = True

    @classmethod
    def common(cls) -> "Concepts":
        table = tomllib.loads(Path(__file__).with_name("concepts.toml").read_text(encoding="utf-8"))
        return cls(
            {
                name: Concept(_listed(row["wordings"]), row.get("shows", {}), _listed(row.get("may", "")))
                for name, row in table.items()
            }
        )

    def __len__(self) -> int:
        return len(self.ids)

    def with_classes(self, names: Iterable[str]) -> "Concepts":
        """These concepts, plus one for each of a folder's classes that has none to itself."""
        found = {name: self.find(name) for name in sorted(set(names))}
        uses = Counter(found.values())
        new = [name for name, id in found.items() if id is None or uses[id] > 1]
        return Concepts(self.concepts | {f"class {name}": Concept([name]) for name in new})

    def find(self, wording: str) -> int | None:
        return self.ids.get(f"class {wording}", self._by_wording.get(_key(wording)))

    def mentions(self, words: Sequence[str]) -> list[Mention]:
        """The longest wording wins, so that "baseball field" does not mention fields."""
        keys, found, start = tuple(map(_singular, words)), [], 0
        while start < len(keys):
            ends = range(min(len(keys), start + LONGEST_WORDING), start, -1)
            if end := next((end for end in ends if keys[start:end] in self._by_wording), None):
                found.append(Mention(self._by_wording[keys[start:end]], start, end))
            start = end or start + 1
        return found

    def mentioned(self, text: str) -> list[int]:
        return list(dict.fromkeys(mention.concept for mention in self.mentions(split_words(text))))

    def shown_by(self, texts: Iterable[str]) -> list[int]:
        """The concepts that any of these captions, class names or box labels names or implies."""
        named = [id for text in set(texts) for id in (*self.mentioned(text), self.find(text)) if id is not None]
        return list(np.flatnonzero(self._shows[list(set(named))].any(0)).tolist())

    def label_of_captions(self, captions: Sequence[str]) -> np.ndarray:
        strengths = np.zeros(len(self), np.float32)
        for caption, count in Counter(captions).items():
            strengths[self.mentioned(caption)] += count / len(captions) / FULL_MENTION_SHARE
        return self._implied(strengths.clip(max=1))

    def label_of_class(self, name: str, classes: Iterable[str]) -> np.ndarray:
        """The folder's other `classes` are ruled out, whatever this one would imply."""
        own = np.arange(len(self)) == self.find(name)
        label = self._implied(own.astype(np.float32))
        label[[id for other in classes if other != name and (id := self.find(other)) is not None]] = 0
        return label

    def label_of_boxes(self, clear: Sequence[str], unclear: Sequence[str], classes: Iterable[str]) -> np.ndarray:
        """Boxes say nothing of what lies outside the folder's `classes`, nor of objects too small or cut off to see."""
        counts = np.zeros(len(self), np.float32)
        for name, count in Counter(clear).items():
            counts[self.mentioned(name)] += count
        implied = self._implied(np.where(counts > 0, 0.55 + 0.15 * counts, 0).clip(max=1))
        known = np.zeros(len(self), bool)
        known[[id for name in classes for id in self.mentioned(name)]] = True
        known[[id for name in set(unclear) for id in self.mentioned(name)]] = False
        return np.where(known | (implied > 0), implied, np.nan)

    def _implied(self, strengths: np.ndarray) -> np.ndarray:
        label = (strengths[:, None] * self._shows).max(0)
        return np.where(self._may[strengths > 0].any(0) & (label == 0), np.nan, label).astype(np.float32)


def content_words(words: Iterable[str]) -> list[str]:
    return [word for word in words if word not in STOP_WORDS]


def _listed(text: str) -> list[str]:
    return text.split(", ") if text else []


def _key(wording: str) -> tuple[str, ...]:
    return tuple(map(_singular, split_words(wording)))


def _singular(word: str) -> str:
    """A stemmer would also join "park", "parked" and "parking"."""
    return word.removesuffix("s") if len(word) > 3 else word
