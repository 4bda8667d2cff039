"""The classes that a region model was trained on, and how they relate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Taxonomy:
    """Its fields are the entries of the same names in a model file's header."""

    classes: dict[str, str]
    """The labels that a region can get, each with its description."""
    parents: dict[str, str] = field(default_factory=dict)
    """Such as `vehicle` for `car`. A parent is not a label itself, but stands for all of its children."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Other names that datasets use, such as `motorbike` for `motorcycle`."""
    metres: dict[str, list[float]] = field(default_factory=dict)
    """The least and the greatest length of a class on the ground."""
    overhead: list[str] = field(default_factory=list)
    """The classes that are known only from above, where one scale holds for the whole image."""
    on_water: list[str] = field(default_factory=list)
    """The classes that cannot stand among road vehicles."""

    @classmethod
    def read(cls, about: Mapping[str, Any]) -> "Taxonomy":
        return cls(**{name: about[name] for name in cls.__dataclass_fields__ if name in about})

    def standard_name(self, name: str) -> str:
        return self.aliases.get(name, name)

    def members(self, names: Iterable[str]) -> list[str]:
        """The labels that some classes, parents or aliases stand for."""
        wanted = set(map(self.standard_name, names))
        return [name for name in self.classes if name in wanted or self.parents.get(name) in wanted]
