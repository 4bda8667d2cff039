"""`index` of one file and of an image's URL."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from indexer import build
from indexer.datasets.dataset import Dataset
from retrieval import Collection, SkyseekError
from retrieval.remote import http
from tests.generated_data import bands_of, contents, difference, ids_by_path, save, scene, stored, write_raster
from tests.generated_imagery import shown
from tests.web_server import WebServer
from webui.app import create_app

SECRET = "not-a-real-signature"


@pytest.fixture
def server(folder, monkeypatch):
    monkeypatch.setattr(http, "FIRST_DELAY", 0.001)
    write_raster(folder / "vegas_2020-06-01.tif", np.tile(bands_of(scene()), (1, 2, 2)), driver="COG")
    with WebServer(folder) as running:
        running.image = f"{running.url}/vegas_2020-06-01.tif"
        yield running


def test_one_file_is_indexed_without_its_neighbours(folder, sky):
    save(folder / "b.jpg", 1)
    build(path := save(folder / "a.jpg"), sky)
    ids = ids_by_path(sky)
    assert list(ids) == ["a.jpg"]
    with Collection.open(sky) as collection:
        assert collection.search(like=ids["a.jpg"], box=(0, 0, 50, 50))[0].path == "a.jpg"
    with pytest.raises(SkyseekError, match="--prune"):
        build(path.with_name("b.jpg"), sky)
    build(folder, sky)
    assert ids.items() < ids_by_path(sky).items()


def test_a_url_gives_the_collection_that_the_file_does(server, folder, sky, tmp_path):
    build(server.image, sky, tile=64)
    build(folder, tmp_path / "local.sky", tile=64)
    assert contents(sky) == contents(tmp_path / "local.sky")
    with Collection.open(sky) as collection:
        assert {hit.date for hit in collection.search("road")} == {"2020-06-01"}


def test_a_rerun_reads_only_the_start_of_the_file_until_it_changes(server, folder, sky):
    build(server.image, sky)
    ids = set(stored(sky))
    server.requests.clear()
    build(server.image, sky)
    assert (set(stored(sky)), server.bytes_sent()) == (ids, 1024)
    write_raster(folder / "vegas_2020-06-01.tif", bands_of(scene(1)), driver="COG")
    build(server.image, sky)
    assert set(stored(sky)).isdisjoint(ids)


def test_another_image_of_the_same_name_does_not_replace_the_first_unasked(server, folder, sky):
    build(server.image, sky)
    write_raster(folder / "other/vegas_2020-06-01.tif", bands_of(scene(1)))
    with pytest.raises(SkyseekError, match="--prune"):
        build(f"{server.url}/other/vegas_2020-06-01.tif", sky)


def test_a_server_that_is_down_loses_nothing(server, sky):
    build(server.image, sky)
    before = contents(sky)
    server.stop()
    with pytest.raises(SkyseekError, match="cannot be reached"):
        build(server.image, sky, prune=True)
    assert contents(sky) == before
    server.start()


def test_thumbnails_and_the_map_come_from_the_url(server, folder, sky):
    build(server.image, sky, tile=0)
    with Collection.open(sky) as collection:
        [hit], client = collection.search("road"), create_app(collection).test_client()
        thumbnail = Image.open(io.BytesIO(client.get(f"/api/items/{hit.id}/thumbnail").data))
        assert difference(thumbnail, shown(folder / "vegas_2020-06-01.tif")) < 6
        assert Image.open(io.BytesIO(client.get("/api/map/16/33314/23535").data)).convert("RGBA").getbbox()


@pytest.mark.parametrize("kind", ["query", "password"])
def test_a_urls_secret_is_neither_stored_nor_logged(server, sky, caplog, kind):
    url = f"{server.image}?sig={SECRET}" if kind == "query" else server.image.replace("//", f"//me:{SECRET}@")
    server.fault = lambda request: not (request.query or "Authorization" in request.headers) and (403, {})
    facts = build(url, sky, tile=0)
    assert not any(SECRET.encode() in path.read_bytes() for path in sky.rglob("*.*"))
    assert SECRET not in f"{facts} {caplog.text}"
    [id] = stored(sky)
    with Collection.open(sky) as collection, pytest.raises(SkyseekError, match="403"):
        collection.search(like=id, box=(0, 0, 50, 50))
    with Collection.open(sky, folder=url) as collection:
        assert collection.search(like=id, box=(0, 0, 50, 50))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("{url}/absent.tif", {}, "404"),
        ("{url}/page.html", {}, "not a JPEG"),
        ("{url}/other.json", {}, "not a STAC"),
        ("{url}/clip.mp4", {}, "download it"),
        ("{url}/vegas_2020-06-01.tif", {"max_cloud": 10}, "narrow a STAC source"),
        ("{folder}", {"bbox": "1,2,3"}, "west,south,east,north"),
        ("ftp://127.0.0.1/a.tif", {}, "ftp:// is not supported"),
        ("http://[", {}, "not a valid URL"),
    ],
)
def test_a_source_that_cannot_be_indexed_is_refused_with_the_reason(server, folder, sky, source, options, message):
    (folder / "page.html").write_text("<html>")
    shutil.copy(folder / "page.html", folder / "clip.mp4")
    (folder / "other.json").write_text('{"a": 1}')
    with pytest.raises(SkyseekError, match=message):
        build(source.format(url=server.url, folder=folder), sky, **options)


def test_a_url_is_no_dataset_to_train_on(server):
    with pytest.raises(SkyseekError, match="only `index` takes a URL"):
        Dataset.read(server.image)
