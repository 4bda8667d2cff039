"""The many ways to say each class, with and without a colour."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from indexer.training.region.colours import COLOUR_WORDS
from retrieval.models.region.text import TextBackbone

TEMPLATES = ("{}", "a {}", "the {}", "{}s", "a photo of a {}")
COLOURED_WORDINGS = 12


@dataclass(frozen=True)
class ObjectClass:
    name: str
    description: str
    wordings: Sequence[str] = ()
    overhead: bool = False
    place: bool = False

    @classmethod
    def named(cls, name: str, description: str | None = None) -> "ObjectClass":
        known: dict[str, Any] = {"description": f"a {name}", "wordings": [name], **_known_classes().get(name, {})}
        known["description"] = description or known["description"]
        return cls(name, **known)


@cache
def _known_classes() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("classes.toml").read_text())


class Wordings:
    """Token features of every wording, made once, in groups that mean the same.

    Group `c` is class c alone; `coloured[c, colour]` is the group of that class in that colour, or -1.
    """

    def __init__(self, classes: Sequence[ObjectClass], backbone: TextBackbone) -> None:
        groups = [_plain(kind) for kind in classes]
        self.coloured = torch.full((len(classes), len(COLOUR_WORDS)), -1)
        for row, kind in enumerate(classes):
            for column, words in enumerate(() if kind.place else COLOUR_WORDS.values()):
                self.coloured[row, column] = len(groups)
                groups.append(_coloured(kind, words, column))
        self._sizes = torch.tensor([len(group) for group in groups])
        self._starts = self._sizes.cumsum(0) - self._sizes
        self._tokens, self._mask = backbone([text for group in groups for text in group])

    def draw(self) -> tuple[Tensor, Tensor]:
        """One random wording of each group, as token features and their mask."""
        rows = self._starts + (torch.rand(len(self._sizes)) * self._sizes).long()
        return self._tokens[rows], self._mask[rows]


def _plain(kind: ObjectClass) -> list[str]:
    wordings = [template.format(wording) for wording in kind.wordings for template in TEMPLATES]
    # The description labels regions and the name is what most people type, so both come up often.
    return wordings + [kind.description, kind.name] * max(1, len(wordings) // 8)


def _coloured(kind: ObjectClass, words: Sequence[str], offset: int) -> list[str]:
    names = [kind.name, *kind.wordings]
    return [f"{words[0]} {kind.name}"] + [
        TEMPLATES[n % 4].format(f"{words[n % len(words)]} {names[(n + 3 * offset) * (n % 3 > 0) % len(names)]}")
        for n in range(1, COLOURED_WORDINGS)
    ]
