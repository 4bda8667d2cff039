"""Exports that are imported on first use, so that `skyseek --help` pays for none of them."""

from collections.abc import Callable
from importlib import import_module


def lazy_exports(modules: dict[str, str]) -> Callable[[str], object]:
    """A package's `__getattr__`, given the module of each name."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(name)
        return getattr(import_module(modules[name]), name)

    return find
