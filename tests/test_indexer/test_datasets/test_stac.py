import json
import re
import shlex
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from rasterio.transform import from_origin

from indexer import build
from indexer.datasets.sources import list_source
from indexer.datasets.stac.assets import choose_assets
from indexer.datasets.stac.narrowing import Narrowing
from retrieval import Collection, SkyseekError, limits
from retrieval.remote import http
from tests.generated_data import bands_of, contents, ids_by_path, scene, write_raster
from tests.generated_imagery import bands_shown, distinct_bands, footprint, shown
from tests.stac_server import COG, add_api, describe, write_collection, write_item
from tests.web_server import CUT, WebServer

SECRET = "not-a-real-signature"


@pytest.fixture
def items(folder):
    write_collection(folder / "collection.json", *(f"./{number}/item.json" for number in range(5)))
    write_collection(folder / "catalog.json", "collection.json", "catalog.json", relation="child")
    return [write_item(folder, number) for number in range(5)]


@pytest.fixture
def server(folder, items, monkeypatch):
    monkeypatch.setattr(http, "FIRST_DELAY", 0.001)
    with WebServer(folder) as running:
        add_api(running, items)
        yield running


def numbers(listing):
    return [int(path.removeprefix("scenes/scene-")) for path in listing.images]


def listed(source, **narrowing):
    return numbers(list_source(source, Narrowing(**narrowing)))


def rasters_requested(server):
    return {request.path for request in server.requests if request.path.endswith(".tif")}


SOURCES = ["collection.json", "catalog.json", "", "collections/scenes", "collections/scenes/items", "search?ids=a,b"]


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_source_lists_its_items_and_narrows_them(server, items, source):
    url = f"{server.url}/{source}"
    assert listed(url) == [0, 1, 2, 3, 4]
    assert listed(url, after="2023-02-01", before="2023-04-01") == [1, 2, 3]
    assert listed(url, max_cloud=20) == [0, 1, 2]
    assert listed(url, bbox=(*items[2]["bbox"][:2], *items[3]["bbox"][2:])) == [2, 3]
    assert not rasters_requested(server)


@pytest.mark.parametrize("method", ["POST", "GET", None])
def test_an_api_is_asked_to_narrow_its_answer(server, items, method):
    add_api(server, items, method)
    assert listed(f"{server.url}/collections/scenes", bbox=(2, 45, 4, 46), after="2023-02-01", max_cloud=30) == [
        1,
        2,
        3,
    ]
    first = next(request for request in server.requests if request.path.endswith(("search", "items")))
    asked = first.body or first.query
    assert (first.method, asked["datetime"]) == (method or "GET", "2023-02-01T00:00:00Z/..")
    assert asked["bbox"] in ([2, 45, 4, 46], "2.0,45.0,4.0,46.0")
    if method == "POST":
        assert (asked["collections"], asked["query"]) == (["scenes"], {"eo:cloud_cover": {"lte": 30}})


@pytest.mark.parametrize("fault", [(429, {"Retry-After": 0}), (502, {}), CUT])
def test_paging_survives_a_temporary_failure_of_each_request(server, fault):
    server.fault = lambda _: len(server.requests) % 2 and fault
    assert listed(f"{server.url}/collections/scenes") == [0, 1, 2, 3, 4]


def test_an_item_is_indexed_with_its_date_and_place_and_can_be_read_again(server, items, sky):
    build(f"{server.url}/3/item.json", sky)
    with Collection.open(sky) as collection:
        [hit] = collection.search("road")
        assert (hit.path, hit.date, hit.bounds) == ("scenes/scene-3", "2023-04-01", pytest.approx(items[3]["bbox"]))
        assert collection.search(like=hit.id, box=(0, 0, 96, 96))[0].score > 0.999


def test_a_rerun_keeps_the_narrowing_and_fetches_only_new_items(server, items, folder, sky, skyseek):
    skyseek("index", server.url, "-o", sky, "--after", "2023-04-01", "--max-cloud", 50)
    ids = ids_by_path(sky)
    assert list(ids) == ["scenes/scene-3", "scenes/scene-4"]
    items += [write_item(folder, 5), write_item(folder, 6)]
    server.requests.clear()
    skyseek("index", server.url, "-o", sky)
    assert rasters_requested(server) == {"/5/visual.tif"}
    assert ids.items() < ids_by_path(sky).items()


def test_only_the_tiles_in_the_box_are_fetched(server, folder, sky):
    noise = np.random.default_rng(0).integers(1, 256, (3, 2048, 2048), np.uint8)
    describe(path := write_raster(folder / "big/a.tif", noise, driver="COG", blocksize=256, compress="none"), 0)
    bbox = footprint(path, (1000, 1000, 1050, 1050)).bounds
    build(f"{server.url}/big/item.json", sky, bbox=bbox, tile=256)
    with Collection.open(sky) as collection:
        tiles = [shapely.box(*hit.bounds) for hit in collection.search("road", k=200)]
    assert all(tile.intersects(shapely.box(*bbox)) for tile in tiles)
    assert shapely.union_all(tiles).covers(shapely.box(*bbox))
    assert server.bytes_sent(".tif") < noise.size / 4


@pytest.mark.parametrize("broken", ["the second page", "one item", "everything"])
def test_a_source_that_cannot_be_listed_in_full_loses_nothing(server, sky, broken):
    url = f"{server.url}/{'collection.json' if broken == 'one item' else 'search'}"
    build(url, sky)
    before = contents(sky)
    server.fault = lambda request: (
        (broken == "everything" or "token" in request.query or "/2/" in request.path) and (503, {})
    )
    if broken == "one item":
        assert any("503" in entry["reason"] for entry in build(url, sky, prune=True)["skipped"])
    else:
        with pytest.raises(SkyseekError, match="503"):
            build(url, sky, prune=True)
    assert contents(sky) == before
    server.fault = lambda _: None
    with Collection.open(sky) as collection:
        assert collection.search(like=ids_by_path(sky)["scenes/scene-2"], box=(0, 0, 50, 50))


def test_an_asset_that_fails_is_listed_and_tried_again(server, sky):
    server.fault = lambda request: request.path == "/1/visual.tif" and (503, {})
    assert [entry["path"] for entry in build(server.url, sky)["skipped"]] == ["scenes/scene-1"]
    server.fault = lambda _: None
    assert (build(server.url, sky)["skipped"], len(ids_by_path(sky))) == ([], 5)


@pytest.mark.parametrize("href", ["file://{path}", "FILE:{path}", "vrt://{path}", "gs://bucket/a.tif"])
def test_a_remote_catalogue_may_not_name_a_local_file(server, folder, href):
    write_item(folder, 1, assets={"visual": {"href": href.format(path=folder / "0/visual.tif"), "type": COG}})
    write_collection(folder / "collection.json", "0/item.json", "1/item.json", href.format(path=folder / "2/item.json"))
    listing = list_source(f"{server.url}/collection.json", Narrowing())
    assert numbers(listing) == [0]
    assert "only http(s) and s3" in listing.unreadable["scenes/scene-1"]


def test_a_path_in_a_remote_catalogue_is_one_on_its_server(server, folder, sky):
    write_item(folder, 1, assets={"visual": {"href": str(folder / "0/visual.tif")}})
    with pytest.raises(SkyseekError, match="404"):
        build(f"{server.url}/1/item.json", sky)


def test_a_local_catalogue_gives_what_the_served_one_does(server, folder, sky, tmp_path):
    build(folder / "catalog.json", sky)
    assert not server.requests
    build(f"{server.url}/catalog.json", tmp_path / "remote.sky")
    assert contents(sky) == contents(tmp_path / "remote.sky")


def test_signed_assets_are_not_stored_and_are_signed_again_by_their_item(server, folder, sky):
    def sign(signature):
        write_item(folder, 0, assets={"visual": {"href": f"visual.tif?sig={signature}"}})
        server.fault = lambda request: (
            request.path.endswith(".tif") and request.query != {"sig": signature} and (403, {})
        )

    sign(SECRET)
    build(f"{server.url}/0/item.json", sky)
    assert not any(SECRET.encode() in path.read_bytes() for path in sky.rglob("*.*"))
    ids = ids_by_path(sky)
    sign("a-later-signature")
    build(f"{server.url}/0/item.json", sky)
    assert ids_by_path(sky) == ids
    with Collection.open(sky) as collection:
        assert collection.search(like=ids["scenes/scene-0"], box=(0, 0, 50, 50))


@pytest.mark.parametrize(("bands", "expected"), [(None, ["B04", "B03", "B02"]), ([8, 4, 3], ["B08", "B04", "B03"])])
def test_an_asset_for_each_band_is_shown_in_colour(server, folder, bands, expected):
    planes, assets = distinct_bands(["B02", "B03", "B04", "B08"]), {}
    for (name, plane), colour in zip(planes.items(), ["blue", "green", "red", "nir"], strict=True):
        path = write_raster(folder / f"bands/{name}.tif", plane[None], driver="COG")
        assets[colour] = {"href": path.name, "type": COG, "eo:bands": [{"name": name, "common_name": colour}]}
    describe(path, 0, assets=assets)
    root = list_source(f"{server.url}/bands/item.json", Narrowing(), bands).root
    assert bands_shown(shown(root / "scenes/scene-0", bands), planes) == expected


def test_the_band_order_that_an_item_states_is_followed(server, folder):
    path = write_raster(folder / "stack/a.tif", bands_of(scene())[::-1])
    describe(
        path,
        0,
        assets={"data": {"href": "a.tif", "bands": [{"eo:common_name": name} for name in ("blue", "green", "red")]}},
    )
    assert np.array_equal(
        shown(list_source(f"{server.url}/stack/item.json", Narrowing()).root / "scenes/scene-0"), scene()
    )


@pytest.mark.parametrize(
    ("assets", "expected"),
    [
        (
            {"visual-jp2": "s3://b/TCI.jp2", "red": "r.tif", "green": "g.tif", "blue": "b.tif", "visual": "v.tif"},
            ["v.tif"],
        ),
        ({"TCI_60m": "60.jp2", "TCI_10m": "10.jp2", "B04_10m": "4.jp2"}, ["10.jp2"]),
        ({"B02": "2.tif", "B03": "3.tif", "B04": "4.tif", "SCL": "s.tif"}, ["4.tif", "3.tif", "2.tif"]),
        ({"thumbnail": "t.jpg", "cloud-mask": "c.tif", "metadata": "m.xml", "image": "i.tif"}, ["i.tif"]),
        ({"vv": "vv.tif", "vh": "vh.tif"}, ["vv.tif"]),
        ({"thumbnail": "t.jpg", "metadata": "m.xml"}, None),
    ],
)
def test_the_assets_that_show_true_colour_are_chosen(assets, expected):
    item = {"id": "a", "properties": {}, "assets": {key: {"href": href} for key, href in assets.items()}}
    if expected:
        assert [asset["href"] for asset in choose_assets(item, None).assets] == expected
    else:
        with pytest.raises(LookupError, match="no true-colour asset"):
            choose_assets(item, None)


@pytest.mark.parametrize(
    "damage",
    [
        *[{"assets": None}, {"assets": {"visual": {}}}, {"assets": {"visual": {"href": 3}}}, {"properties": []}],
        *[{"properties": {"datetime": "soon"}}, {"geometry": {"type": "Polygon", "coordinates": [[[1]]]}}],
    ],
    ids=json.dumps,
)
def test_one_malformed_item_costs_only_itself(server, items, damage):
    items[1] |= damage
    listing = list_source(server.url, Narrowing(bbox=(2, 45, 4, 46)))
    assert (numbers(listing), list(listing.unreadable)) == ([0, 2, 3, 4], ["scenes/scene-1"])


def test_an_id_cannot_leave_its_root_or_hide_another_item(server, items):
    items[0]["id"], items[1]["id"] = "../../a", "../../a"
    items[1]["assets"] = {"visual": {"href": f"{server.url}/1/visual.tif"}}
    first, second = list(list_source(server.url, Narrowing()).images)[:2]
    assert (first, second.partition("~")[0]) == ("scenes/a", "scenes/a")


def test_endless_or_empty_answers_are_refused(server, items, monkeypatch):
    with pytest.raises(SkyseekError, match="no STAC items that match"):
        listed(server.url, after="2024-01-01")
    monkeypatch.setattr(limits, "STAC_ITEMS", 4)
    with pytest.raises(SkyseekError, match="over 4 items"):
        listed(server.url)
    server.routes["/search"] = lambda _: {"features": items[:1], "links": [{"rel": "next", "href": "search?page=2"}]}
    with pytest.raises(SkyseekError, match="loop"):
        listed(server.url)


def test_the_docs_steps_lead_from_a_search_to_a_layer(server, items, folder, tmp_path, monkeypatch, skyseek):
    """The item is laid out as a Sentinel-2 one is, and the public address in the docs is replaced by the stand-in's."""
    place = {"crs": "EPSG:32633", "transform": from_origin(290_000, 5_035_000, 10, 10), "driver": "COG"}
    path = write_raster(folder / "9/TCI.tif", np.tile(bands_of(scene(kind="harbor")), (1, 3, 3)), **place)
    assets = {key: {"href": f"{server.url}/9/{key}.tif", "type": COG} for key in ("red", "green", "blue", "scl")}
    assets["visual"] = {"href": f"{server.url}/9/TCI.tif", "type": COG, "roles": ["visual"]}
    items.append(describe(path, 9, assets=assets, properties={"datetime": "2024-06-15T10:18:07Z", "eo:cloud_cover": 3}))
    docs = (Path(__file__).parents[3] / "docs/sources.md").read_text().replace("\\\n", " ")
    docs = re.sub(r"https://\S+", f"{server.url}/collections/scenes", docs)
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"^skyseek ([^>\n]*)", docs, re.M):
        printed = skyseek(*shlex.split(command)).stdout
    Path("layer.geojson").write_text(printed)
    about, _, shapes, fields = pyogrio.raw.read("layer.geojson")
    assert len(shapes) > 10
    assert shapely.box(12.2, 45.3, 12.5, 45.5).covers(shapely.from_wkb(shapes)).all()
    assert {str(day) for day in fields[list(about["fields"]).index("date")]} == {"2024-06-15"}
