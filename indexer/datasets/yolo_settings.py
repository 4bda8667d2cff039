"""A YOLO dataset's `data.yaml`: its class names, the shape of its keypoints, and where its splits are."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from indexer.datasets.text import FileError, read_bytes, read_text

SUFFIXES = (".yaml", ".yml")
MAX_BYTES = 2**20

_MENTIONS_A_DATASET = re.compile(rb"\b(?:names|train|val|test)[\"']?\s*:")


@dataclass(frozen=True)
class YoloSettings:
    names: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False
    base: str = ""
    """The folder that the paths in `splits` are relative to."""
    splits: dict[str, list[str]] = field(default_factory=dict)
    """The folders and list files of each split."""


def read_settings(path: Path) -> YoloSettings:
    """Empty for a YAML file that is about something else."""
    if not _MENTIONS_A_DATASET.search(read_bytes(path, first=MAX_BYTES)):
        return YoloSettings()
    try:
        # This loader keeps `no` and `007` as text, and never expands an alias.
        data = yaml.load(read_text(path, MAX_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise FileError(path, f"not valid YAML ({' '.join(str(error).split())})") from error
    except RecursionError as error:
        raise FileError(path, "its YAML is nested too deeply") from error
    if not isinstance(data, dict):
        return YoloSettings()
    splits = {split: _texts(data.get(split)) for split in ("train", "val", "valid", "test")}
    return YoloSettings(_names(path, data.get("names")), "kpt_shape" in data, "".join(_texts(data.get("path"))), splits)


def _names(path: Path, names: Any) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict):
        return {}
    if not all(re.fullmatch(r"\d{1,9}", number) and isinstance(name, str) for number, name in names.items()):
        raise FileError(path, "`names` must be a list of class names, or a name for each class number")
    return {int(number): "" if name in ("~", "null") else name for number, name in names.items()}


def _texts(value: Any) -> list[str]:
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str) and text]
