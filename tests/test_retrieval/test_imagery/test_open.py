import os

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.shutil
import shapely
from PIL import Image

from retrieval import limits
from retrieval.errors import ImageError, UnavailableError
from retrieval.imagery.open import open_image
from tests.generated_data import difference, save, scene, write_raster
from tests.generated_imagery import (
    IMAGE,
    RGB,
    alike,
    footprint,
    shown,
    write_world_file,
)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[("a.jpg", "RGB"), ("a.jpg", "L"), ("a.jpg", "CMYK"), ("a.png", "P"), ("a.png", "RGBA"), ("a.png", "LA")],
        *[("a.webp", "RGB"), ("a.bmp", "RGB"), ("a.jp2", "RGB"), ("a.j2k", "RGB"), ("a.avif", "RGB")],
        *[("a.jfif", "RGB"), ("a.gif", "P"), ("a.ppm", "RGB"), ("a.pgm", "L"), ("a.qoi", "RGB"), ("a.pcx", "RGB")],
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


def test_an_image_over_the_pixel_limit_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PHOTO_PIXELS", 1000)
    IMAGE.save(tmp_path / "a.png")
    with pytest.raises(ImageError, match="over the limit of 1,000"):
        open_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "driver"), [("a.img", "HFA"), ("a.ntf", "NITF"), ("a.img", "ENVI"), ("a.bil", "EHdr")]
)
def test_other_gdal_formats_give_the_pixels_and_place_of_a_geotiff(tmp_path, name, driver):
    geotiff = write_raster(tmp_path / "source.tif", RGB)
    rasterio.shutil.copy(geotiff, path := tmp_path / name, driver=driver)
    assert difference(shown(path), IMAGE) == 0
    assert footprint(path).bounds == pytest.approx(footprint(geotiff).bounds, abs=2e-5)


@pytest.mark.parametrize("name", ["a.png", "a.pgm"])
def test_a_16_bit_photo_is_not_white(tmp_path, name):
    Image.fromarray(RGB[1].astype(np.uint16) * 200).save(tmp_path / name)
    assert alike(shown(tmp_path / name)[..., :1], RGB[1])


@pytest.mark.parametrize("kind", ["16 bits", "world file", "behind a VRT"])
def test_the_limit_for_photos_holds_when_gdal_reads_them(tmp_path, monkeypatch, kind):
    path = tmp_path / "a.png"
    (Image.fromarray(RGB[1].astype(np.uint16)) if kind == "16 bits" else IMAGE).save(path)
    if kind == "world file":
        write_world_file(tmp_path / "a.pgw")
    if kind == "behind a VRT":
        rasterio.shutil.copy(path, path := tmp_path / "a.vrt", driver="VRT")
    monkeypatch.setattr(limits, "PHOTO_PIXELS", 1000)
    with pytest.raises(ImageError, match="over the limit of 1,000"):
        open_image(path)


def test_a_name_of_the_greatest_length_is_read(tmp_path):
    assert difference(shown(save(tmp_path / f"{'x' * 251}.png")), scene()) == 0


def test_a_raster_in_a_folder_whose_name_is_not_utf_8_keeps_its_sidecars(tmp_path):
    save(tmp_path / "in/a.tif")
    write_world_file(tmp_path / "in/a.tfw")
    expected = footprint(tmp_path / "in/a.tif")
    folder = (tmp_path / "in").rename(tmp_path / os.fsdecode(b"r\xff"))
    assert difference(shown(folder / "a.tif"), scene()) == 0
    assert footprint(folder / "a.tif") == expected is not None


def test_a_missing_file_is_unavailable_and_a_damaged_one_is_not(tmp_path):
    with pytest.raises(UnavailableError, match="no such file"):
        open_image(tmp_path / "a.tif")
    path = write_raster(tmp_path / "a.tif", RGB)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ImageError, match="damaged") as raised:
        shown(path)
    assert not isinstance(raised.value, UnavailableError)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.jp2", "a.gif", "a.avif", "a.webp", "a.qoi", "a.ppm"])
def test_a_file_with_damaged_bytes_gives_an_image_or_an_image_error(tmp_path, name):
    (exif := Image.Exif())[274] = 6
    exif.get_ifd(0x8825).update({1: "N", 2: (45.0, 9.0, 0.0), 3: "E", 4: (15.0, 0.0, 0.0)})
    intact = save(tmp_path / name, size=32, **{"exif": exif} if name in ("a.jpg", "a.png") else {}).read_bytes()
    random, refused = np.random.default_rng(0), 0
    for _ in range(40):
        data = np.frombuffer(intact, np.uint8).copy()
        data[random.integers(0, min(200, len(data)), 3)] = random.integers(0, 256, 3)
        try:
            with open_image(data.tobytes()[: random.choice([len(data), len(data) // 2])]) as image:
                assert image.pixels(None, 8).shape == (8, 8, 3)
        except ImageError:
            refused += 1
    assert refused


def test_a_tiff_with_several_pages_shows_the_first_and_says_so(tmp_path):
    IMAGE.save(tmp_path / "a.tif", save_all=True, append_images=[scene(1)])
    with open_image(tmp_path / "a.tif") as image:
        assert difference(image.preview(None, 96), IMAGE) == 0
        assert "first page" in image.notices[0]


def test_a_geopackage_is_read_if_it_holds_a_raster(tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", RGB), tmp_path / "a.gpkg", driver="GPKG", tile_format="PNG")
    assert difference(shown(tmp_path / "a.gpkg"), IMAGE) == 0
    point = np.array([shapely.Point(0, 0).wkb], object)
    pyogrio.raw.write(tmp_path / "b.gpkg", point, [], [], geometry_type="Point", crs="EPSG:4326")
    with pytest.raises(ImageError, match="holds no raster"):
        open_image(tmp_path / "b.gpkg")
