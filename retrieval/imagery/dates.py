"""When an image or a video was taken, from its metadata or its file name."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta

EARLIEST = date(1930, 1, 1)
"""Numbers that would be dates before this, or in the future, are taken for ordinary numbers."""

# TIFFTAG_DATETIME is not among these, because it is when the file was saved.
_DATE_TAG = re.compile(r"acqui|sensing|product_start|datetimeoriginal|collect.*(date|time)|idatim", re.I)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])}
_MONTH_NUMBERS["sept"] = 9

_Y, _M, _D = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d)", r"(?P<day>\d\d)"
_MONTH_NAME = rf"(?<![a-z])(?P<month>{'|'.join(_MONTH_NUMBERS)})(?![a-z])"
_CLOCK = r"(?P<hour>[01]\d|2[0-3])[-:._h]?(?P<minute>[0-5]\d)[-:._m]?(?P<second>[0-5]\d)"
_YEAR_FIRST = rf"{_Y}(?P<separator>[-_.:/ ]?){_M}(?P=separator){_D}"

# Product names carry a processing or release date too, so the position says which date is which.
_PRODUCT_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"L[COTEM]0\d_\w{{4}}_\d{{6}}_{_Y}{_M}{_D}",  # Landsat collections
        rf"L[COTEM]\d{{7}}{_Y}(?P<ordinal>\d{{3}})[A-Z]{{3}}",  # Landsat scene ids
        rf"S2[A-D]_\w{{5,6}}_{_Y}{_M}{_D}",
        rf"T\d\d[A-Z]{{3}}_{_Y}{_M}{_D}",
        rf"S1[A-D]_\w{{12}}_{_Y}{_M}{_D}",
        rf"m_\d{{7}}_[ns][ew]_\d\d_[a-z\d]{{1,3}}_{_Y}{_M}{_D}",  # NAIP
        rf"HLS\.[LS]30\.T\w{{5}}\.{_Y}(?P<ordinal>\d{{3}})",
        rf"\.A{_Y}(?P<ordinal>\d{{3}})\.",  # MODIS and VIIRS
    )
]
_DATES = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.I)
    for pattern in (
        rf"{_YEAR_FIRST}(?:(?:[01]\d|2[0-3])[0-5]\d(?:[0-5]\d(?:\d{{3}})?)?)?",
        rf"{_Y}-(?P<month>\d\d?)-(?P<day>\d\d?)",
        rf"{_Y}[-_ ]?{_MONTH_NAME}[-_ ]?(?P<day>\d\d?)",
        rf"(?P<day>\d\d?)[-_ ]?{_MONTH_NAME}[-_ ]?{_Y}",
        rf"{_MONTH_NAME}[-_ ]?(?P<day>\d\d?),?[-_ ]{_Y}",
    )
]
_YEAR_LAST = re.compile(rf"(?<!\d)(\d\d)([-_.])(\d\d)\2{_Y}(?!\d)")
_DATE_AND_TIME = re.compile(rf"(?<!\d){_YEAR_FIRST}(?:[-_T ]| at )?{_CLOCK}(?:\d{{3}})?(?!\d)")
_YEAR = re.compile(_Y)
# Hashes, UUIDs and the decimals of coordinates can hold eight digits that look like a date.
_NOT_DATES = re.compile(
    r"(?<![a-z\d])(?:(?=\d*[a-f])[a-f\d]{16,}|[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12}|\d{1,3}\.\d{8,})(?![a-z\d])",
    re.I,
)


def date_in_name(name: str) -> date | None:
    """The date in a file's name. None if there is none, there are several, or day and month could be swapped."""
    if not _YEAR.search(name):
        return None
    if product := product_date(name):
        return product
    found = set(_dates_in(_NOT_DATES.sub("#", name)))
    return found.pop() if len(found) == 1 else None


def product_date(name: str) -> date | None:
    """The acquisition date in a name that a satellite mission or NAIP gave."""
    return next((day for pattern in _PRODUCT_DATES if (match := pattern.search(name)) and (day := _date(match))), None)


def time_in_name(name: str) -> datetime | None:
    """The first date and time of day in a file's name. A recorder that writes two writes the start first."""
    for match in _DATE_AND_TIME.finditer(_NOT_DATES.sub("#", name)):
        if day := _date(match):
            return datetime.combine(day, time(int(match["hour"]), int(match["minute"]), int(match["second"])))
    return None


def date_in_tags(tags: Mapping[str, str]) -> date | None:
    """The acquisition date among a raster's metadata."""
    texts = (value for key, value in tags.items() if _DATE_TAG.search(key))
    return next((day for text in texts if (day := date_in_text(text))), None)


def date_in_text(text: str) -> date | None:
    """The first year-month-day date in a metadata value."""
    match = re.search(_YEAR_FIRST, text)
    return _date(match) if match else None


def _dates_in(name: str) -> Iterator[date]:
    for pattern in _DATES:
        for match in pattern.finditer(name):
            if day := _date(match):
                yield day
                name = name.replace(match[0], "#")  # So that no later pattern reads a part of it.
    for first, _, second, year in _YEAR_LAST.findall(name):
        # Both readings count, so that 03-04-2020 is ambiguous and 25-04-2020 is not.
        for month, day_of_month in ((first, second), (second, first)):
            if day := _plausible(int(year), int(month), int(day_of_month)):
                yield day


def _date(match: re.Match[str]) -> date | None:
    year = int(match["year"])
    if ordinal := match.groupdict().get("ordinal"):
        day = date(year, 1, 1) + timedelta(int(ordinal) - 1)
        return day if day.year == year else None
    return _plausible(year, _MONTH_NUMBERS.get(match["month"].lower()) or int(match["month"]), int(match["day"]))


def _plausible(year: int, month: int, day: int) -> date | None:
    with suppress(ValueError):
        if EARLIEST <= (found := date(year, month, day)) <= date.today() + timedelta(1):
            return found
    return None
