"""The classes that a user names: a file of `name: description` lines, or names with commas."""

from collections.abc import Mapping
from pathlib import Path

from indexer.datasets.boxes.record import class_name
from indexer.datasets.text import read_text
from retrieval.errors import DatasetError


def read_classes(given: str | Path) -> dict[str, str | None]:
    """Each name, with its description if it has one."""
    if isinstance(given, Path) or "/" in given or given.endswith(".txt") or Path(given[:200]).is_file():
        lines = read_text(Path(given)).split("\n")
    else:
        lines = given.split(",")
    pairs = [line.partition(":") for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if not pairs or not all(class_name(name) for name, _, _ in pairs):
        raise DatasetError(f"{given}: give each class a line, as `name` or `name: description`.")
    return {class_name(name): description.strip() or None for name, _, description in pairs}


def describe(classes: Mapping[str, str | None], known: Mapping[str, str]) -> dict[str, str]:
    """Give each class a description: its own, or the model's, or its name."""
    return {name: description or known.get(name, f"a {name}") for name, description in classes.items()}
