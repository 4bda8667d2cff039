import io
import shutil

import numpy as np
import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rasterio.transform import from_origin
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from indexer import build
from retrieval import Collection, limits
from tests.generated_data import bands_of, difference, save, scene, write_raster
from webui.app import create_app


@pytest.fixture
def client(collection):
    return create_app(collection).test_client()


def client_of(path, **options):
    return create_app(Collection.open(path), **options).test_client()


def decoded(response):
    return Image.open(io.BytesIO(response.data))


def test_search_answers_what_python_does(client, collection):
    hits = client.get("/api/search?q=boats&in=captions&k=3&offset=1&not=trees&split=train").json["hits"]
    assert hits == [
        hit.as_json()
        for hit in collection.search("boats", 3, target="captions", offset=1, not_texts="trees", split="train")
    ]


def test_an_upload_takes_parameters_in_the_address_or_the_form(client, collection, sample):
    image = next((sample / "images").iterdir())
    expected = [hit.id for hit in collection.search(image=image, target="captions", k=2)]
    for address, fields in (("?in=captions&k=2", {}), ("", {"in": "captions", "k": 2})):
        answer = client.post(f"/api/search{address}", data={"image": (io.BytesIO(image.read_bytes()), "a"), **fields})
        assert [hit["id"] for hit in answer.json["hits"]] == expected


def test_a_batch_keeps_its_order_past_a_query_with_no_known_word(client):
    queries = [{"q": "forest", "k": 1}, {"q": "qqqq"}, {"like": [1], "in": "captions", "k": 2}]
    first, second, third = client.post("/api/batch", json={"queries": queries}).json["results"]
    assert "forest" in first["hits"][0]["path"]
    assert (second["hits"], list(second["unknown_words"])) == ([], ["qqqq"])
    assert [hit["target"] for hit in third["hits"]] == ["captions"] * 2


@pytest.mark.parametrize(
    ("address", "status", "field"),
    [
        ("search", 400, "q"),
        ("search?q=qqqq", 400, "q"),
        ("search?q=road&k=0", 400, "k"),
        ("search?q=road&k=many", 400, "k"),
        ("search?q=road&in=tables", 400, "in"),
        ("search?q=road&in=regions", 400, "in"),
        ("search?q=road&bbox=nan,0,1,1", 400, "bbox"),
        ("search?q=road&after=May", 400, "after"),
        ("search?q=road&colour=red", 400, "colour"),
        ("search?like=999999", 404, "like"),
        ("items/999999/thumbnail", 404, "id"),
        ("items/a.jpg/thumbnail", 400, "id"),
        ("absent", 404, None),
    ],
)
def test_a_bad_request_names_its_field(client, address, status, field):
    response = client.get(f"/api/{address}")
    assert (response.status_code, response.json["error"]["field"]) == (status, field)


def test_an_upload_must_be_a_plain_image_within_the_limits(client, monkeypatch, tmp_path):
    def refusal(data):
        response = client.post("/api/search", data={"image": (io.BytesIO(data), "a.jpg")})
        assert response.json["error"]["field"] == "image"
        return response.status_code, response.json["error"]["message"]

    assert "a VRT file can name other files" in refusal(b'<VRTDataset rasterXSize="1" rasterYSize="1"/>')[1]
    assert refusal(bytes(limits.UPLOAD_BYTES + 1))[0] == 413
    monkeypatch.setattr(limits, "UPLOAD_PIXELS", 100)
    for name in ("a.png", "a.tif"):
        assert "over the limit" in refusal(save(tmp_path / name).read_bytes())[1]


def test_only_loopback_names_are_answered_without_a_token(client):
    assert client.get("/api/health", headers={"Host": "127.0.0.1:8000"}).json["status"] == "ok"
    assert client.get("/api/health", headers={"Host": "localhost.example:8000"}).status_code == 403
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_a_token_is_demanded_and_then_kept_in_a_cookie(sample_sky):
    client = client_of(sample_sky, token="sesame")
    assert [client.get(address).status_code for address in ("/", "/?token=é", "/api/items/1/image")] == [401] * 3
    assert client.get("/api/health", headers={"Authorization": "Bearer sesame"}).status_code == 200
    assert client.get("/?token=sesame&q=road").location == "./?q=road"
    assert client.get("/api/health").status_code == 200


def test_thumbnails_are_converted_cached_and_survive_a_lost_file(folder, sky):
    write_raster(folder / "a.tif", bands_of(scene()).clip(1))
    build(folder, sky)
    first = client_of(sky).get("/api/items/1/thumbnail")
    assert first.mimetype == "image/jpeg"
    assert difference(decoded(first), scene()) < 8
    assert (
        client_of(sky).get("/api/items/1/thumbnail", headers={"If-None-Match": first.headers["ETag"]}).status_code
        == 304
    )
    assert "immutable" in client_of(sky).get("/api/items/1/thumbnail?v=1").headers["Cache-Control"]
    shutil.rmtree(folder)
    assert client_of(sky).get("/api/items/1/thumbnail").mimetype == "image/svg+xml"


def test_a_running_server_sees_an_update(folder, sky):
    save(folder / "a.jpg", kind="forest")
    build(folder, sky)
    client = client_of(sky)
    assert client.get("/api/collection").json["images"] == 1
    save(folder / "b.jpg", kind="harbor")
    build(folder, sky)
    assert client.get("/api/collection").json["images"] == 2
    assert client.get("/api/search?q=boats").json["hits"][0]["path"] == "b.jpg"


def test_health_fails_when_the_collection_is_gone_or_damaged(folder, sky):
    save(folder / "a.jpg")
    build(folder, sky)
    client = client_of(sky)
    assert client.get("/api/health").status_code == 200
    with next(sky.glob("data/images-*.h5")).open("rb+") as file:
        file.seek(-64, 2)
        file.write(b"\xff" * 64)
    assert [client.get(f"/api/{route}").status_code for route in ("search?q=road", "health")] == [503, 503]
    shutil.rmtree(sky)
    assert "does not exist" in client.get("/api/health").json["error"]["message"]


@pytest.mark.parametrize("depth", [500, 100_000])
def test_deeply_nested_json_is_a_bad_request(client, depth):
    deep = "[" * depth + "]" * depth
    assert client.post("/api/batch", data=f'{{"queries": {deep}}}', content_type="application/json").status_code == 400
    within = f'{{"type": "Polygon", "coordinates": {deep}}}'
    assert client.post("/api/search", data={"q": "road", "within": within}).json["error"]["field"] == "within"


def test_within_never_names_a_file_on_the_server(client, tmp_path):
    (path := tmp_path / "a.geojson").write_text('{"type": "Point", "coordinates": [1, 2]}')
    assert client.get("/api/search", query_string={"within": path.read_text()}).status_code == 200
    assert client.post("/api/search", data={"within": path.read_text()}).status_code == 200
    for within in (str(path), f'"{path}"'):
        assert client.get("/api/search", query_string={"within": within}).json["error"]["field"] == "within"


def test_the_heat_map_is_warm_where_the_query_is(folder, sky):
    Image.fromarray(np.hstack([np.asarray(scene(0, kind, 256))[:, 64:192] for kind in ("forest", "harbor")])).save(
        folder / "a.png"
    )
    build(folder, sky)
    for text, warmer in (("forest", 0), ("boats in a harbor", 1)):
        halves = np.hsplit(np.array(client_of(sky).get(f"/api/items/1/heat?q={text}").json["cells"]), 2)
        assert halves[warmer].mean() > halves[1 - warmer].mean()


def test_a_map_tile_shows_the_imagery_in_its_place(folder, sky):
    side = 2 * np.pi * 6378137 / 2**18
    write_raster(
        folder / "a.tif",
        bands_of(scene(size=256)).clip(1),
        crs="EPSG:3857",
        transform=from_origin(0, 0, *[side / 256] * 2),
    )
    build(folder, sky)
    assert difference(decoded(client_of(sky).get(f"/api/map/18/{2**17}/{2**17}")), scene(size=256)) < 4
    assert not np.any(decoded(client_of(sky).get(f"/api/map/18/{2**17 + 1}/{2**17}")))


@pytest.fixture(scope="module")
def api(regions_sky, tmp_path_factory):
    copy = shutil.copytree(regions_sky, tmp_path_factory.mktemp("api") / "a.sky")  # Some requests teach a class.
    with Collection.open(copy) as opened:
        yield schemathesis.openapi.from_wsgi("/api/openapi.json", create_app(opened))


@settings(max_examples=300)
@given(data=st.data())
def test_generated_requests_get_no_500_and_keep_to_the_schema(api, data):
    operation = data.draw(st.sampled_from([result.ok() for result in api.get_all_operations()]))
    conformance = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
    data.draw(operation.as_strategy()).call_and_validate(checks=[not_a_server_error, *conformance])
