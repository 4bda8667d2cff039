"""`within`: areas from each format and coordinate system, against footprints."""

import json
import shutil

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Collection, Filter, SkyseekError
from retrieval.areas import box_area, footprint, read_area, touching
from webui.app import create_app


@pytest.fixture(scope="module")
def ring(mosaic):
    """A frame around a hole that swallows whole tiles, and the tiles that touch it, worked out in the file's pixels."""
    shape = shapely.Polygon([(20, 30), (1000, 10), (1010, 990), (30, 1000)], [shapely.box(90, 90, 930, 930).exterior])
    with rasterio.open(mosaic[0]) as file, Collection.open(mosaic[2]) as collection:
        frame = geopandas.GeoDataFrame(
            geometry=[shapely.affinity.affine_transform(shape, file.transform.to_shapely())], crs=file.crs
        )
        tiles = collection.search("road", k=999)
    expected = [tile.id for tile in sorted(tiles, key=lambda tile: tile.id) if shape.intersects(shapely.box(*tile.box))]
    assert 0 < len(expected) < len(tiles)
    return frame, expected


@pytest.mark.parametrize("crs", [None, "EPSG:4326", "EPSG:3857", "EPSG:4258"])
@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp", "a.shp.zip"])
def test_each_format_and_coordinate_system_keeps_the_tiles_that_touch(skyseek, mosaic, ring, tmp_path, name, crs):
    frame, expected = ring
    (frame.to_crs(crs) if crs else frame).to_file(tmp_path / name, driver="ESRI Shapefile" if "shp" in name else None)
    hits = json.loads(skyseek("search", mosaic[2], "--within", tmp_path / name, "-k", 999, "--format", "json").stdout)
    assert [hit["id"] for hit in hits] == expected


def test_python_and_http_take_the_same_area(mosaic, ring, tmp_path):
    frame, expected = ring
    [shape] = frame.to_crs("EPSG:4326").geometry
    frame.to_file(tmp_path / "a.gpkg")
    with Collection.open(mosaic[2]) as collection:
        for area in (frame, shape, shape.__geo_interface__):
            assert sorted(hit.id for hit in collection.search("road", k=999, within=area)) == expected
        client = create_app(collection).test_client()
        geometry = client.post("/api/area", data={"file": (tmp_path / "a.gpkg").open("rb")}).json["geometry"]
        hits = client.post("/api/search", data={"within": json.dumps(geometry), "k": 999}).json["hits"]
    assert [hit["id"] for hit in hits] == expected


def test_deciding_by_runs_agrees_with_testing_each_tile():
    x, y = (axis.reshape(-1, 1) / 100 for axis in np.meshgrid(np.arange(700), np.arange(20)))
    outlines = np.stack([x + np.array([0, 5, 15, 10]) / 1000, y + np.array([10, 0, 5, 15]) / 1000], axis=-1)
    area = shapely.box(-1, -1, 8, 0.1) | shapely.Point(3, 0.15).buffer(0.04)
    area -= shapely.Point(1, 0.05).buffer(0.03)
    assert touching(area, outlines).tolist() == [area.intersects(shapely.Polygon(one)) for one in outlines]


def test_a_projected_area_across_the_antimeridian_lies_on_both_sides():
    area = read_area(geopandas.GeoSeries([shapely.box(790e3, 0, 900e3, 100e3)], crs="EPSG:32660"))
    assert [area.intersects(shapely.Point(x, 0.5)) for x in (179.8, -179.8, 0)] == [True, True, False]


def test_a_footprint_around_a_pole_is_its_whole_cap():
    cap = footprint((-180, 80, 180, 90), [(-135, 80), (-45, 80), (45, 80), (135, 80)])
    assert cap.equals(box_area(-180, 80, 180, 90))


def test_a_polygon_that_crosses_itself_keeps_both_halves():
    area = read_area({"type": "Polygon", "coordinates": [[(0, 0), (2, 2), (2, 0), (0, 2), (0, 0)]]})
    assert area.area == pytest.approx(2)


def test_a_bad_area_is_refused_with_its_cause(ring, tmp_path):
    ring[0].to_file(tmp_path / "a.shp")
    shutil.copy(tmp_path / "a.shp", tmp_path / "alone.shp")
    (tmp_path / "a.prj").unlink()
    (tmp_path / "a.vrt").write_text("<OGRVRTDataSource/>")
    (tmp_path / "empty.json").write_text('{"type": "FeatureCollection", "features": []}')
    causes = {
        "a.shp": r"\.prj",
        "alone.shp": r"\.shx",
        "a.vrt": "must be GeoJSON",
        "empty.json": "no polygon",
        "absent": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(SkyseekError, match=cause):
            Filter(within=tmp_path / name)


NESTED = st.recursive(st.none() | st.floats() | st.integers(-200, 200) | st.text(max_size=2), st.lists, max_leaves=12)


@given(st.sampled_from(["Point", "LineString", "Polygon", "MultiPolygon", "Feature", "FeatureCollection"]), NESTED)
def test_any_geojson_gives_an_area_or_a_clear_error(kind, value):
    try:
        assert Filter(within={"type": kind, "coordinates": value, "geometry": value, "features": value}).within
    except SkyseekError as error:
        assert error.field == "within"  # noqa: PT017
