import pytest
import rasterio
import rasterio.shutil

from indexer.datasets.walk import walk
from tests.generated_data import save, write_raster
from tests.generated_imagery import (
    RGB,
    shown,
    write_world_file,
)


@pytest.mark.parametrize("sidecar", ["a.jgw", "a.JGW", "a.wld", "a.prj", "a.jpg.aux.xml", "a.jpg.msk"])
def test_a_sidecar_is_part_of_its_images_stamp(folder, sidecar):
    save(folder / "a.jpg"), save(folder / "b.jpg")
    stamps = [walk(folder).images]
    for text in ("first", "corrected"):
        (folder / sidecar).write_text(text)
        stamps.append(walk(folder).images)
    assert len({stamp["a.jpg"] for stamp in stamps}) == 3
    assert len({stamp["b.jpg"] for stamp in stamps}) == 1


def test_a_vrts_sources_are_part_of_its_stamp(folder, tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "outside.tif", RGB), folder / "a.vrt", driver="VRT")
    before = walk(folder).images
    write_raster(tmp_path / "outside.tif", RGB, compress="deflate")
    assert walk(folder).images["a.vrt"] != before["a.vrt"]


def test_imagery_that_cannot_be_read_is_listed_with_a_reason(folder):
    for name in ("phone.HEIC", "scene.nc", "download.tar.gz", "map.ecw", "raw.dng", "notes.pdf", "roads.prj"):
        (folder / name).write_text("x")
    listing = walk(folder)
    assert not listing.images
    assert set(listing.unreadable) == {"phone.HEIC", "scene.nc", "download.tar.gz", "map.ecw", "raw.dng"}


def test_one_file_is_listed_with_its_sidecars_and_without_its_neighbours(folder):
    save(folder / "a.jpg"), save(folder / "b.jpg"), (folder / "c.zip").touch(), (folder / "captions.csv").touch()
    write_world_file(folder / "a.jgw")
    listing = walk(folder / "a.jpg")
    assert (listing.root, listing.images) == (folder, {"a.jpg": walk(folder).images["a.jpg"]})
    assert not listing.unreadable
    assert not listing.annotations


@pytest.mark.parametrize("name", ["scene", "scene.dat", "scene.bsq"])
def test_envi_pixels_are_found_by_their_header_file(folder, name):
    write_raster(folder / name, RGB, driver="ENVI")
    (folder / "other.dat").write_text("x")
    assert list(walk(folder).images) == [name]
    assert (shown(folder / name) == RGB.transpose(1, 2, 0)).all()
