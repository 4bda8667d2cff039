import pytest
from rasterio.transform import from_origin

from indexer.datasets.walk import walk
from retrieval.errors import ImageError
from tests.generated_data import bands_of, difference, save, scene, write_raster
from tests.generated_imagery import (
    RGB,
    bands_shown,
    distinct_bands,
    shown,
)

LANDSAT_7 = "LE07_L2SP_044034_20100601_20200911_02_T1"
GRANULE = "S2B_MSIL2A_20230601T100559_N0509_R022_T33UUP_20230601T131517.SAFE/GRANULE/L2A_T33UUP_A032571"
TILE = "T33UUP_20230601T100559"


def write_bands(folder, pattern, bands):
    for name, band in bands.items():
        write_raster(folder / pattern.format(name), band[None])


@pytest.mark.parametrize(
    ("pattern", "colours", "others"),
    [
        (LANDSAT_7 + "_{}.TIF", "SR_B3 SR_B2 SR_B1", "SR_B4 ST_B6 SR_ATMOS_OPACITY SR_CLOUD_QA QA_PIXEL ST_URAD"),
        (LANDSAT_7 + "_{}.TIF", "B3 B2 B1", "B4 B6_VCID_1 GM_B1 GM_B2 GM_B3 GM_B4 GM_B6_VCID_1 SAA"),
        ("LC08_L1TP_044034_20170601_20170615_01_T1_{}.tif", "sr_band4 sr_band3 sr_band2", "sr_band1 pixel_qa"),
        ("HLS.S30.T10SEG.2020173T184919.v2.0.{}.tif", "B04 B03 B02", "B8A Fmask VZA"),
        ("scene/{}.tif", "B04 B03 B02", "B08 SCL TCI"),
    ],
)
def test_a_product_is_one_image_in_true_colour(folder, pattern, colours, others):
    write_bands(folder, pattern, bands := distinct_bands([*colours.split(), *others.split()]))
    listing = walk(folder)
    red = pattern.format(colours.split()[0])
    assert (list(listing.images), listing.unreadable) == ([red], {})
    assert bands_shown(shown(folder / red), bands) == colours.split()


def test_a_safe_folder_is_one_image_whose_bands_come_from_any_resolution(folder):
    bands = distinct_bands(["B02", "B03", "B04", "B11", "B12"])
    write_bands(folder, f"{GRANULE}/IMG_DATA/R10m/{TILE}_{{}}_10m.jp2", {name: bands[name] for name in list(bands)[:3]})
    coarse = {name: band[::2, ::2] for name, band in bands.items()}
    write_bands(folder, f"{GRANULE}/IMG_DATA/R20m/{TILE}_{{}}_20m.jp2", coarse)
    write_bands(folder, f"{GRANULE}/QI_DATA/MSK_DETFOO_{{}}.jp2", coarse)
    save(folder / GRANULE.partition("/")[0] / "HTML/banner_1.png")
    listing = walk(folder)
    red = f"{GRANULE}/IMG_DATA/R10m/{TILE}_B04_10m.jp2"
    assert (list(listing.images), listing.unreadable) == ([red], {})
    assert bands_shown(shown(folder / red, [12, 11, 4]), bands) == ["B12", "B11", "B04"]
    assert shown(folder / red, [12, 11, 4]).shape == (32, 32, 3)
    with pytest.raises(ImageError, match="band 9, and the product has no"):
        shown(folder / red, [9])


def test_masks_without_their_bands_are_skipped_with_a_reason(folder):
    write_bands(folder, f"{GRANULE}/QI_DATA/MSK_QUALIT_{{}}.jp2", distinct_bands(["B02", "B03", "B04"]))
    listing = walk(folder)
    assert not listing.images
    assert ["mask" in reason for reason in listing.unreadable.values()] == [True] * 3


def test_a_users_own_file_beside_a_product_is_an_image(folder):
    write_bands(folder, LANDSAT_7 + "_{}.TIF", distinct_bands(["B1", "B2", "B3", "pansharpened"]))
    assert list(walk(folder).images) == [f"{LANDSAT_7}_B3.TIF", f"{LANDSAT_7}_pansharpened.TIF"]


@pytest.mark.parametrize("kind", ["colour", "grey, side by side", "grey, without a place"])
def test_tiles_named_by_grid_cell_are_not_bands(folder, kind):
    names = [f"ortho_{row}{column}.tif" for row in "AB" for column in "1234"]
    for number, name in enumerate(names):
        place = {"transform": from_origin(48 * number, 0, 0.5, 0.5)} if "side" in kind else {}
        values = bands_of(scene(number))[: 3 if kind == "colour" else 1]
        write_raster(folder / name, values, **{"crs": None, "transform": None} if "without" in kind else place)
    assert list(walk(folder).images) == names
    assert difference(shown(folder / "ortho_B4.tif")[..., :1], values[0, ..., None]) == 0


def test_8_bit_sensor_counts_are_stretched_and_8_bit_colours_are_not(folder):
    counts = {"B3": RGB[0] // 10 + 12, "B2": RGB[1] // 12 + 20, "B1": RGB[2] // 8 + 55}
    write_bands(folder, "LT52240631988227CUB02_{}.TIF", counts)
    pixels = shown(folder / "LT52240631988227CUB02_B3.TIF")
    assert (pixels.min((0, 1)).tolist(), pixels.max((0, 1)).tolist()) == ([0, 0, 0], [255, 255, 255])
    write_bands(folder, "scene_{}.tif", dict(zip(["B4", "B3", "B2"], RGB, strict=True)))
    assert difference(shown(folder / "scene_B4.tif"), RGB.transpose(1, 2, 0)) == 0
