import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from rasterio.transform import from_origin

from indexer import build, publish
from retrieval import Collection, Filter, Query, SkyseekError
from retrieval.models.registry import find_model, load_scene_model
from retrieval.store.health import problems
from tests.generated_data import bands_of, brute_force, save, scene, write_raster


@pytest.fixture(params=["embedded", "milvus"])
def opened(request):
    """Opens a collection on each back end in turn."""

    def open_collection(path):
        if uri := request.getfixturevalue("milvus") if request.param == "milvus" else None:
            publish(path, uri)
        return Collection.open(path, milvus=uri)

    return open_collection


@pytest.fixture
def collection(opened, sample_sky):
    with opened(sample_sky) as collection:
        yield collection


def ids(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize(
    ("text", "kind"),
    [("boats docked in a harbor", "harbor"), ("planes at an airport", "airport"), ("forest", "forest")],
)
def test_text_finds_its_kind_of_scene(collection, text, kind):
    assert all(kind in hit.path for hit in collection.search(text, k=5))


@pytest.mark.parametrize("target", ["images", "captions"])
def test_hits_equal_brute_force_and_k_above_the_count_gives_all(collection, sample_sky, target):
    [query] = load_scene_model(find_model(None, "scene")).embed_texts(["a river"])
    assert ids(collection.search("a river", k=10**20, target=target)) == brute_force(sample_sky, query, target)


def test_an_image_finds_itself_and_fitting_captions(collection, sample):
    image = next((sample / "images").glob("*harbor*"))
    [best] = collection.search(image=image, k=1)
    assert (best.path, best.score) == (f"images/{image.name}", pytest.approx(1, abs=1e-3))
    assert ids(collection.search(like=best.id, k=3)) == ids(collection.search(image=image.read_bytes(), k=3))
    assert all("harbor" in hit.path for hit in collection.search(image=image, target="captions", k=5))


def test_pages_neither_repeat_nor_skip(collection):
    pages = [collection.search("cars", k=37, offset=start, target="captions") for start in range(0, 555, 37)]
    assert [hit for page in pages for hit in page] == collection.search("cars", k=555, target="captions")


def test_not_terms_and_unliked_hits_push_away(collection):
    def rivers(**refinement):
        return sum("river" in hit.path for hit in collection.search("a river or a harbor", **refinement))

    river = collection.search("a river", k=1)[0]
    assert rivers(not_texts="boats in a harbor") > rivers(not_texts="river")
    assert rivers(like=river.id) > rivers(unlike=river.id)
    assert river.id not in ids(collection.search("a river", k=200, unlike=river.id))


def test_unknown_words_are_reported_and_change_nothing(collection):
    plain, odd = collection.answer([Query("boats"), Query("boats qqqq")])
    assert ids(odd.hits) == ids(plain.hits)
    assert odd.unknown_words == {"qqqq": []}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": "the qqqq"}, "knows no word"),
        ({"text": " "}, "Give some text"),
        ({"text": "x" * 2001}, "over the limit"),
        ({"text": "road", "k": 0}, "at least 1"),
        ({"text": "road", "target": "regions"}, "--regions"),
        ({"text": "road", "bbox": "1,2,3"}, "west,south,east,north"),
        ({"text": "road", "after": "01/02/2024"}, "2024-05-31"),
        ({"text": "road", "min_size": 20}, "filters regions"),
        ({"text": "road", "label": "car"}, "has no regions"),
        ({"like": 10**9}, "no id"),
        ({"like": 1, "box": (0, 0, 999, 9)}, "not inside"),
        ({"image": b"<html>"}, "not a JPEG"),
    ],
)
def test_a_bad_query_says_what_is_wrong(collection, arguments, message):
    with pytest.raises(SkyseekError, match=message):
        collection.search(**arguments)


def test_filters_hold_and_still_fill_the_page(collection):
    everything = collection.search("boats", k=999)
    for pattern in ("*FOREST*", "images/drawn_forest_*.jpg"):
        assert collection.search("boats", k=4, path=pattern) == [hit for hit in everything if "forest" in hit.path][:4]
    assert len(collection.search("boats", k=999, path="images")) == 110
    assert len(collection.search("boats", k=999, split="test", target="captions")) == 55


def test_rows_that_lack_a_filtered_field_are_counted(folder, sky, opened):
    for day in ("2020-01-01", "2021-06-05", "2022-01-01"):
        write_raster(folder / f"{day}.tif", bands_of(scene()), tags={"ACQUISITION_DATE": day})
    save(folder / "undated.jpg")
    build(folder, sky)
    with opened(sky) as collection:
        [answer] = collection.answer([Query("road", filter=Filter(after="2021-06-05", before="2021-12-31"))])
    assert [hit.path for hit in answer.hits] == ["2021-06-05.tif"]
    assert answer.notices[0] == "The filter left out 1 of the images for having no acquisition date."


def test_a_bbox_keeps_exactly_the_tiles_that_touch_it(mosaic, opened):
    with opened(mosaic[2]) as collection:
        tiles = collection.search("road", k=999)
        west, south, east, north = box = tiles[7].bounds
        touching = {t.id for t in tiles if t.bounds[0] <= east and t.bounds[2] >= west}
        touching &= {t.id for t in tiles if t.bounds[1] <= north and t.bounds[3] >= south}
        assert set(ids(collection.search("road", k=999, bbox=box))) == touching != set(ids(tiles))


def test_a_place_filter_skips_whole_files_and_loses_no_image_at_their_edges(folder, sky, opened):
    noise = np.random.default_rng(0).integers(1, 255, (3, 64, 64), np.uint8)
    for column, row in product(range(3), repeat=2):
        grid = from_origin(10 + column, 50 + row, 1 / 64, 1 / 64)
        write_raster(folder / f"{column}{row}.tif", noise, crs="EPSG:4326", transform=grid)
    build(folder, sky)
    with opened(sky) as collection:
        for box, names in [
            ((10.2, 49.2, 10.4, 49.4), "00"),
            ((10.99, 50.2, 11.01, 50.4), "01 11"),
            ((12.5, 50.999, 14, 53), "21 22"),
            ((13.01, 49, 14, 52), ""),
        ]:
            assert sorted(hit.path[:2] for hit in collection.search("road", bbox=box)) == names.split()


def test_tiles_of_one_spot_do_not_crowd_the_results(mosaic, opened):
    _, cells, path = mosaic
    with opened(path) as collection:
        hits = collection.search("boats docked in a harbor", k=6)
    for one, other in combinations([hit.box for hit in hits], 2):
        assert max(0, 256 - abs(one[0] - other[0])) * max(0, 256 - abs(one[1] - other[1])) <= 0.2 * 256**2
    x, y = hits[0].box[0] + 128, hits[0].box[1] + 128
    assert [kind for kind, (x0, y0, x1, y1) in cells if x0 <= x < x1 and y0 <= y < y1] == ["harbor"]


def test_a_folder_without_captions_answers_with_marked_descriptions(folder, sky):
    save(folder / "a.jpg", kind="harbor", size=256)
    assert build(folder, sky)["captions"] == 0
    with Collection.open(sky) as collection:
        [hit] = collection.search(image=folder / "a.jpg", target="captions", k=1)
    assert (hit.builtin, hit.path) == (True, None)
    assert "harbor" in hit.caption


def test_a_collection_finds_imagery_that_moved(tmp_path):
    save(tmp_path / "old/data/a.jpg")
    build(tmp_path / "old/data", tmp_path / "old/a.sky")
    (tmp_path / "old").rename(tmp_path / "new")
    with Collection.open(tmp_path / "new/a.sky") as collection:
        assert collection.search(like=1, box=(0, 0, 50, 50))
    (tmp_path / "new/data").rename(tmp_path / "elsewhere")
    with Collection.open(tmp_path / "new/a.sky", folder=tmp_path / "elsewhere") as collection:
        assert collection.search(like=1, box=(0, 0, 50, 50))


def test_a_newer_format_is_refused(sample_sky, sky):
    shutil.copytree(sample_sky, sky)
    with closing(sqlite3.connect(sky / "skyseek.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SkyseekError, match=r"format 99.*Upgrade"):
        Collection.open(sky)


def test_a_stored_format_1_collection_opens_whole(sky):
    """Never remake this fixture: it stands for what users have on disk. Its model is a toy, for the CPU only."""
    shutil.copytree(Path(__file__).with_name("format-1.sky"), sky)
    with Collection.open(sky, "cpu") as collection:
        assert [collection.info()[key] for key in ("files", "images", "captions", "regions")] == [4, 15, 3, 0]
        assert [(hit.id, hit.path) for hit in collection.search("harbor", k=1, split="train")] == [(2, "harbor.jpg")]
        assert collection.search(image=save(sky / "q.jpg", 1, "forest"), k=1)[0].path == "forest.jpg"
        assert collection.search("harbor", k=1, bbox=(-180, -90, 180, 90))[0].box
        with collection.reading() as reader:
            assert problems(reader.catalog) == []


@pytest.mark.parametrize("target", ["images", "regions"])
def test_a_text_query_on_the_cpu_needs_neither_torch_nor_nltk(regions_sky, target):
    code = (
        "import sys; from retrieval import Collection;"
        "assert Collection.open(sys.argv[1], 'cpu').search('boats in a harbr', target=sys.argv[2]);"
        "assert not {'torch', 'nltk'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, regions_sky, target], check=True)
