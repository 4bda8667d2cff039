"""One call of `teach`. Each option is declared here once, for the command line, Python and HTTP."""

# ruff: noqa: RUF009 (an option is a dataclass field)

import operator
import unicodedata
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from retrieval.errors import QueryError
from retrieval.options import clean_options, option

MAX_NAME_LENGTH = 60
MAX_HITS = 200


def _parse_name(typed: str) -> str:
    name = " ".join(typed.lower().split())
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"is over the limit of {MAX_NAME_LENGTH} characters")
    # The three signs separate the parts of `--at-least truck:5,bus:1`.
    if not any(map(str.isalnum, name)) or any(sign in ",:=" or unicodedata.category(sign) == "Cc" for sign in name):
        raise ValueError(f"needs a letter or a digit, and no comma, colon or equals sign; not {typed!r}")
    return name


@dataclass(frozen=True)
class Lesson:
    name: str = option("The class.", parse=_parse_name)
    text: str | None = option("What its members look like.", name="q", parse=lambda text: text.strip() or None)
    _: KW_ONLY
    target: str | None = option(
        "The set that a new class is taught on. Without it, that of the examples, or images.",
        name="in",
        choices=("images", "regions"),
    )
    yes: Sequence[int] = option("This item belongs.", int, metavar="ID", multiple=True, parse=operator.index)
    no: Sequence[int] = option("This item does not belong.", int, metavar="ID", multiple=True, parse=operator.index)
    sample: bool = option(
        "Show and judge a random sample, which gives the true total, precision and recall.", bool, default=False
    )
    k: int = option("How many items to show.", int, default=10, minimum=0, maximum=MAX_HITS)
    undo: bool = option("Take back the last round of judgements, or a deletion.", bool, default=False)
    rename: str | None = option("Give the class this name.", metavar="NAME", parse=_parse_name)
    delete: bool = option("Delete the class.", bool, default=False)
    source: str | Path | None = option(
        "Copy the class's judgements from this collection, whatever its model.", Path, name="from", metavar="COLLECTION"
    )

    def __post_init__(self) -> None:
        clean_options(self)
        if not self.name:
            raise QueryError("Name the class.", "name")
        if both := set(self.yes) & set(self.no):
            raise QueryError(f"Id {min(both)} is given as both yes and no.", "no")
        actions = {"undo": self.undo, "rename": self.rename, "delete": self.delete, "from": self.source}
        actions["a text or judgements"] = bool(self.text or self.yes or self.no)
        if len(asked := [name for name, value in actions.items() if value]) > 1:
            raise QueryError(f"Give either {asked[0]} or {asked[1]}, one call at a time.", asked[0])

    @property
    def is_management(self) -> bool:
        return bool(self.undo or self.rename or self.delete)
