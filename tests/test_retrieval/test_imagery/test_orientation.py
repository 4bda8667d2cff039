import pytest
import rasterio
import rasterio.shutil
from PIL import Image, ImageOps

from retrieval.imagery.open import open_image
from tests.generated_data import difference
from tests.generated_imagery import (
    IMAGE,
    footprint,
    shown,
    write_world_file,
)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_pixels_and_boxes_follow_the_exif_orientation(tmp_path, name):
    upright = IMAGE.crop((0, 0, 64, 96))
    (exif := Image.Exif())[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, quality=98, subsampling=0)
    with open_image(tmp_path / name) as image:
        assert (image.width, image.height) == (64, 96)
        assert difference(image.preview(None, 96), upright) < 3
        assert difference(image.preview((8, 40, 48, 90), 96), upright.crop((8, 40, 48, 90))) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("big_tiff", [False, True])
def test_a_tiff_is_turned_as_its_tag_says(tmp_path, orientation, big_tiff):
    stored = IMAGE.crop((0, 0, 64, 96))
    stored.save(tmp_path / "a.tif", tiffinfo={274: orientation}, big_tiff=big_tiff)
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored)
    with open_image(tmp_path / "a.tif") as image:
        assert difference(image.preview(None, 96), upright) == 0
        assert difference(image.preview((8, 20, 48, 50), 96), upright.crop((8, 20, 48, 50))) == 0


@pytest.mark.parametrize("sidecar", ["statistics", "world file"])
def test_a_photo_with_a_sidecar_is_still_turned(tmp_path, sidecar):
    (exif := Image.Exif())[274] = 6
    IMAGE.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    if sidecar == "statistics":
        with rasterio.open(path) as file:
            file.stats()
    else:
        write_world_file(tmp_path / "a.jgw")
    assert difference(shown(path), IMAGE) < 3


def test_a_turned_pixel_keeps_the_place_that_gdal_gives_it(tmp_path):
    for name, orientation in (("turned", 6), ("plain", 1)):
        IMAGE.save(tmp_path / f"{name}.tif", tiffinfo={274: orientation})
        write_world_file(tmp_path / f"{name}.tfw")
    # A quarter turn clockwise takes the top left corner to the top right.
    turned, plain = (
        footprint(tmp_path / "turned.tif", (86, 0, 96, 20)),
        footprint(tmp_path / "plain.tif", (0, 0, 20, 10)),
    )
    assert turned.bounds == pytest.approx(plain.bounds, abs=1e-9)
