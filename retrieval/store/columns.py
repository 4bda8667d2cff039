"""Whole columns of the catalog as arrays, for counting.

Each comes from SQLite as one joined value, which is several times quicker than row by row. An item column has a value
for each of a target's items, in order of id.
"""

import json
from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from retrieval.store.catalog import Catalog

ROWS_AT_ONCE = 2**22
"""A value may have 10^9 bytes."""
NO_TIME = -1


class Coded(NamedTuple):
    """A column of repeated values. Row `i` holds `values[codes[i]]`."""

    codes: np.ndarray
    values: list[Any]


class FileTimes(NamedTuple):
    """Arrays with a place for each file id."""

    start: np.ndarray
    """When it was acquired, or when a video's first frame was. NaT if that is unknown."""
    has_clock: np.ndarray
    """Whether the time of day is known too."""


def labels(catalog: Catalog, ids: np.ndarray) -> Coded:
    """Of the regions, whose `ids` these are."""
    known: dict[str, int] = defaultdict(count().__next__)
    texts = _joined(catalog, "regions", ids, "coalesce(label, '')", "\n")
    codes = [np.fromiter(map(known.__getitem__, text.split("\n")), np.int32) for text in texts]
    return Coded(np.concatenate([np.empty(0, np.int32), *codes]), [label or None for label in known])


def file_ids(catalog: Catalog, target: str, ids: np.ndarray) -> np.ndarray:
    return _integers(catalog, target, ids, "file")


def video_times(catalog: Catalog, target: str, ids: np.ndarray) -> np.ndarray:
    """Whole seconds into its video at which an item was first seen, or NO_TIME."""
    return _integers(catalog, target, ids, f"coalesce(CAST(coalesce(since, time) AS INTEGER), {NO_TIME})")


def paths(catalog: Catalog) -> tuple[np.ndarray, list[str]]:
    """Every path in order, and for each file id the position of its own."""
    sql = "SELECT group_concat(id), json_group_array(path) FROM (SELECT id, path FROM files ORDER BY path)"
    ids, names = catalog.db.execute(sql).fetchone()
    positions = np.zeros(_file_slots(catalog), np.int64)
    ordered = np.fromstring(ids or "", np.int64, sep=",")
    positions[ordered] = np.arange(len(ordered))
    return positions, json.loads(names)


def file_times(catalog: Catalog) -> FileTimes:
    """The clock is the one that the file states. Its time zone, if it has one, is not applied."""
    sql = """SELECT group_concat(id), group_concat(substr(coalesce(started, acquired), 1, 19))
        FROM files WHERE coalesce(started, acquired) NOT NULL"""
    ids, texts = catalog.db.execute(sql).fetchone()
    slots = _file_slots(catalog)
    times = FileTimes(np.full(slots, "NaT", "datetime64[s]"), np.zeros(slots, bool))
    if ids:
        dated, stated = np.fromstring(ids, np.int64, sep=","), texts.split(",")
        times.start[dated] = np.array(stated, "datetime64[s]")
        times.has_clock[dated] = np.fromiter(map(len, stated), np.int8) > len("2024-05-31")
    return times


def _file_slots(catalog: Catalog) -> int:
    return int(catalog.value("SELECT max(id) FROM files") or 0) + 1


def _integers(catalog: Catalog, target: str, ids: np.ndarray, sql: str) -> np.ndarray:
    parts = [np.fromstring(text, np.int64, sep=",") for text in _joined(catalog, target, ids, sql, ",")]
    return np.concatenate([np.empty(0, np.int64), *parts])


def _joined(catalog: Catalog, target: str, ids: np.ndarray, sql: str, separator: str) -> list[str]:
    # The plus keeps SQLite off the index by target, so that it reads the table itself, in order of id.
    joined = f"SELECT group_concat({sql}, ?) FROM items WHERE +target = ? AND id BETWEEN ? AND ?"
    blocks = (ids[start : start + ROWS_AT_ONCE] for start in range(0, len(ids), ROWS_AT_ONCE))
    return [catalog.value(joined, separator, target, int(block[0]), int(block[-1])) or "" for block in blocks]
