"""Finding the image that an annotation names, when the name is not quite its path."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from retrieval.imagery.open import SUFFIXES


class Match(NamedTuple):
    path: str
    closeness: tuple[int, ...]
    """Compares greater for a better match, so that of two names for one image the right one wins."""
    by_stem: bool = False


class ImageFinder:
    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    def find(self, name: str, beside: str = "", split: str | None = None) -> Match | None:
        """The one image that `name` can mean, for an annotation file in the folder `beside`."""
        name = posixpath.normpath(name.strip().replace("\\", "/"))
        for rank, path in ((2, posixpath.normpath(posixpath.join(beside, name))), (1, name)):
            if path in self._paths:
                return Match(path, (rank,))
        wanted = _parts(name)
        matches = sorted(
            (_compare(path, wanted, beside, split) for path in self._by_stem.get(_stem(wanted[-1]), ())),
            key=lambda match: match.closeness,
        )
        if not matches or (len(matches) > 1 and matches[-1].closeness == matches[-2].closeness):
            return None
        return matches[-1]

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._paths:
            paths[_stem(_parts(path)[-1])].append(path)
        return paths


def _compare(path: str, wanted: list[str], beside: str, split: str | None) -> Match:
    parts = _parts(path)
    shared_folders = len(posixpath.commonprefix([parts[-2::-1], wanted[-2::-1]]))
    same_name = parts[-1] == wanted[-1]
    in_split = any(split and folder.startswith(split) for folder in parts[:-1])
    below = bool(beside) and path.startswith(f"{beside}/")
    return Match(path, (0, shared_folders, same_name, below, in_split), by_stem=not same_name)


def _parts(path: str) -> list[str]:
    return unicodedata.normalize("NFKC", path).casefold().split("/")


def _stem(name: str) -> str:
    stem, suffix = posixpath.splitext(name)
    return stem if suffix in SUFFIXES else name
