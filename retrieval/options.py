"""Declaring an option once, as a dataclass field.

The command line's flags, the HTTP API's parameters and the checks on a value are all derived from the declaration.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from retrieval import limits
from retrieval.errors import QueryError


@dataclass(frozen=True)
class Option:
    help: str
    type: type = str
    """Of one value, as the command line and HTTP take it: str, int, float, bool or Path."""
    default: Any = None
    metavar: str | None = None
    multiple: bool = False
    """It may be given several times. Python takes one value or a sequence."""
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    parse: Callable[[Any], Any] | None = None
    """Turns a value into its standard form, or raises a ValueError that completes "NAME ..."."""
    name: str | None = None
    """Its name on the command line and in HTTP, if that is not the field's."""
    aliases: tuple[str, ...] = ()
    """More flags for it."""

    def clean(self, value: Any) -> Any:
        if self.multiple:
            values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
            return tuple(map(self._clean_one, values))
        return self._clean_one(value)

    def _clean_one(self, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise ValueError(f"must be one of {', '.join(self.choices)}, not {value!r}")
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"must be a number, not {value}")
        if self.minimum is not None and value < self.minimum:
            raise ValueError(f"must be at least {self.minimum}, not {value}")
        if self.maximum is not None and value > self.maximum:
            raise ValueError(f"must be at most {self.maximum}, not {value}")
        if self.type is str and isinstance(value, str):
            _check_text(value)
        return self.parse(value) if self.parse else value


def option(help: str, type: type = str, *, metadata: Mapping[str, Any] | None = None, **details: Any) -> Any:
    """A dataclass field that is an `Option`."""
    if details.get("multiple"):
        details.setdefault("default", ())
    declared = Option(help, type, **details)
    return field(default=declared.default, metadata={"option": declared, **(metadata or {})})


@cache
def options_of(cls: type) -> dict[str, Option]:
    return {one.name: one.metadata["option"] for one in fields(cls) if "option" in one.metadata}


def clean_options(instance: object) -> None:
    """Check each option of a frozen dataclass and put it in its standard form. None means the default."""
    cls: type = type(instance)
    for name, declared in options_of(cls).items():
        if (value := getattr(instance, name)) is not declared.default:
            try:
                object.__setattr__(instance, name, declared.default if value is None else declared.clean(value))
            except ValueError as error:
                raise QueryError(f"{declared.name or name} {error}.", declared.name or name) from error


def _check_text(text: str) -> None:
    if len(text) > limits.TEXT_CHARACTERS:
        raise ValueError(f"is over the limit of {limits.TEXT_CHARACTERS:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"must be UTF-8 text, not {text!r}") from None
