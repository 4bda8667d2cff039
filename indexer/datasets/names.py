"""Finding the image that an annotation names, when the name is not quite its path."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from functools import cache, cached_property
from typing import NamedTuple

from retrieval.imagery.formats import IMAGE_SUFFIXES

_MASK_FOLDER = re.compile(r"(?:^|/)(?:segmentation[^/]*|masks?|labels?|annotations?|gt)/", re.I)


class Match(NamedTuple):
    path: str
    closeness: tuple[int, ...]
    """Compares greater for a better match, so that of two names for one image the right one wins."""
    by_stem: bool = False

    @property
    def exact(self) -> bool:
        return self.closeness[0] > 0


class ImageFinder:
    """`split_of` gives the split that an image's folders name, which tells apart images of one name."""

    def __init__(self, paths: Collection[str], split_of: Callable[[str], str | None]) -> None:
        self._paths, self._split_of = paths, split_of

    def find(self, name: str, beside: str = "", split: str | None = None) -> Match | None:
        """The one image that `name` can mean, for an annotation file in the folder `beside`."""
        paths, closeness, by_stem = self._best(name, beside, split, avoid_masks=True)
        return Match(paths[0], closeness, by_stem) if len(paths) == 1 else None

    def find_all(self, name: str, beside: str = "", split: str | None = None) -> list[Match]:
        """Every image that `name` fits best, such as a photo and its mask."""
        paths, closeness, by_stem = self._best(name, beside, split, avoid_masks=False)
        return [Match(path, closeness, by_stem) for path in paths]

    def _best(
        self, name: str, beside: str, split: str | None, avoid_masks: bool
    ) -> tuple[list[str], tuple[int, ...], bool]:
        name = posixpath.normpath(name.strip().replace("\\", "/"))
        for rank, path in ((2, posixpath.normpath(posixpath.join(beside, name))), (1, name)):
            if path in self._paths:
                return [path], (rank,), False
        wanted = _parts(name)
        if not (candidates := self._all.where(_file_stem, stem_of(wanted[-1]))):
            return [], (), False
        # In order of weight. Each narrows the candidates for as many of its steps as any of them passes.
        preferences: list[list[tuple[_Key, Hashable]]] = [
            [(_part(-depth), wanted[-depth]) for depth in range(2, len(wanted) + 1)],
            [(_part(-1), wanted[-1])],
            [(_part(depth), folder) for depth, folder in enumerate(_parts(beside)) if beside],
            [(self._split_of, split)] if split else [],
            [(_is_mask, False)] if avoid_masks else [],
        ]
        closeness = [0]
        for steps in preferences:
            closeness.append(0)
            for key, value in steps:
                if not (narrower := candidates.where(key, value)):
                    break
                candidates = narrower
                closeness[-1] += 1
        return candidates.paths, tuple(closeness), not closeness[2]

    @cached_property
    def _all(self) -> "_Candidates":
        return _Candidates(list(self._paths))


_Key = Callable[[str], Hashable]


class _Candidates:
    """Paths that remember each way they were grouped, so that a lookup is quick however many share a name."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self._groups: dict[_Key, dict[Hashable, _Candidates]] = {}

    def where(self, key: _Key, value: Hashable) -> "_Candidates | None":
        if len(self.paths) == 1:
            return self if key(self.paths[0]) == value else None
        if key not in self._groups:
            groups = defaultdict(list)
            for path in self.paths:
                groups[key(path)].append(path)
            self._groups[key] = {shared: _Candidates(paths) for shared, paths in groups.items()}
        return self._groups[key].get(value)


def stem_of(name: str) -> str:
    """Without an image's suffix. Any other dot is part of the name, as in `a_jpg.rf.01ab`."""
    stem, suffix = posixpath.splitext(name)
    return stem if suffix.lower() in IMAGE_SUFFIXES else name


@cache
def _part(place: int) -> _Key:
    """The key for one part of a path. It is cached, since groups are remembered by their key."""
    return lambda path: "".join(_parts(path)[place : place + 1 or None])


def _file_stem(path: str) -> str:
    return stem_of(_parts(path)[-1])


def _is_mask(path: str) -> bool:
    return bool(_MASK_FOLDER.search(path))


def _parts(path: str) -> list[str]:
    return unicodedata.normalize("NFKC", path).casefold().split("/")
