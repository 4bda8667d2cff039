"""Captions in JSON: Karpathy, COCO, NWPU-Captions, HarMA and JSON Lines."""

import re
import reprlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from indexer.datasets.captions.record import (
    CAPTION_FIELDS,
    NO_CAPTION_FIELD,
    CaptionFile,
    Record,
    UnrelatedFile,
    caption_fields,
    image_field,
    split_field,
)
from indexer.datasets.text import FileError, parse_json, read_text
from retrieval.splits import normal_split

MAX_NESTING = 8

_MENTIONS_CAPTIONS = re.compile(rf'"(?:{"|".join(CAPTION_FIELDS)})[_\d]*"\s*:', re.I)
_MENTIONS_IMAGES = re.compile(r'"(?:file_?name|image(?:_?path)?)"\s*:\s*"', re.I)


def read_json(path: Path) -> CaptionFile | None:
    """None for a file that is about something else, such as boxes or a product's metadata."""
    if not (text := read_text(path)).strip():
        raise FileError(path, "the file is empty")
    if not _MENTIONS_CAPTIONS.search(text) and ('"bbox"' in text or not _MENTIONS_IMAGES.search(text)):
        return None
    layout, entries = _entries(parse_json(path, text), one_to_a_line=not text.lstrip().startswith("["))
    return read_entries(path, layout, entries)


def read_entries(path: Path, layout: str, entries: list[Any]) -> CaptionFile | None:
    records = [_record(entry, f"entry {number}") for number, entry in enumerate(entries, 1)]
    if any(record.image and (record.captions or record.fault) for record in records):
        return CaptionFile(layout, records)
    if any(record.image for record in records):
        raise UnrelatedFile(path, NO_CAPTION_FIELD)
    return None


def _entries(data: Any, one_to_a_line: bool) -> tuple[str, list[Any]]:
    match data:
        case {"images": [*images], "annotations": [*annotations]}:
            names = {_key(image.get("id")): image.get("file_name") for image in images if isinstance(image, dict)}
            captions = [note for note in annotations if isinstance(note, dict) and "caption" in note]
            return "COCO captions", [
                {"filename": names.get(_key(note.get("image_id"))), "caption": note["caption"]} for note in captions
            ]
        case {"images": [*images]}:
            return "Karpathy JSON", images
        case [*entries]:
            return "JSON Lines" if one_to_a_line else "JSON list (HarMA)", entries
        case dict() if image_field(data):
            return "JSON Lines", [data]
        case dict() if all(isinstance(entries, list) for entries in data.values()):
            return "NWPU-Captions JSON", [entry for entries in data.values() for entry in entries]
    return "", []


def _key(id: Any) -> str | None:
    return str(id) if isinstance(id, int | str) else None


def _record(entry: Any, where: str) -> Record:
    if isinstance(entry, FileError):
        return Record("", [], None, entry.where or where, entry.reason)
    if not isinstance(entry, dict):
        return Record("", [], None, where)
    image, captions, split = _fields(tuple(entry))
    name = entry.get(image)
    if not isinstance(name, str):
        name = ""
    elif isinstance(folder := entry.get("filepath"), str) and image != "filepath" and not folder.endswith(name):
        name = f"{folder}/{name}"
    named = normal_split(entry[split]) if isinstance(entry.get(split), str | int) else None
    try:
        return Record(name, [text for field in captions if name for text in _texts(entry[field])], named, where)
    except ValueError as error:
        return Record(name, [], named, where, str(error))


@lru_cache
def _fields(keys: tuple[str, ...]) -> tuple[str | None, list[str], str | None]:
    return image_field(keys), caption_fields(keys), split_field(keys)


def _texts(value: Any, depth: int = 0) -> list[str]:
    match value:
        case None:
            return [""]
        case str():
            return [value]
        case _ if depth > MAX_NESTING:
            raise ValueError("a caption must be text, not lists within lists")
        case [*values]:
            return [text for value in values for text in _texts(value, depth + 1)]
        case dict() if fields := _fields(tuple(value))[1]:  # `raw`, never `tokens`: in UCM they disagree.
            return _texts(value[fields[0]], depth + 1)
    raise ValueError(f"a caption must be text, not {reprlib.repr(value)}")
