from datetime import date

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds

from retrieval import limits
from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from tests.generated_data import UTM, bands_of, difference, scene, write_raster

IMAGE = scene(kind="harbor")
RGB = bands_of(IMAGE)


def shown(source, bands=None):
    with open_image(source, bands) as picture:
        return np.asarray(picture.preview(None, 10_000))


def footprint(path):
    with open_image(path) as picture:
        return picture.footprint()


def alike(one, other):
    return np.corrcoef(np.ravel(one[..., :3]), np.ravel(other))[0, 1] > 0.97


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[("a.jpg", "RGB"), ("a.jpg", "L"), ("a.jpg", "CMYK"), ("a.png", "P"), ("a.png", "RGBA"), ("a.png", "LA")],
        *[("a.webp", "RGB"), ("a.bmp", "RGB"), ("a.jp2", "RGB")],
        *[("a.tif", "RGB"), ("a.tif", "L"), ("a.tif", "P"), ("a.tif", "CMYK"), ("a.tif", "RGBA"), ("a.tif", "1")],
    ],
)
def test_each_colour_mode_looks_as_in_a_viewer(tmp_path, name, mode):
    IMAGE.convert(mode).save(path := tmp_path / name)
    assert difference(shown(path), Image.open(path).convert("RGB")) < 2
    assert difference(shown(path.read_bytes()), shown(path)) == 0


def test_a_file_is_read_by_its_content_and_not_its_suffix(tmp_path):
    IMAGE.save(tmp_path / "a.tif", "PNG")
    assert difference(shown(tmp_path / "a.tif"), IMAGE) == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_pixels_and_boxes_follow_the_exif_orientation(tmp_path, name):
    upright = IMAGE.crop((0, 0, 64, 96))
    (exif := Image.Exif())[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, quality=98, subsampling=0)
    with open_image(tmp_path / name) as picture:
        assert (picture.width, picture.height) == (64, 96)
        assert difference(picture.preview(None, 96), upright) < 3
        assert difference(picture.preview((8, 40, 48, 90), 96), upright.crop((8, 40, 48, 90))) < 3


@pytest.mark.parametrize(("dtype", "gain"), [("uint16", 40), ("int16", 9), ("float32", 0.001), ("float64", 1e6)])
def test_deep_pixels_are_stretched_and_not_clipped(tmp_path, dtype, gain):
    assert alike(shown(write_raster(tmp_path / "a.tif", ((RGB + 1.0) * gain).astype(dtype))), IMAGE)


def test_a_16_bit_png_is_not_white(tmp_path):
    Image.fromarray(RGB[1].astype(np.uint16) * 200).save(tmp_path / "a.png")
    assert alike(shown(tmp_path / "a.png")[..., :1], RGB[1])


@pytest.mark.parametrize(("fill", "nodata"), [(-9999, -9999), (np.nan, None), (0, None), (3.4e38, 3.4e38)])
def test_nodata_is_clear_and_stays_out_of_the_stretch(tmp_path, fill, nodata):
    values = RGB.astype(np.float32) + 1000
    padded = np.concatenate([values, np.full_like(values, fill)], axis=2)
    pixels = shown(write_raster(tmp_path / "a.tif", padded, nodata=nodata))
    assert difference(pixels[:, :96], shown(write_raster(tmp_path / "b.tif", values))) < 0.5
    assert not pixels[:, 96:].any()


def test_the_stretch_is_one_for_the_whole_scene(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.concatenate([RGB + 1.0, RGB * 8.0 + 1], axis=2).astype(np.uint16))
    with open_image(path) as picture:
        assert difference(picture.preview((0, 0, 96, 96), 96), shown(path)[:, :96]) == 0


def test_colour_tags_choose_the_bands_unless_the_user_does(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB[::-1], ["blue", "green", "red"], photometric="MINISBLACK")
    assert difference(shown(path), IMAGE) < 1
    assert difference(shown(path, [1, 2, 3]), np.asarray(IMAGE)[..., ::-1]) < 1
    with pytest.raises(ImageError, match="band 4, and it has 3"):
        shown(path, [4, 3, 2])


def test_three_bands_without_colour_tags_are_rgb(tmp_path):
    assert difference(shown(write_raster(tmp_path / "a.tif", RGB, photometric="MINISBLACK")), IMAGE) < 1


@pytest.mark.parametrize("fourth", ["undefined", "alpha"])
def test_an_infrared_fourth_band_is_not_transparency(tmp_path, fourth):
    infrared = RGB[:1] // 2 + 1
    infrared[:, :20] = 0  # As over water.
    path = write_raster(tmp_path / "a.tif", np.concatenate([RGB, infrared]), ["red", "green", "blue", fourth])
    assert difference(shown(path), IMAGE) < 1


def test_complex_pixels_show_their_log_amplitude(tmp_path):
    phase = np.exp(2j * np.pi * np.random.default_rng(0).random((96, 96)))
    path = write_raster(tmp_path / "a.tif", (np.exp(RGB[1:2] / 30) * phase).astype(np.complex64))
    assert alike(shown(path)[..., :1], RGB[1])


def test_a_vrt_reads_local_files_only_and_never_as_an_upload(tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", RGB), vrt := tmp_path / "a.vrt", driver="VRT")
    assert difference(shown(vrt), IMAGE) < 1
    with pytest.raises(ImageError, match="not a JPEG"):
        open_image(vrt.read_bytes())
    vrt.write_text(vrt.read_text().replace("a.tif", "/vsizip/none.zip/a.tif"))
    with pytest.raises(ImageError, match="not a local file"):
        open_image(vrt)


def test_an_image_over_the_pixel_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PHOTO_PIXELS", 1000)
    IMAGE.save(tmp_path / "a.png")
    with pytest.raises(ImageError, match="over the limit of 1,000"):
        open_image(tmp_path / "a.png")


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
    ("name", "tags", "expected"),
    [
        ("a.tif", {"TIFFTAG_DATETIME": "2009:01:21 14:25:31"}, None),
        ("a.tif", {"ACQUISITION_DATE": "2021-06-05T10:00:00"}, date(2021, 6, 5)),
        ("LC08_L2SP_042034_20170616_20200903_02_T1.tif", {}, date(2017, 6, 16)),
        ("m_3607717_sw_18_1_20160620_subset.tif", {}, date(2016, 6, 20)),
        ("20160620.tif", {}, None),
    ],
)
def test_only_an_acquisition_date_counts_as_one(tmp_path, name, tags, expected):
    with open_image(write_raster(tmp_path / name, RGB, tags=tags)) as picture:
        assert picture.acquired == expected


def test_clouds_do_not_leave_the_ground_black(tmp_path):
    values = bands_of(scene(kind="farmland")).astype(np.uint16) * 4 + 1
    values[:, :10] = 12_000
    assert np.median(shown(write_raster(tmp_path / "a.tif", values))[10:]) > 50
