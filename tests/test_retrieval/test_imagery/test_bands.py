import numpy as np
import pytest
import rasterio
import rasterio.shutil

from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from tests.generated_data import difference, write_raster
from tests.generated_imagery import (
    IMAGE,
    RGB,
    bands_shown,
    distinct_bands,
    shown,
)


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
    infrared[:, 15:75] = 0  # As over water.
    path = write_raster(tmp_path / "a.tif", np.concatenate([RGB, infrared]), ["red", "green", "blue", fourth])
    assert difference(shown(path), IMAGE) < 1


def test_a_true_alpha_band_hides_pixels_although_its_edge_is_soft(tmp_path):
    alpha = np.broadcast_to(np.interp(range(96), [40, 56], [0, 255]).astype(np.uint8), (1, 96, 96))
    pixels = shown(write_raster(tmp_path / "a.tif", np.concatenate([RGB, alpha]), ["red", "green", "blue", "alpha"]))
    assert not pixels[:, :40].any()
    assert difference(pixels[:, 56:], np.asarray(IMAGE)[:, 56:]) == 0


@pytest.mark.parametrize(
    ("file", "names", "expected", "is_guess"),
    [
        ("LE07_L2SP_190028_20010615_20200917_02_T1", "SR_B1,SR_B2,SR_B3,SR_B4", [3, 2, 1], False),
        ("LT52240631988227CUB02", "B1,B2,B3,B4,B5,B6,B7", [3, 2, 1], False),
        ("landsat5_1990", "B1,B2,B3,B4", [3, 2, 1], False),
        ("export", "SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B7", [3, 2, 1], False),
        ("export", "SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,ST_B6,SR_B7", [3, 2, 1], False),
        ("LC08_L2SP_042034_20170616_20200903_02_T1", "SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B7", [4, 3, 2], False),
        ("export", "B02,B03,B04,B08", [3, 2, 1], False),
        ("export", "B1,B2,B3,B4,B5,B6,B7", [4, 3, 2], True),
        ("export", "Coastal blue,Blue,Green,Red edge,Band 5 (red)", [5, 3, 2], False),
        ("export", "Band 1,Band 2,Band 3,Band 4", [1, 2, 3], True),
        ("export", 13, [4, 3, 2], True),
        ("export", 4, [1, 2, 3], True),
        ("export", 3, [1, 2, 3], False),
        ("LT05_L2SP_190028_19900615_20200917_02_T1", 6, [3, 2, 1], True),
    ],
)
def test_a_stack_is_in_true_colour_and_a_guess_is_reported(tmp_path, file, names, expected, is_guess):
    names = [None] * names if isinstance(names, int) else names.split(",")
    bands = distinct_bands(range(1, len(names) + 1))
    with rasterio.open(path := write_raster(tmp_path / f"{file}.tif", np.stack([*bands.values()])), "r+") as dataset:
        dataset.descriptions = names
    assert bands_shown(shown(path), bands) == expected
    with open_image(path) as guessed, open_image(path, expected) as chosen:
        assert any("--bands" in notice for notice in guessed.notices) == is_guess
        assert not chosen.notices


def test_wavelengths_choose_the_bands(tmp_path):
    bands = distinct_bands(range(1, 7))
    with rasterio.open(path := write_raster(tmp_path / "a.tif", np.stack([*bands.values()])), "r+") as dataset:
        for band, wavelength in enumerate([425, 480, 545, 605, 660, 725], 1):
            dataset.update_tags(band, wavelength=wavelength)
    assert bands_shown(shown(path), bands) == [5, 3, 2]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
@pytest.mark.parametrize("bands", [[3, 2, 1], [8, 4, 3], [1]])
def test_a_collections_bands_leave_a_colour_query_alone(tmp_path, mode, bands):
    IMAGE.convert(mode).save(path := tmp_path / "a.tif")
    assert difference(shown(path, bands, query=True), shown(path)) == 0
    assert difference(shown(path.read_bytes(), bands, query=True), shown(path)) == 0


def test_a_collections_bands_apply_to_a_multispectral_query(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.concatenate([RGB, RGB[:1] // 2 + 1]), ["red", "green", "blue", "alpha"])
    assert difference(shown(path, [4, 1, 2], query=True), shown(path, [4, 1, 2])) == 0
    assert difference(shown(path, [4, 1, 2], query=True), shown(path)) > 5
