"""Classes: those that a user names, and those of a dataset that has a folder for each."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from indexer.datasets.boxes.record import class_name
from indexer.datasets.splits import PLAIN_WORDS, SplitFolders
from indexer.datasets.text import read_text
from retrieval.errors import DatasetError

# UC Merced's folders have nothing between their words.
_JOINED = {
    name.replace(" ", ""): name
    for name in (
        *("baseball diamond", "dense residential", "golf course", "medium residential", "mobile home park"),
        *("parking lot", "sparse residential", "storage tanks", "tennis court"),
    )
}


def read_classes(given: str | Path, normalise: Callable[[str], str] = class_name) -> dict[str, str | None]:
    """Each name, with its description if it has one, from a file of `name: description` lines or names with commas."""
    if isinstance(given, Path) or "/" in given or given.endswith(".txt") or Path(given[:200]).is_file():
        lines = read_text(Path(given)).split("\n")
    else:
        lines = given.split(",")
    pairs = [line.partition(":") for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if not pairs or not all(class_name(name) for name, _, _ in pairs):
        raise DatasetError(f"{given}: give each class a line, as `name` or `name: description`.")
    return {normalise(name): description.strip() or None for name, _, description in pairs}


def describe(classes: Mapping[str, str | None], known: Mapping[str, str]) -> dict[str, str]:
    """Give each class a description: its own, or the model's, or its name."""
    return {name: description or known.get(name, f"a {name}") for name, description in classes.items()}


def folder_classes(paths: Collection[str], splits: SplitFolders) -> dict[str, str]:
    """Each image's class: the first folder at which the images' paths differ, split folders aside.

    Empty unless there are at least two classes. An image that lies above the class folders has none.
    """
    names = {folder: _telling_folders(folder, splits) for folder in set(map(posixpath.dirname, paths))}
    for depth in range(max(map(len, names.values()), default=0)):
        classes = {folder: parts[depth] for folder, parts in names.items() if parts[depth:]}
        if len(set(classes.values())) > 1:
            return {path: classes[folder] for path in paths if (folder := posixpath.dirname(path)) in classes}
    return {}


def class_words(folder: str) -> str:
    """`AnnualCrop`, `annual_crop` and `01 Annual Crop` are all `annual crop`."""
    words = class_name(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", folder))
    words = re.sub(r"^\d+[ .]+(?=[^\W\d])", "", words)
    return _JOINED.get(words, words)


def _telling_folders(folder: str, splits: SplitFolders) -> list[str]:
    split_depth = len(deciding.split("/")) if (deciding := splits.deciding(folder)) else 0
    names = (class_words(part) for depth, part in enumerate(folder.split("/"), 1) if depth != split_depth)
    return [name for name in names if name and name not in PLAIN_WORDS]
