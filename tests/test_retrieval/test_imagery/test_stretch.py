import numpy as np
import pytest

from retrieval.imagery.open import open_image
from tests.generated_data import bands_of, difference, scene, write_raster
from tests.generated_imagery import (
    IMAGE,
    RGB,
    alike,
    shown,
)


@pytest.mark.parametrize(("dtype", "gain"), [("uint16", 40), ("int16", 9), ("float32", 0.001), ("float64", 1e6)])
def test_deep_pixels_are_stretched_and_not_clipped(tmp_path, dtype, gain):
    assert alike(shown(write_raster(tmp_path / "a.tif", ((RGB + 1.0) * gain).astype(dtype))), IMAGE)


@pytest.mark.parametrize(("fill", "nodata"), [(-9999, -9999), (np.nan, None), (0, None), (3.4e38, 3.4e38)])
def test_nodata_is_clear_and_stays_out_of_the_stretch(tmp_path, fill, nodata):
    values = RGB.astype(np.float32) + 1000
    padded = np.concatenate([values, np.full_like(values, fill)], axis=2)
    pixels = shown(write_raster(tmp_path / "a.tif", padded, nodata=nodata))
    assert difference(pixels[:, :96], shown(write_raster(tmp_path / "b.tif", values))) < 0.5
    assert not pixels[:, 96:].any()


def test_the_stretch_is_one_for_the_whole_scene(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.concatenate([RGB + 1.0, RGB * 8.0 + 1], axis=2).astype(np.uint16))
    with open_image(path) as image:
        assert difference(image.preview((0, 0, 96, 96), 96), shown(path)[:, :96]) == 0


def test_clouds_do_not_leave_the_ground_black(tmp_path):
    values = bands_of(scene(kind="farmland")).astype(np.uint16) * 4 + 1
    values[:, :10] = 12_000
    assert np.median(shown(write_raster(tmp_path / "a.tif", values))[10:]) > 50


@pytest.mark.parametrize(("bright", "is_lifted"), [((12_000, 12_000, 12_500), True), ((12_000, 9_000, 6_000), False)])
def test_the_ground_is_lifted_under_much_cloud_but_not_beside_much_sand(tmp_path, bright, is_lifted):
    values = bands_of(scene(kind="farmland")).astype(np.uint16) * 4 + 1
    covered = values.shape[1] * 2 // 3
    values[:, :covered] = np.reshape(bright, (3, 1, 1))
    assert (np.median(shown(write_raster(tmp_path / "a.tif", values))[covered:]) > 35) == is_lifted


def test_complex_pixels_show_their_log_amplitude(tmp_path):
    phase = np.exp(2j * np.pi * np.random.default_rng(0).random((96, 96)))
    path = write_raster(tmp_path / "a.tif", (np.exp(RGB[1:2] / 30) * phase).astype(np.complex64))
    assert alike(shown(path)[..., :1], RGB[1])


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [
        *[("int16", -9999, None), ("int16", -32768, None), ("int16", 32767, None), ("uint16", 65535, None)],
        *[("float32", -3.4e38, None), ("float32", 9.97e36, None), ("float32", 1e20, None), ("float32", -1, None)],
        *[("int16", -7777, None), ("uint16", 0, 65535), ("int16", -9999, 0)],
    ],
)
@pytest.mark.parametrize("columns", [3, 300])
def test_fill_that_no_tag_declares_is_nodata(tmp_path, dtype, fill, nodata, columns):
    values = ((RGB + 60.0) * (1 / 800 if dtype == "float32" else 10)).astype(dtype)
    padded = np.concatenate([values, np.full((3, 96, columns), fill, dtype)], axis=2)
    pixels = shown(write_raster(tmp_path / "a.tif", padded, nodata=nodata))
    assert difference(pixels[:, :96], shown(write_raster(tmp_path / "b.tif", values))) < 0.5
    assert not pixels[:, 96:].any()


def test_stripes_of_fill_do_not_darken_a_scene_that_is_read_small(tmp_path):
    values = (RGB.astype(np.int16) * 10 + 100).repeat(12, 1).repeat(12, 2)
    values[:, ::7] = -9999
    paths = write_raster(tmp_path / "a.tif", values), write_raster(tmp_path / "b.tif", values, nodata=-9999)
    with open_image(paths[0]) as untagged, open_image(paths[1]) as tagged:
        assert difference(untagged.pixels(None, 96), tagged.pixels(None, 96)) < 4


@pytest.mark.parametrize("kind", ["saturated", "two classes", "sea level"])
def test_repeated_values_that_are_data_stay_opaque(tmp_path, kind):
    values = {
        "saturated": (RGB * 500.0 + 1).clip(0, 65535).astype(np.uint16),
        "two classes": np.where(RGB[:1] > 100, 65535, 1).astype(np.uint16),
        "sea level": (RGB[:1].astype(np.int16) - 100).clip(-5) * 2 + 1,
    }[kind]
    assert shown(write_raster(tmp_path / "a.tif", values)).shape[2] == 3


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_tiff_in_which_zero_is_white_is_not_a_negative(tmp_path, dtype):
    path = write_raster(tmp_path / "a.tif", (255 - RGB[1:2]).astype(dtype), photometric="MINISWHITE")
    assert alike(shown(path)[..., :1], RGB[1])
