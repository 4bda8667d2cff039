import json
import os
import sys
import tracemalloc

import numpy as np
import pytest
import rasterio
from PIL import Image

from indexer import build
from indexer.building.tiling import parse_tile, tile_sides
from retrieval import Collection, SkyseekError
from retrieval.imagery.open import open_image
from retrieval.models.scene.model import SceneModel
from tests.generated_data import UTM, bands_of, ids_by_path, save, scene, stored, write_captions, write_raster


def test_damaged_files_are_listed_and_their_neighbours_keep_their_vectors(folder, sky):
    good = [save(folder / name, seed) for seed, name in enumerate(["a.jpg", "z.jpg"])]
    (folder / "cut.jpg").write_bytes(good[0].read_bytes()[:900])
    (folder / "cut.tif").write_bytes(write_raster(folder / "cut.tif", bands_of(scene())).read_bytes()[:9000])
    (folder / "empty.jpg").touch()
    (folder / "page.jpg").write_text("<html>404</html>")
    write_raster(folder / "nodata.tif", np.zeros((1, 600, 600), np.uint16), nodata=0)
    reasons = {entry["path"]: entry["reason"] for entry in build(folder, sky)["skipped"]}
    expected = {"cut.jpg": "truncated", "cut.tif": "damaged", "empty.jpg": "empty", "nodata.tif": "nodata"}
    assert reasons.keys() == {*expected, "page.jpg"}
    assert all(word in reasons[path] for path, word in expected.items())
    with Collection.open(sky) as collection:
        for path in good:
            [hit] = collection.search(image=path, k=1)
            assert (hit.path, hit.score) == (path.name, pytest.approx(1, abs=1e-3))


def test_awkward_names_are_indexed_and_clutter_is_passed_over(folder):
    names = ["2.JPG", "a/1.jpg", "b/1.jpg", "机场 1.tif"]
    for name in [*names, "._1.jpg", "__MACOSX/a/1.jpg", ".hidden/1.jpg"]:
        save(folder / name)
    (folder / ".DS_Store").touch()
    (folder / "Thumbs.db").touch()
    (folder / "a/loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.jpg")
    build(folder, folder / "inner.sky")
    assert build(folder, folder / "inner.sky")["skipped"] == []
    assert list(ids_by_path(folder / "inner.sky")) == names


def test_each_distinct_caption_is_encoded_once(folder, sky, monkeypatch):
    encoded, original = [], SceneModel.embed_texts
    monkeypatch.setattr(SceneModel, "embed_texts", lambda self, texts: encoded.extend(texts) or original(self, texts))
    write_captions(folder, {save(folder / name).name: ["a road", "a road", "trees"] for name in ("a.jpg", "b.jpg")})
    assert build(folder, sky)["captions"] == 6
    assert sorted(encoded) == ["a road", "trees"]


@pytest.mark.parametrize(
    ("tile", "width", "height", "metres", "sides"),
    [
        ("256", 512, 512, 1.0, [0]),
        ("256", 513, 100, 1.0, [256]),
        ("256", 2048, 2048, None, [0]),
        ("256", 2049, 2049, None, [256]),
        ("256", 3840, 2160, None, [0]),
        ("100m", 1000, 1000, 0.5, [200]),
        ("128, 256px,0.4km", 1000, 1000, 0.5, [0, 128, 256]),
        ("auto", 10_980, 10_980, 10.0, [64]),
        ("auto", 7000, 7000, 30.0, [64]),
        ("auto", 9000, 9000, 0.6, [256]),
        ("auto", 9000, 9000, 0.05, [1024]),
        ("auto", 9000, 9000, None, [256]),
        ("auto", 256, 256, 10.0, [0]),
        ("auto", 300, 300, 10.0, [64]),
        (0, 9000, 9000, 0.5, [0]),
    ],
)
def test_which_images_are_tiled(tile, width, height, metres, sides):
    assert tile_sides(parse_tile(tile), "a.tif", False, width, height, metres) == sides


def test_tiles_overlap_cover_the_scene_and_skip_what_is_empty(folder, sky, caplog):
    pixels = np.zeros((3, 256, 1792), np.uint8)
    pixels[..., :700], pixels[..., 700:1200] = bands_of(scene(size=700))[:, :256], 90
    write_raster(folder / "a.tif", pixels)
    build(folder, sky)
    assert [key[1] for key, _ in stored(sky).values()] == [(x, 0, x + 256, 256) for x in (0, 192, 384, 576)]
    assert "up to 9 tiles" in caplog.text


def test_the_default_tile_follows_the_resolution_unless_the_collection_has_its_own(folder, sky):
    def sides(collection):
        return {box[2] - box[0] for (_, box, _), _ in stored(collection).values()}

    pixels, grid = bands_of(scene(size=520))[:, :64], rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)
    write_raster(folder / "a.tif", pixels, transform=grid)
    build(folder, sky), build(folder, older := sky.with_name("older.sky"), tile=256)
    write_raster(folder / "b.tif", pixels, transform=grid)
    build(folder, older)
    assert (sides(sky), sides(older)) == ({64}, {256})


def test_a_large_photo_is_tiled_until_it_has_a_caption(folder, sky):
    scene(size=256).resize((2100, 300), Image.Resampling.NEAREST).save(folder / "a.png")
    assert build(folder, sky)["images"] == 22
    write_captions(folder, {"a.png": ["a road"]})
    assert build(folder, sky)["images"] == 1


def test_a_huge_scene_is_read_by_windows(tmp_path):
    """Reading it whole would take 4.8 GB."""
    profile = {"width": 40_000, "height": 40_000, "count": 3, "dtype": "uint8", "tiled": True, "sparse_ok": True}
    with rasterio.open(tmp_path / "a.tif", "w", **profile, **UTM) as file:
        file.write(bands_of(scene(size=256)), window=((30_000, 30_256), (20_000, 20_256)))
    tracemalloc.start()
    with open_image(tmp_path / "a.tif") as image:
        assert np.array_equal(image.pixels((20_000, 30_000, 20_256, 30_256), 256), scene(size=256))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize(
    ("band", "numbers", "others"),
    [
        ("S2/GRANULE/g/IMG_DATA/R10m/T31UFU_20230605T105621_B{:02}_10m.jp2", (4, 3, 2), [
            "S2/GRANULE/g/IMG_DATA/R10m/T31UFU_20230605T105621_TCI_10m.jp2",
            *(f"S2/GRANULE/g/IMG_DATA/R20m/T31UFU_20230605T105621_{x}_20m.jp2" for x in ("B02", "B03", "B04", "SCL")),
            "S2/GRANULE/g/QI_DATA/MSK_CLDPRB_20m.jp2",
        ]),
        ("LC08_L2SP_042034_20230605_20230611_02_T1_SR_B{}.TIF", (4, 3, 2), [
            f"LC08_L2SP_042034_20230605_20230611_02_T1_{x}.TIF" for x in ("QA_PIXEL", "ST_B10", "SR_B5")
        ]),
        ("LT05_L1TP_042034_20230605_20230611_02_T1_B{}.TIF", (3, 2, 1), [
            "LT05_L1TP_042034_20230605_20230611_02_T1_B4.TIF"
        ]),
    ],
    ids=["Sentinel-2", "Landsat 8", "Landsat 5"],
)  # fmt: skip
def test_a_product_of_band_files_is_one_colour_scene(tmp_path, folder, sky, band, numbers, others):
    colour = bands_of(scene(kind="harbor")).astype(np.uint16) * 20 + 1
    for number, values in zip(numbers, colour, strict=True):
        write_raster(folder / band.format(number), values[None])
    for name in others:
        write_raster(folder / name, colour[:1, ::2, ::2])
    facts = build(folder, sky)
    assert (facts["files"], facts["skipped"]) == (1, [])
    with Collection.open(sky) as collection:
        [hit] = collection.search(image=write_raster(tmp_path / "stacked.tif", colour), after="2023-06-05")
    assert (hit.path, hit.score) == (band.format(numbers[0]), pytest.approx(1, abs=1e-3))


def test_a_query_image_is_read_with_the_collections_bands(folder, sky):
    path = write_raster(folder / "a.tif", np.concatenate([bands_of(scene(1)), bands_of(scene(2))]))
    build(folder, sky, bands="6,5,4")
    with Collection.open(sky) as collection:
        assert collection.search(image=path)[0].score == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": "big"}, "--tile"),
        ({"tile": 3}, "--tile"),
        ({"bands": "0,1,2"}, "--bands"),
        ({"split": "val"}, "no splits"),
    ],
)
def test_a_refused_first_build_leaves_nothing_behind(folder, sky, options, message):
    save(folder / "a.jpg")
    with pytest.raises(SkyseekError, match=message):
        build(folder, sky, **options)
    assert not sky.exists()


def test_a_folder_that_is_not_a_collection_is_never_written_to(folder):
    save(folder / "a.jpg")
    with pytest.raises(SkyseekError, match="not a skyseek collection"):
        build(folder, folder)
    assert [path.name for path in folder.iterdir()] == ["a.jpg"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_work(skyseek, tmp_path):
    folder, sky = tmp_path / "r\udcff", tmp_path / "o?#%41\udcff.sky"
    save(folder / "[x]%41?#\n.jpg")
    skyseek("index", folder, "-o", sky)
    facts = json.loads(skyseek("info", sky, "--check", "--format", "json").stdout)
    assert (facts["files"], facts["folder"]) == (1, str(folder))
