"""`count`: how many items pass a filter, by label, file, area or time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from retrieval.counting import SECONDS, Count
from retrieval.errors import CollectionError, QueryError
from retrieval.filters import NO_REGIONS, Filter
from retrieval.store import columns
from retrieval.store.columns import NO_TIME, Coded
from retrieval.store.items import placed_items

if TYPE_CHECKING:
    from shapely import Geometry

    from retrieval.search.reader import Reader

Row = dict[str, Any]


@dataclass(frozen=True)
class Counts:
    rows: list[Row]
    """Each has the keys that were counted by, and `count`. Images on the map also give their merged area, `km2`."""
    notices: list[str]
    target: str
    keys: Sequence[str]
    geometries: "list[Geometry | None] | None" = None
    """For each row, if they were asked for: its area, its images merged, or its regions' centres."""

    def as_json(self) -> dict[str, Any]:
        return {"rows": self.rows, "notices": self.notices, "target": self.target}


def count_items(reader: "Reader", request: Count, with_geometries: bool = False) -> Counts:
    targets = _targets(reader, request)
    labelled = targets[0] == "regions" or targets[0] in reader.snapshot.classes.taught.values()
    if "label" in request.by and not labelled:
        raise QueryError(f"Images have no labels until a class is taught. {_about_regions(reader)}", "by")
    keys = list(dict.fromkeys(request.by or ["label"] * labelled))
    tallies = [_Tally(reader, request, target, keys) for target in targets]
    rows = [row for tally in tallies for row in tally.rows()]
    notices = [notice for tally in tallies for notice in tally.notices]
    if not labelled and not request.target and not reader.snapshot.region_model:
        notices.append(f"Counted images. {NO_REGIONS}")
    geometries = [geometry for tally in tallies for geometry in tally.geometries()] if with_geometries else None
    if keys == ["label"]:
        order = sorted(range(len(rows)), key=lambda row: -rows[row]["count"])
        rows, geometries = [rows[row] for row in order], geometries and [geometries[row] for row in order]
    return Counts(rows, list(dict.fromkeys(notices)), targets[0], keys, geometries)


def _about_regions(reader: "Reader") -> str:
    return "Count regions with --in regions." if reader.snapshot.region_model else NO_REGIONS


def _targets(reader: "Reader", request: Count) -> list[str]:
    """One set, unless the rows are labels and both sets have some."""
    taught, filter = reader.snapshot.classes.taught, request.filter
    if target := request.target or (filter.label and taught.get(filter.label, "regions")):
        reader.snapshot.model_for(target)
        return [target]
    if not filter.applies_to("images"):
        return ["regions"]
    if not reader.snapshot.region_model or not filter.applies_to("regions"):
        return ["images"]
    by_label = not request.by or "label" in request.by
    return ["regions", "images"] if by_label and "images" in taught.values() else ["regions"]


class _Tally:
    """The items of one set, in groups. An item is in several groups if it has several labels or areas."""

    def __init__(self, reader: "Reader", request: Count, target: str, keys: list[str]) -> None:
        self._reader, self._request, self._target = reader, request, target
        self.notices: list[str] = []
        vectors = reader.snapshot.sets[target]
        self._ids: np.ndarray = self._cached("ids", lambda: vectors.ids(vectors.live))
        self._items = self._passing(request.filter)
        """For each membership of a group, the item's position in `_ids`."""
        self._counted: np.ndarray | None = None
        """False where a tile only lends its ground to an area, and is counted in another."""
        coded: dict[str, Coded] = {}
        if "label" in keys:
            coded["label"] = self._by_label()
        if "area" in keys:
            kept, by_area = self._by_area()
            coded = {key: Coded(codes[kept], values) for key, (codes, values) in coded.items()} | {"area": by_area}
        self._keys = {key: coded.get(key) or (self._by_file() if key == "file" else self._by_time(key)) for key in keys}
        self._group()

    def rows(self) -> list[Row]:
        table = {key: [self._keys[key].values[code] for code in codes.tolist()] for key, codes in self._codes.items()}
        table["count"] = np.bincount(self._groups, self._counted, self._size).astype(int).tolist()
        if self._target == "images" and (areas := self._km2()).any():
            table["km2"] = [float(f"{area:.4g}") for area in areas.tolist()]
        return [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]

    def geometries(self) -> "list[Geometry | None]":
        import shapely

        from retrieval.coverage import shapes_of

        if "area" in self._keys:
            return [self._request.areas[code].geometry for code in self._codes["area"]]
        placed, outlines = self._outlines()
        geometries: list[Geometry | None] = [None] * self._size
        for group, members in _members(self._groups[placed]):
            if self._target == "regions":
                geometries[group] = shapely.multipoints(_centres(outlines[members]))
            else:
                merged = shapely.union_all(shapes_of(outlines[members]))
                geometries[group] = shapely.orient_polygons(merged if self._clip is None else merged & self._clip)
        return geometries

    def _group(self) -> None:
        self._groups = np.zeros(len(self._items), np.int64)
        self._size, self._codes = 1, dict[str, np.ndarray]()
        fixed = True
        for key, (codes, values) in self._keys.items():
            pairs = self._groups * len(values) + codes
            # A label or an area that was asked for by name gets its row even when it has nothing.
            fixed &= key == "area" or (key == "label" and self._one_label)
            present, self._groups = (np.arange(self._size * len(values)), pairs) if fixed else _ranked(pairs)
            earlier, own = np.divmod(present, max(1, len(values)))
            self._codes = {name: old[earlier] for name, old in self._codes.items()} | {key: own}
            self._size = len(present)

    @cached_property
    def _one_label(self) -> bool:
        """Whether the named class is one row. `--by label` divides a parent class into its subclasses."""
        name, classes = self._request.filter.label, self._reader.snapshot.classes
        return bool(name) and ("label" not in self._request.by or name not in classes.parents.values())

    def _by_label(self) -> Coded:
        filter, members, codes, names = self._request.filter, [self._items[:0]], [self._items[:0]], []
        if self._one_label:
            return Coded(np.zeros(len(self._items), np.int64), [filter.label])
        if self._target == "regions":
            stored = self._cached("labels", lambda: columns.labels(self._reader.catalog, self._ids))
            members, codes, names = [self._items], [self._of_items(stored.codes)], list(stored.values)
        for name, target in self._reader.snapshot.classes.taught.items():
            if target == self._target and not filter.label:
                members.append(self._passing(replace(filter, label=name)))
                codes.append(np.full(len(members[-1]), len(names)))
                names.append(name)
        self._items = np.concatenate(members)
        order = sorted(range(len(names)), key=lambda code: names[code] or "")
        return Coded(np.argsort(order)[np.concatenate(codes)], [names[code] for code in order])

    def _by_area(self) -> tuple[np.ndarray, Coded]:
        """An item counts in the areas that hold its centre. If none does, it counts in the first that it touches."""
        import shapely

        from retrieval.areas import touching

        placed, outlines = self._outlines()
        centres = _centres(outlines)
        reach = np.abs(outlines[:, :2] - outlines[:, 2:]).max(initial=0)
        eastward = np.argsort(centres[:, 0])
        longitudes, latitudes = centres[eastward].T.copy()
        inside, edging = [], []
        for area in self._request.areas:
            west, south, east, north = area.geometry.bounds
            at_antimeridian = max(-west, east) + reach >= 180
            start, end = np.searchsorted(
                longitudes, [-180, 181] if at_antimeridian else [west - reach, east + reach + 1e-9]
            )
            near = (latitudes[start:end] >= south - reach) & (latitudes[start:end] <= north + reach)
            near = np.sort(eastward[start:end][near])
            holds = shapely.contains_xy(shapely.from_wkb(area.geometry.wkb), centres[near])
            inside.append(near[holds])
            edging.append(near[~holds][touching(area.geometry, outlines[near[~holds]])])
        homeless = np.ones(len(placed), bool)
        homeless[np.concatenate(inside)] = False
        members, counted = [], []
        for own, others in zip(inside, edging, strict=True):
            adopted, homeless[others] = homeless[others], False
            lending = slice(None) if self._target == "images" else adopted
            members.append(np.concatenate([own, others[lending]]))
            counted += [np.ones(len(own), bool), adopted[lending]]
        kept, self._counted = placed[np.concatenate(members)], np.concatenate(counted)
        self._items = self._items[kept]
        codes = np.repeat(np.arange(len(members)), list(map(len, members)))
        return kept, Coded(codes, [area.name for area in self._request.areas])

    def _by_file(self) -> Coded:
        positions, paths = self._cached("paths", lambda: columns.paths(self._reader.catalog))
        return Coded(positions[self._files], paths)

    def _by_time(self, unit: str) -> Coded:
        """By the clock where a file has one, and otherwise by the time from a video's start."""
        catalog, seconds = self._reader.catalog, SECONDS[unit]
        times = self._cached("file times", lambda: columns.file_times(catalog))
        into = self._of_items(self._cached("times", lambda: columns.video_times(catalog, self._target, self._ids)))
        start, has_clock = times.start[self._files], times.has_clock[self._files]
        dated = ~np.isnat(start) if unit == "day" else has_clock
        elapsed = ~dated & (into != NO_TIME) & (unit != "day")
        bins, codes = _ranked((start[dated].astype(np.int64) + (into.clip(0) * has_clock)[dated]) // seconds)
        names: list[str | None] = np.datetime_as_string(bins.astype(f"datetime64[{_NUMPY_UNITS[unit]}]")).tolist()
        all_codes = np.empty(len(start), np.int64)
        all_codes[dated] = codes
        bins, codes = _ranked(into[elapsed] // seconds)
        all_codes[elapsed] = codes + len(names)
        names += [f"{n // 60:02}:{n % 60:02}" if unit == "minute" else f"{n:02}" for n in bins.tolist()]
        all_codes[unknown := ~dated & ~elapsed] = len(names)
        if elapsed.any():
            self.notices.append("Some videos have no clock time, so their rows give the time from each video's start.")
        if lacking := len(np.unique(self._items[unknown])):
            self.notices.append(f"The {unit} of {lacking:,} of the {self._target} is unknown.")
        return Coded(all_codes, [*names, None])

    def _km2(self) -> np.ndarray:
        placed, outlines = self._outlines()
        if not len(placed):
            return np.zeros(self._size)
        from retrieval.coverage import edges_of, merged_km2

        if lacking := len(self._items) - len(placed):
            self.notices.append(f"km2 leaves out {lacking:,} of the images for having no place on the map.")
        groups = self._groups[placed]
        if "area" not in self._keys:
            return merged_km2(edges_of(outlines, groups, self._clip), self._size)
        edges, box = [], self._box
        for code, members in _members(self._keys["area"].codes[placed]):
            area = self._request.areas[code].geometry
            edges += edges_of(outlines[members], groups[members], area if box is None else area & box)
        return merged_km2(edges, self._size)

    @cached_property
    def _box(self) -> "Geometry | None":
        from retrieval.areas import box_area

        bbox: Any = self._request.filter.bbox
        return None if bbox is None else box_area(*bbox)

    @cached_property
    def _clip(self) -> "Geometry | None":
        """The ground that the filter keeps."""
        within: Any = self._request.filter.within
        return self._box if within is None else within if self._box is None else within & self._box

    def _outlines(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions in `_items` of those that have a place, and their corners [N, 4, 2]."""

        def read() -> tuple[np.ndarray, np.ndarray]:
            ids, corners = placed_items(self._reader.catalog, self._target)
            rows = np.full(len(self._ids), -1)
            rows[self._positions(ids)] = np.arange(len(ids))
            return rows, corners

        rows, corners = self._cached("corners", read)
        placed = np.flatnonzero((rows := rows[self._items]) >= 0)
        everything = len(rows) == len(corners) == len(placed) and (rows == placed).all()
        return placed, corners if everything else corners.take(rows[placed], 0)

    @cached_property
    def _files(self) -> np.ndarray:
        return self._of_items(
            self._cached("files", lambda: columns.file_ids(self._reader.catalog, self._target, self._ids))
        )

    def _passing(self, filter: Filter) -> np.ndarray:
        snapshot = self._reader.snapshot
        selection = snapshot.select(self._reader.catalog, self._target, filter)
        self.notices += selection.notices
        return self._positions(snapshot.sets[self._target].ids(selection))

    def _positions(self, ids: np.ndarray) -> np.ndarray:
        return np.arange(len(ids)) if len(ids) == len(self._ids) else np.searchsorted(self._ids, ids)

    def _of_items(self, column: np.ndarray) -> np.ndarray:
        if len(column) != len(self._ids):
            raise CollectionError(f"The rows and vectors of {self._target} disagree. Run `skyseek info --check`.")
        return np.asarray(column[self._items])

    def _cached(self, name: str, read: Callable[[], Any]) -> Any:
        return self._reader.snapshot.cached(("column", self._target, name), read, of_commit=True)


_NUMPY_UNITS = {"minute": "m", "hour": "h", "day": "D"}


def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct integers in order, and the rank of each value among them. A narrow range needs no sort."""
    if not len(values) or np.ptp(values) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    lowest = values.min()
    present = np.bincount(values := values - lowest) > 0
    return np.flatnonzero(present) + lowest, (np.cumsum(present) - 1)[values]


def _members(codes: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each code that occurs, with its positions."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, starts)[1:], strict=True))


def _centres(outlines: np.ndarray) -> np.ndarray:
    centres: np.ndarray = (outlines[:, 0] + outlines[:, 2]) / 2
    centres[:, 0] -= 360 * (centres[:, 0] > 180)
    return centres
