"""The options of `count`. They are apart from search/counts.py so that `skyseek --help` imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from retrieval.errors import QueryError
from retrieval.filters import Filter
from retrieval.options import clean_options, option, options_of

if TYPE_CHECKING:
    from retrieval.areas import Area

SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}
KEYS = ("label", "file", "area", *SECONDS)


@dataclass(frozen=True, kw_only=True)
class Count:
    """What to count."""

    by: Sequence[str] = option(
        "Give a row for each of these. An area is a polygon of --within. Without it, a row for each label.",
        multiple=True,
        choices=KEYS,
    )
    target: str | None = option(
        "What to count. Without it, the set that the label is in, or regions if there are any.",
        name="in",
        choices=("images", "regions"),
    )
    filter: Filter = field(default=Filter())
    areas: "Sequence[Area]" = ()

    def __post_init__(self) -> None:
        clean_options(self)
        if "area" in self.by and not self.areas:
            raise QueryError("Counting by area needs polygons. Give their file with --within.", "within")

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From options and filters side by side, as the command line and HTTP have them."""
        filters = {name: options.pop(name) for name in options_of(Filter) if name in options}
        by = options.get("by") or ()
        if filters.get("within") is not None and "area" in ([by] if isinstance(by, str) else by):
            from retrieval.areas import read_areas, union_of

            try:
                options["areas"] = read_areas(filters["within"])
            except ValueError as error:
                raise QueryError(f"within {error}.", "within") from error
            filters["within"] = union_of(options["areas"])
        return cls(filter=Filter(**filters), **options)
