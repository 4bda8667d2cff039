"""The place, dates and cloud cover that narrow a STAC source."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Narrowing:
    bbox: tuple[float, float, float, float] | None = None
    after: str | None = None
    before: str | None = None
    """Both are ISO dates, and the days themselves are included."""
    max_cloud: float | None = None
    """In percent."""

    @property
    def is_set(self) -> bool:
        return self != Narrowing()

    def admits(self, item: Json) -> bool:
        """Every item is tested here, because a static catalogue cannot filter and an API may ignore a filter."""
        cloud = item["properties"].get("eo:cloud_cover")
        if self.max_cloud is not None and cloud is not None and float(cloud) > self.max_cloud:
            return False
        if self.after or self.before:
            first, last = days_of(item)
            if not (first and last) or last < (self.after or last) or first > (self.before or first):
                return False
        return not self.bbox or ((shape := _shape_of(item)) is not None and bool(self._area().intersects(shape)))

    def cuts(self, item: Json) -> bool:
        """Whether part of the item lies outside the box."""
        return bool(self.bbox) and not self._area().covers(_shape_of(item))

    def _area(self) -> Any:
        from retrieval.areas import box_area

        assert self.bbox
        return box_area(*self.bbox)


def days_of(item: Json) -> tuple[str | None, str | None]:
    """The first and last day of an item, in UTC."""
    properties = item["properties"]
    first, last = (properties.get("datetime") or properties.get(key) for key in ("start_datetime", "end_datetime"))
    return _day(first or last), _day(last or first)


def _day(text: str | None) -> str | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text.upper())
    return (moment.astimezone(UTC) if moment.tzinfo else moment).date().isoformat()


def _shape_of(item: Json) -> Any:
    import shapely.geometry

    from retrieval.areas import box_area

    box = item.get("bbox") or ()
    half = len(box) // 2  # A box may have heights.
    if box and (box[0] > box[half] or not item.get("geometry")):  # Across the antimeridian, only the box is reliable.
        return box_area(*box[:2], *box[half : half + 2])
    try:
        return shapely.make_valid(shapely.geometry.shape(item["geometry"])) if item.get("geometry") else None
    except shapely.errors.ShapelyError as error:
        raise ValueError(error) from error
