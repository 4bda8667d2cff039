"""What each caption reader yields, and the names under which files keep it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from indexer.datasets.text import FileError

# Each is in order of preference.
IMAGE_FIELDS = ("filename", "filepath", "imagepath", "imagefile", "imagename", "image", "img", "file", "path")
CAPTION_FIELDS = ("captions", "caption", "sentences", "sentence", "text", "title", "description", "raw")
NO_CAPTION_FIELD = (
    f"no captions found. It needs a field for the image ({', '.join(IMAGE_FIELDS[:3])}, ...) "
    f"and one for the text ({', '.join(CAPTION_FIELDS[1:6])}, ...)"
)


class UnrelatedFile(FileError):
    """A file that might have held captions does not. It is listed as skipped, and stops nothing."""


class Record(NamedTuple):
    image: str
    captions: list[str]
    split: str | None
    where: str
    """The line or entry that it came from, for messages."""
    fault: str = ""
    """Why it cannot be used, if it cannot."""


class CaptionFile(NamedTuple):
    layout: str
    records: list[Record]

    def by_image(self) -> dict[str, list[Record]]:
        named = defaultdict(list)
        for record in self.records:
            named[record.image].append(record)
        return named


def plain(field: str) -> str:
    """`File Name` and `file_name` are both `filename`."""
    return re.sub(r"[\W_]", "", field.casefold())


def image_field(fields: Iterable[str]) -> str | None:
    names = {plain(field): field for field in fields}
    return next((names[name] for name in IMAGE_FIELDS if name in names), None)


def caption_fields(fields: Iterable[str]) -> list[str]:
    """The best-named field, with its numbered variants such as `caption_2` or `raw_1`."""
    stems = [(plain(field).rstrip("0123456789"), field) for field in fields]
    best = next((name for name in CAPTION_FIELDS if any(stem == name for stem, _ in stems)), None)
    return [field for stem, field in stems if stem == best]


def split_field(fields: Iterable[str]) -> str | None:
    return next((field for field in fields if plain(field) == "split"), None)
