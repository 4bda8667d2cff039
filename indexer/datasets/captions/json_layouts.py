"""Captions in JSON: Karpathy, COCO, NWPU-Captions, HarMA and JSON Lines."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from indexer.datasets.captions.record import (
    CAPTION_FIELDS,
    CaptionFile,
    Record,
    caption_fields,
    image_field,
    split_field,
)
from indexer.datasets.text import normal_split, parse_json, read_text
from retrieval.errors import DatasetError

_MENTIONS_CAPTIONS = re.compile(rf'"(?:{"|".join(CAPTION_FIELDS)})[_\d]*"\s*:', re.I)


def read_json(path: Path) -> CaptionFile | None:
    text = read_text(path)
    if not _MENTIONS_CAPTIONS.search(text):
        return None
    layout, entries = _entries(parse_json(path, text), one_to_a_line=not text.lstrip().startswith("["))
    records = [_record(entry, path, f"entry {number}") for number, entry in enumerate(entries, 1)]
    if not any(record.image and record.captions for record in records):
        return None
    return CaptionFile(layout, records)


def _entries(data: Any, one_to_a_line: bool) -> tuple[str, list[Any]]:
    match data:
        case {"images": [*images], "annotations": [*annotations]}:
            names = {image.get("id"): image.get("file_name") for image in images if isinstance(image, dict)}
            captions = [note for note in annotations if isinstance(note, dict) and "caption" in note]
            return "COCO captions", [
                {"filename": names.get(note.get("image_id")), "caption": note["caption"]} for note in captions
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


def _record(entry: Any, path: Path, where: str) -> Record:
    if not isinstance(entry, dict):
        return Record("", [], None, where)
    image, captions, split = _fields(tuple(entry))
    name = entry.get(image)
    if not isinstance(name, str):
        name = ""
    elif isinstance(folder := entry.get("filepath"), str) and image != "filepath" and not folder.endswith(name):
        name = f"{folder}/{name}"
    texts = [text for field in captions for text in _texts(entry[field], path, where)] if name else []
    return Record(name, texts, normal_split(entry.get(split)), where)


@lru_cache
def _fields(keys: tuple[str, ...]) -> tuple[str | None, list[str], str | None]:
    return image_field(keys), caption_fields(keys), split_field(keys)


def _texts(value: Any, path: Path, where: str) -> list[str]:
    match value:
        case None:
            return [""]
        case str():
            return [value]
        case [*values]:
            return [text for value in values for text in _texts(value, path, where)]
        case dict() if fields := _fields(tuple(value))[1]:  # `raw`, never `tokens`: in UCM they disagree.
            return _texts(value[fields[0]], path, where)
    raise DatasetError(f"{path}, {where}: a caption must be text, not {str(value)[:60]}.")
