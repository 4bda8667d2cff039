"""Areas of interest and footprints, as shapely geometries in degrees (WGS 84)."""

import io
import json
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import shapely
from shapely import Geometry
from shapely.errors import ShapelyError

MAX_VERTICES = 1_000_000
WIDE_DEGREES = 5
"""The sides of a footprint that is wider than this may curve far from the lines between its corners."""
RUN_LENGTHS = (512, 16)
_WORLD = shapely.box(-180, -90, 180, 90)
_GEOPACKAGE, _SHAPEFILE, _ZIP = b"SQLite format 3\0", b"\0\0\x27\x0a", b"PK\x03\x04"
_SHAPEFILE_PARTS = (".shp", ".shx", ".prj", ".dbf", ".cpg")
_FORMATS = "GeoJSON, a GeoPackage or a Shapefile"
_NAME_FIELDS = ("name", "title", "label", "id")


class Area(NamedTuple):
    """One feature of a file."""

    name: str | None
    geometry: Geometry


def box_area(west: float, south: float, east: float, north: float) -> Geometry:
    """West exceeds east across the antimeridian."""
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    # A convex hull, since a box without width or height is a line or a point.
    boxes = [shapely.box(left, south, right, north).convex_hull for left, right in spans]
    return boxes[0] if len(boxes) == 1 else shapely.union_all(boxes)


def read_area(source: Any) -> Geometry:
    """All that `read_areas` gives, as one geometry."""
    return union_of(read_areas(source))


def union_of(areas: Sequence[Area]) -> Geometry:
    return areas[0].geometry if len(areas) == 1 else shapely.union_all([area.geometry for area in areas])


def read_areas(source: Any) -> list[Area]:
    """The features in a file, its bytes, GeoJSON, or a shapely or GeoPandas object, each with a name of its own.

    Raises a ValueError that completes the sentence "within ...".
    """
    if isinstance(source, Geometry):
        areas = [Area(None, source)]
    elif isinstance(source, str) and source.lstrip().startswith("{"):
        areas = _from_geojson(source)
    elif isinstance(source, str | Path | bytes):
        areas = _from_file(source if isinstance(source, bytes) else Path(source).absolute())
    elif hasattr(source, "to_crs"):
        features = _named(list(source.geometry), source if hasattr(source, "columns") else {})
        areas = _in_degrees(features, source.crs and source.crs.to_wkt())
    else:
        areas = _from_geojson(getattr(source, "__geo_interface__", source))
    shapes = [area.geometry for area in areas]
    points = shapely.get_coordinates(shapes)
    if not len(points):
        raise ValueError("holds no polygon")
    if not (np.abs(points) <= (540, 90 + 1e-6)).all():
        raise ValueError(
            "has coordinates that are not longitude and latitude. "
            "Save it with its coordinate system (a Shapefile's is its .prj), or in EPSG:4326"
        )
    _check_size(shapes)
    uses = Counter(area.name for area in areas)
    names = [
        str(number) if not name else name if uses[name] == 1 else f"{name} ({number})"
        for number, (name, _) in enumerate(areas, 1)
    ]
    return list(map(Area, names, map(wrapped, shapely.make_valid(shapes))))


def footprint(bounds: Sequence[float], corners: Sequence[Sequence[float]]) -> Geometry:
    """An item's outline, anticlockwise and cut in two at the antimeridian. A photo's GPS position is a point."""
    if bounds[0] == bounds[2] and bounds[1] == bounds[3]:
        return shapely.Point(bounds[:2])
    return shapely.orient_polygons(wrapped(shapely.Polygon(outline(bounds, corners))))


def footprints(places: Sequence[tuple[Any, Any]]) -> np.ndarray:
    """`footprint` for many pairs of bounds and corners, with None where there is no place. Most are made at once."""
    shapes = np.full(len(places), None)
    if rows := [row for row, (bounds, corners) in enumerate(places) if bounds and corners]:
        bounds, corners = (np.array(column) for column in zip(*(places[row] for row in rows), strict=True))
        shapes[rows] = shapely.orient_polygons(shapely.polygons(corners))
        width = bounds[:, 2] - bounds[:, 0]
        for row in np.compress((width <= 0) | (width > WIDE_DEGREES), rows):
            shapes[row] = footprint(*places[row])
    return shapes


def outline(bounds: Sequence[float], corners: Sequence[Sequence[float]]) -> np.ndarray:
    """Four points [4, 2] around an item: its corners, unless they say little, as around a pole or the whole Earth."""
    west, south, east, north = bounds
    east += 360 * (east < west)
    points = np.array(corners)
    extent = np.ptp(points, axis=0)
    if east - west == 360 or (
        extent[0] > WIDE_DEGREES and (extent < 0.95 * np.array([east - west, north - south])).any()
    ):
        return np.array([(west, north), (west, south), (east, south), (east, north)])
    return points


def touching(area: Geometry, outlines: np.ndarray) -> np.ndarray:
    """Which of the outlines [N, 4, 2] intersect an area. An outline across the antimeridian runs past 180.

    Neighbouring rows are neighbouring tiles, so most are decided a run at a time, by the run's bounding box.
    """
    if len(outlines) and outlines[..., 0].max() >= 180:
        area = shapely.union(area, _shifted(area, 360))
    area = shapely.from_wkb(area.wkb)  # A copy, since threads cannot share a prepared geometry.
    shapely.prepare(area)
    result, undecided = np.zeros(len(outlines), bool), np.arange(len(outlines))
    for length in RUN_LENGTHS:
        if len(undecided) <= length:
            continue
        points = (outlines if len(undecided) == len(outlines) else outlines[undecided]).reshape(-1, 2)
        starts = np.arange(0, len(points), 4 * length)
        low, high = ([side.reduceat(axis, starts) for axis in points.T] for side in (np.minimum, np.maximum))
        boxes = shapely.box(*(np.array(low) - 1e-9), *(np.array(high) + 1e-9))
        inside, near = (
            np.repeat(test(area, boxes), length)[: len(undecided)]
            for test in (shapely.contains_properly, shapely.intersects)
        )
        result[undecided[inside]] = True
        undecided = undecided[near & ~inside]
    result[undecided] = shapely.intersects(area, shapely.polygons(outlines[undecided]))
    return result


def _from_file(source: Path | bytes) -> list[Area]:
    """The first bytes choose the reader. No other format reaches GDAL, since some can name files and addresses."""
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            head = file.read(len(_GEOPACKAGE))
            if head.startswith((_GEOPACKAGE, _SHAPEFILE)):
                return _from_layers(source)
            return _from_zip(file) if head.startswith(_ZIP) else _from_geojson(head + file.read())
    except OSError as error:
        raise ValueError(f"cannot be read: {error}") from error


def _from_layers(source: Path | bytes) -> list[Area]:
    """Every layer that has geometry."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    areas = []
    try:
        with warnings.catch_warnings(action="ignore"):  # About a file's suffix, or measured coordinates.
            for name, geometry_type in pyogrio.list_layers(source):
                if geometry_type:
                    about, _, binary, values = pyogrio.raw.read(source, layer=name, force_2d=True)
                    fields = dict(zip(about["fields"], values, strict=True))
                    areas += _in_degrees(_named(list(shapely.from_wkb(binary)), fields), about["crs"])
    except (DataSourceError, DataLayerError, ShapelyError) as error:
        raise ValueError(f"cannot be read as {_FORMATS}. A Shapefile needs its .shx and .prj files too") from error
    return areas


def _from_zip(source: BinaryIO) -> list[Area]:
    """Zipped Shapefiles. Only their shapes and fields are unpacked, under names of our own."""
    import tempfile
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(source) as archive, tempfile.TemporaryDirectory() as folder:
            parts = [one for one in archive.infolist() if one.filename.lower().endswith(_SHAPEFILE_PARTS)]
            parts = [one for one in parts if not Path(one.filename).name.startswith(".")]
            if sum(one.file_size for one in parts) > 64 * MAX_VERTICES:
                raise ValueError(f"is over the limit of {MAX_VERTICES:,} vertices. Simplify it")
            numbers: dict[str, int] = {}
            for one in parts:
                stem, _, suffix = one.filename.lower().rpartition(".")
                Path(folder, f"{numbers.setdefault(stem, len(numbers))}.{suffix}").write_bytes(archive.read(one))
            shapefiles = [path for path in Path(folder).glob("*.shp") if path.read_bytes().startswith(_SHAPEFILE)]
            return [area for path in shapefiles for area in _from_layers(path)]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise ValueError("is a damaged or encrypted zip file") from error


def _from_geojson(source: Any) -> list[Area]:
    """Older GeoJSON, as QGIS and GeoPandas still write it, may name a coordinate system."""
    try:
        document = source if isinstance(source, Mapping) else json.loads(source)
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        geometries = [one["geometry"] if one["type"] == "Feature" else one for one in features]
        properties = [{"id": one.get("id"), **(one.get("properties") or {})} for one in features]
        fields = (
            {key: [own.get(key) for own in properties] for key in {**properties[0], **properties[-1]}}
            if features
            else {}
        )
        areas = _named([shapely.geometry.shape(geometry) if geometry else None for geometry in geometries], fields)
        crs = document["crs"]["properties"]["name"] if document.get("crs") else None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, ShapelyError) as error:
        raise ValueError(f"must be {_FORMATS} ({type(error).__name__}: {str(error)[:80]})") from error
    if crs is None or str(crs).endswith("CRS84"):
        return _in_degrees(areas, None)
    if not (code := str(crs).rpartition(":")[2]).isdecimal() or "EPSG" not in str(crs).upper():
        raise ValueError(f"names its coordinate system as {str(crs)[:80]!r}, which is not an EPSG code")
    return _in_degrees(areas, f"EPSG:{code}")


def _named(shapes: list[Geometry], fields: Any) -> list[Area]:
    """By the field that is called `name`, or else has that in its name, or else is a title, a label or an id."""
    lowered = {str(field).lower(): field for field in fields}
    choices = [*_NAME_FIELDS[:1], *(field for field in lowered if "name" in field), *_NAME_FIELDS[1:]]
    values = next((list(fields[lowered[choice]]) for choice in choices if choice in lowered), [None] * len(shapes))
    # Half a surrogate pair is legal in JSON, but cannot be printed.
    names = (None if value is None else str(value).encode(errors="replace").decode() for value in values)
    return list(map(Area, names, shapes))


def _in_degrees(areas: list[Area], crs: str | None) -> list[Area]:
    areas = [Area(name, shapely.force_2d(shape)) for name, shape in areas if shape is not None and not shape.is_empty]
    if not areas or crs in (None, "EPSG:4326"):
        return areas
    from rasterio.crs import CRS
    from rasterio.warp import transform

    def reproject(points: np.ndarray) -> np.ndarray:
        longitudes, latitudes = transform(system, "EPSG:4326", *points.T)
        return np.column_stack([np.unwrap(longitudes, period=360), latitudes])

    _check_size(shapes := [area.geometry for area in areas])
    try:
        system = CRS.from_user_input(crs)
        # A straight side is a curve in degrees, so long sides get more points.
        dense = [shapely.segmentize(shape, shape.length / 256) if shape.length else shape for shape in shapes]
        return [Area(area.name, shapely.transform(shape, reproject)) for area, shape in zip(areas, dense, strict=True)]
    except Exception as error:  # GDAL's errors have no public class.
        raise ValueError(f"cannot be converted from its coordinate system to degrees ({str(error)[:80]})") from error


def _check_size(shapes: Sequence[Geometry]) -> None:
    if shapely.get_num_coordinates(shapes).sum() > MAX_VERTICES:
        raise ValueError(f"is over the limit of {MAX_VERTICES:,} vertices. Simplify it")


def wrapped(shape: Geometry) -> Geometry:
    """Whatever lies beyond longitude 180, to either side, is cut off and moved to its place."""
    west, _, east, _ = shape.bounds
    if west >= -180 and east <= 180:
        return shape
    shape = shapely.make_valid(shape)
    parts = [_shifted(shape, turn) & _WORLD for turn in (0, -360, 360)]
    dimension = shapely.get_dimensions(shape)
    return shapely.union_all([part for part in parts if shapely.get_dimensions(part) == dimension])


def _shifted(shape: Geometry, degrees: float) -> Geometry:
    return shapely.transform(shape, lambda points: points + np.array([degrees, 0]))
