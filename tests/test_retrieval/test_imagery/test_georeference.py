import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds

from retrieval.imagery.open import open_image
from tests.generated_data import UTM, save, write_raster
from tests.generated_imagery import (
    RGB,
    footprint,
    write_world_file,
)


def test_bounds_agree_with_rasterio(tmp_path):
    with rasterio.open(path := write_raster(tmp_path / "a.tif", RGB)) as file:
        assert footprint(path).bounds == pytest.approx(transform_bounds(file.crs, "EPSG:4326", *file.bounds), abs=1e-8)


def test_a_rotated_grid_has_turned_corners(tmp_path):
    grid = Affine.translation(10, 50) * Affine.rotation(90) * Affine.scale(0.01, -0.01)
    place = footprint(write_raster(tmp_path / "a.tif", RGB, crs="EPSG:4326", transform=grid))
    assert np.ravel(place.corners) == pytest.approx([10, 50, 10.96, 50, 10.96, 50.96, 10, 50.96])


def test_a_footprint_across_the_antimeridian_runs_from_west_to_east(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB, crs="EPSG:32660", transform=from_origin(790_000, 100_000, 1000, 1000))
    west, _, east, _ = footprint(path).bounds
    assert 179 < west < 180
    assert -180 < east < -179


def test_a_footprint_around_a_pole_reaches_it(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB, crs="EPSG:3413", transform=from_origin(-48e3, 48e3, 1000, 1000))
    assert footprint(path).bounds == pytest.approx((-180, 89.37, 180, 90), abs=0.01)


@pytest.mark.parametrize(
    "place",
    [
        {"crs": None},
        {"crs": "+proj=ortho +lat_0=0 +lon_0=0", "transform": from_origin(-7e6, 7e6, 1.5e5, 1.5e5)},
        {"crs": "EPSG:4326", "transform": from_origin(0, 120, 1, 1)},
        {"crs": 'LOCAL_CS["site",UNIT["metre",1]]'},
    ],
    ids=["no CRS", "a corner in space", "past the pole", "a local grid"],
)
def test_a_place_that_cannot_be_known_gives_no_bounds(tmp_path, place):
    assert footprint(write_raster(tmp_path / "a.tif", RGB, **place)) is None


def test_a_box_off_the_earth_costs_the_others_of_its_batch_nothing(tmp_path):
    globe = {"crs": "+proj=ortho +lat_0=0 +lon_0=0", "transform": from_origin(-7e6, 7e6, 1.5e5, 1.5e5)}
    with open_image(write_raster(tmp_path / "a.tif", RGB, **globe)) as image:
        on_earth = [(40, 40, 50, 50), (30, 50, 40, 70)]
        one, other = image.footprints(on_earth)
        assert [one, other] == list(map(image.footprint, on_earth))
        assert image.footprints([on_earth[0], (0, 0, 9, 9), on_earth[1]]) == [one, None, other]
        assert other.bounds[2] < 0 < one.bounds[2]
        assert image.footprints([]) == []


@pytest.mark.parametrize("bend", [0, 20])
def test_control_points_place_an_image_only_if_they_fit_a_grid(tmp_path, bend):
    cells = [(0, 0), (0, 96), (96, 0), (96, 96)]
    points = [GroundControlPoint(y, x, *(UTM["transform"] * (x + bend * (x == y == 96), y))) for y, x in cells]
    place = footprint(write_raster(tmp_path / "a.tif", RGB, transform=None, gcps=points))
    if bend:
        assert place is None
    else:
        assert place.bounds == pytest.approx(footprint(write_raster(tmp_path / "b.tif", RGB)).bounds)


@pytest.mark.parametrize(
    ("name", "world", "prj"),
    [
        *[("a.jpg", "a.jgw", ".prj"), ("a.jpeg", "a.jpegw", ".prj"), ("A.JPG", "A.JGW", ".PRJ")],
        *[("a.png", "a.pgw", ".prj"), ("a.png", "a.wld", ".prj"), ("a.bmp", "a.bpw", ".prj")],
        *[("a.tif", "a.tfw", ".prj"), ("a.jp2", "a.j2w", ".prj"), ("a.gif", "a.gfw", ".prj")],
    ],
)
def test_a_world_file_and_a_prj_give_the_place_of_the_same_geotiff(tmp_path, name, world, prj):
    write_world_file(tmp_path / world, prj)
    expected = footprint(write_raster(tmp_path / "b.tif", RGB)).bounds
    assert footprint(save(tmp_path / name)).bounds == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("name", "world"), [("a.jpg", "a.jgw"), ("a.tif", "a.tfw")])
@pytest.mark.parametrize("prj", [None, "not a projection"])
def test_a_world_file_without_a_coordinate_system_gives_a_notice_and_no_place(tmp_path, name, world, prj):
    write_world_file(tmp_path / world, None)
    if prj:
        (tmp_path / "a.prj").write_text(prj)
    with open_image(save(tmp_path / name)) as image:
        assert image.footprint() is None
        assert ".prj" in image.notices[0]


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.webp"])
@pytest.mark.parametrize(
    ("gps", "point"),
    [
        ({1: "N", 2: (45.0, 9.0, 36.0), 3: "E", 4: (15.0, 30.0, 0.0)}, (15.5, 45.16)),
        ({1: "S", 2: (33.0, 51.0, 0.0), 3: "W", 4: (70.0, 45.0, 0.0)}, (-70.75, -33.85)),
        ({1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)}, None),
        ({1: "N", 2: (95.0, 0.0, 0.0), 3: "E", 4: (15.0, 0.0, 0.0)}, None),
        ({2: (45.0, 0.0, 0.0), 4: (15.0, 0.0, 0.0)}, None),
    ],
    ids=["north-east", "south-west", "no fix", "off the Earth", "no hemispheres"],
)
def test_a_gps_position_is_the_place_of_every_part_of_a_photo(tmp_path, name, gps, point):
    (exif := Image.Exif())[0x8825] = gps
    place = footprint(save(tmp_path / name, exif=exif.tobytes()), (0, 0, 10, 10))
    assert (place and place.bounds) == (point and pytest.approx(point * 2))
