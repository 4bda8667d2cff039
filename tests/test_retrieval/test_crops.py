import io
import json
import zipfile

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.windows import from_bounds

from indexer import build
from retrieval import Collection, SkyseekError
from tests.generated_data import save, scene
from webui.app import create_app


def test_a_crop_holds_the_scenes_pixels_in_their_place(skyseek, mosaic, tmp_path):
    command = ["search", mosaic[2], "harbor", "-k", 3, "--format", "json", "--crops", tmp_path / "crops"]
    hits = json.loads(skyseek(*command).stdout)
    with rasterio.open(mosaic[0]) as whole:
        for hit, path in zip(hits, sorted((tmp_path / "crops").iterdir()), strict=True):
            with rasterio.open(path) as crop:
                window = from_bounds(*crop.bounds, whole.transform).round_offsets().round_lengths()
                assert (crop.crs, [window.col_off, window.row_off]) == (whole.crs, hit["box"][:2])
                assert np.array_equal(crop.read(), whole.read([1, 2, 3], window=window))
    assert "--force" in skyseek(*command, fails=True).stderr
    skyseek(*command, "--force")


def test_a_photos_crop_is_a_png_and_a_lost_file_costs_no_other(folder, sky, tmp_path):
    save(folder / "a b.png"), save(folder / "lost.png", 1)
    build(folder, sky)
    (folder / "lost.png").unlink()
    with Collection.open(sky) as collection, pytest.raises(SkyseekError, match=r"1 of 2 hits.*lost\.png"):
        collection.crops(collection.search(split="all")[::-1], tmp_path / "crops")
    [path] = (tmp_path / "crops").iterdir()
    assert path.suffix == ".png"
    assert np.array_equal(Image.open(path), scene())


def test_http_gives_the_crops_as_a_zip(mosaic, tmp_path):
    with Collection.open(mosaic[2]) as collection:
        answer = create_app(collection).test_client().get("/api/export?q=harbor&k=2&format=crops")
        files = collection.crops(collection.search("harbor", 2), tmp_path)
    with zipfile.ZipFile(io.BytesIO(answer.data)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            one.name: one.read_bytes() for one in files
        }
