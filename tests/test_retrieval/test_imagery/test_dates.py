from datetime import date, datetime

import pytest
from PIL import Image

from retrieval.imagery.dates import date_in_name, time_in_name
from retrieval.imagery.open import open_image
from tests.generated_data import save, write_raster
from tests.generated_imagery import (
    RGB,
)


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("a.tif", {"TIFFTAG_DATETIME": "2009:01:21 14:25:31"}, None),
        ("a.tif", {"ACQUISITION_DATE": "2021-06-05T10:00:00"}, date(2021, 6, 5)),
        ("LC08_L2SP_042034_20170616_20200903_02_T1.tif", {}, date(2017, 6, 16)),
        ("m_3607717_sw_18_1_20160620_subset.tif", {}, date(2016, 6, 20)),
        ("20160620.tif", {}, date(2016, 6, 20)),
        ("vegas_2020-06-01.tif", {"ACQUISITION_DATE": "2021-06-05"}, date(2021, 6, 5)),
        ("S2B_33UUP_20230601_0_L2A/TCI.tif", {}, date(2023, 6, 1)),
        ("backup_2023-06-01/a.tif", {}, None),
    ],
)
def test_a_raster_is_dated_by_its_acquisition_tags_and_else_by_its_name(tmp_path, name, tags, expected):
    with open_image(write_raster(tmp_path / name, RGB, tags=tags)) as image:
        assert image.acquired == expected


@pytest.mark.parametrize(
    "name",
    [
        *["vegas_2020-06-21.tif", "vegas_20200621.tif", "2020_06_21 harbour.png", "a.2020.06.21.jpg", "2020-6-21.jpg"],
        *["IMG20200621101500.jpg", "PXL_20200621_101500123.jpg", "x_20200621T101500Z.tif", "20200621_101500_0f2b.tif"],
        *["21-06-2020.jpg", "06-21-2020.jpg", "21Jun2020.tif", "June 21, 2020.png", "2020-jun-21.tif"],
        *["20200621_2020-06-21.tif", "cam1_2020-06-21_10-11-12.jpg", "2020-06-21-10-2020.jpg"],
        "m_3807708_ne_18_060_20200621_20210211.tif",
        "m_3807708_ne_18_h_20200621_20210211.tif",
        "LC08_L2SP_042034_20200621_20200903_02_T1_SR_B4.TIF",
        "LC80420342020173LGN00_B4.TIF",
        "S2B_MSIL2A_20200621T100559_N0509_R022_T33UUP_20230601T131517.tif",
        "HLS.S30.T10SEG.2020173T184919.v2.0.B04.tif",
        "MOD09GA.A2020173.h08v05.061.2020175031523.tif",
    ],
)
def test_an_unambiguous_date_in_a_name_is_read(name):
    assert date_in_name(name) == date(2020, 6, 21)


@pytest.mark.parametrize(
    "name",
    [
        *["03-04-2020.tif", "03042020.tif", "200621.tif", "2020-06.tif", "20201341.tif", "2021-02-29.tif"],
        *["change_20200601_20230601.tif", "2020-06-01_to_2020-08-31.tif", "tile_2048_10_12.png", "19000101.jpg"],
        *["000020200621.jpg", "1920200621.jpg", "x_12.20200621.tif", "a.rf.3fa20200621bc9d04e1f77aa01b2c3d4.jpg"],
        *["20200621-1b2c-4d5e-8f90-0123456789ab.jpg", "2020-0621.tif", "1920x1080.jpg", "mayor 21 2020.jpg"],
    ],
)
def test_an_ambiguous_date_or_a_mere_number_is_not_read(name):
    assert date_in_name(name) is None


def test_a_photo_is_dated_by_exif_and_else_by_its_name(tmp_path):
    (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = "2019:05:04 10:00:00"
    with (
        open_image(save(tmp_path / "20200621.jpg", exif=exif)) as tagged,
        open_image(save(tmp_path / "20200621.png")) as named,
    ):
        assert (tagged.acquired, named.acquired) == (date(2019, 5, 4), date(2020, 6, 21))


@pytest.mark.parametrize(
    "name",
    [
        "ch01_20200621101530.mp4",
        "2020-06-21 10.15.30.mov",
        "VID_20200621_101530.mp4",
        "20200621101530_20200621111530.dav",
    ],
)
def test_a_time_of_day_in_a_name_is_read(name):
    assert time_in_name(name) == datetime(2020, 6, 21, 10, 15, 30)
