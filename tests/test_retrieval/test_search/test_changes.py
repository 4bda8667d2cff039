"""Change search, on a drawn scene whose later date has another grid, other light, a cloud and nodata."""

import io
import json

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin

from indexer import build
from retrieval import Collection, SkyseekError
from retrieval.search import changes
from retrieval.search.tile_pairs import DatedTiles, pair_tiles
from tests.generated_data import bands_of, difference, scene, write_raster
from webui.app import create_app

CELL, SHIFT = 256, 70
KINDS = [["forest", "farmland", "forest", "farmland"], ["farmland", "forest", "farmland", "forest"]] * 2
EDITS = {("forest", "harbor"): (0, 2), ("farmland", "forest"): (2, 1)}
"""The row and column of each cell that changes."""


def middle(row, column):
    """In the later file's pixels."""
    return CELL * column + CELL // 2, CELL * row + CELL // 2


def holds(hit, point):
    return hit.box[0] - 64 <= point[0] < hit.box[2] + 64 and hit.box[1] - 64 <= point[1] < hit.box[3] + 64


def write_day(folder, day, pixels, shift=0):
    grid = from_origin(500_000 + shift / 2, 5_000_000 - shift / 2, 0.5, 0.5)
    bands = bands_of(pixels.astype(np.uint8))[:, shift:, shift:]
    write_raster(folder / f"{day}.tif", bands, tags={"ACQUISITION_DATE": day}, transform=grid, nodata=0)


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dates") / "scenes"
    cells = [[np.asarray(scene(row, kind, CELL), float) for kind in kinds] for row, kinds in enumerate(KINDS)]
    write_day(folder, "2020-06-01", np.vstack(list(map(np.hstack, cells))).clip(1), SHIFT)
    for (_, kind), (row, column) in EDITS.items():
        cells[row][column] = cells[row][column].copy()
        cells[row][column][40:-40, 40:-40] = np.asarray(scene(7, kind, CELL))[40:-40, 40:-40]
    edited = np.vstack(list(map(np.hstack, cells))).clip(1)
    write_day(folder, "2021-06-01", edited, 30)
    y, x = np.indices(edited.shape[:2])
    cloud = np.clip((150 - np.hypot(x - 820, y - 800)) / 50, 0, 1)[..., None]
    later = (1 - cloud) * (15 + 230 * (edited / 255) ** 0.8 * (1, 0.95, 0.88)) + cloud * 245
    write_day(folder, "2023-06-01", later * (y - x < 800)[..., None])
    build(folder, path := folder.with_name("a.sky"))
    return path


@pytest.fixture(scope="module")
def collection(dated):
    with Collection.open(dated) as opened:
        yield opened


def test_the_edits_come_first_once_each_and_not_the_cloud_or_nodata(collection):
    hits = collection.search(changed=True, k=99)
    assert all(any(holds(hit, middle(*cell)) for hit in hits[:2]) for cell in EDITS.values())
    unedited = [hit for hit in hits if not any(holds(hit, middle(*cell)) for cell in EDITS.values())]
    assert len(unedited) > 5
    assert max(hit.score for hit in unedited) < hits[1].score / 5
    assert {(hit.earlier_date, hit.date) for hit in hits[:2]} == {("2020-06-01", "2023-06-01")}
    assert collection.details(hits[0].earlier_id).item.path == "2020-06-01.tif"


@pytest.mark.parametrize(("was", "now"), EDITS)
def test_was_and_now_find_that_kind_of_change(skyseek, dated, collection, was, now):
    [hit] = collection.search(was=was, now=now, k=1)
    assert holds(hit, middle(*EDITS[was, now]))
    assert holds(collection.search(now=now, k=1)[0], middle(*EDITS[was, now]))
    printed = skyseek("search", dated, "--was", was, "--now", now, "-k", 1, "--format", "json").stdout
    assert json.loads(printed)[0]["earlier_id"] == hit.earlier_id


def test_the_date_filters_choose_the_two_dates(collection):
    [first] = collection.search(changed=True, before="2022-01-01", k=1)
    [second] = collection.search(changed=True, after="2021-01-01", k=1)
    assert (first.earlier_date, first.date, second.earlier_date) == ("2020-06-01", "2021-06-01", "2021-06-01")
    assert second.score < first.score / 5
    with pytest.raises(SkyseekError, match="two dates"):
        collection.search(changed=True, after="2022-01-01")


def test_a_place_filter_holds(collection):
    bbox = collection.search(path="2023*", k=1)[0].bounds
    passing = {hit.id for hit in collection.search(bbox=bbox, k=999)}
    assert set() < {hit.id for hit in collection.search(changed=True, bbox=bbox, k=999)} <= passing


def test_screening_finds_the_edits_and_pages_agree_across_tiers(collection, monkeypatch):
    monkeypatch.setattr(changes, "SMALL", 0)
    monkeypatch.setattr(changes, "TIER", 8)
    hits = collection.search(was="forest", now="harbor", k=99)
    assert holds(hits[0], middle(*EDITS["forest", "harbor"]))
    pages = [collection.search(was="forest", now="harbor", k=5, offset=start) for start in range(0, len(hits), 5)]
    assert [hit for page in pages for hit in page] == hits
    assert len({hit.id for hit in hits}) == len(hits)


def test_without_the_files_the_stored_vectors_rank_and_say_so(dated, tmp_path, caplog):
    with Collection.open(dated, folder=tmp_path) as collection:
        assert holds(collection.search(now="harbor", k=1)[0], middle(*EDITS["forest", "harbor"]))
    assert "stored vectors alone" in caplog.text


def test_http_and_crops_show_the_same_ground_on_both_dates(collection, tmp_path):
    client = create_app(collection).test_client()
    hits = client.get("/api/search?changed=true&before=2022-01-01&k=99").json["hits"]
    hit = next(hit for hit in hits if hit["score"] == 0 and min(hit["box"]) > SHIFT)
    later, earlier = (
        Image.open(io.BytesIO(client.get(f"/api/items/{hit['id']}/{route}").data))
        for route in ("thumbnail", f"earlier?earlier_id={hit['earlier_id']}")
    )
    assert difference(later, earlier) < 4
    paths = collection.crops(collection.search(changed=True, k=1), tmp_path)
    with rasterio.open(paths[0]) as new, rasterio.open(paths[1]) as old:
        assert (old.bounds, old.tags()["ACQUISITION_DATE"]) == (new.bounds, "2020-06-01")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": "road", "changed": True}, "takes no text"),
        ({"was": "forest", "target": "captions"}, "compares images"),
        ({"was": "qqqq"}, "knows no word"),
    ],
)
def test_a_bad_change_query_says_what_is_wrong(collection, arguments, message):
    with pytest.raises(SkyseekError, match=message):
        collection.search(**arguments)


def test_each_place_pairs_its_own_first_and_last_dates():
    def day(first_id, *wests):
        corners = [[(x, 0.01), (x, 0), (x + 0.01, 0), (x + 0.01, 0.01)] for x in wests]
        return DatedTiles(first_id + np.arange(len(wests)), np.array(corners))

    pairs = pair_tiles([day(10, 0, 179.994), day(20, 0.003, 5, 7), day(30, 0.002, 5.001, -179.9999)])
    assert set(zip(*pairs, strict=True)) == {(10, 30), (21, 31), (11, 32)}
