import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import s3fs

from indexer import build
from indexer.datasets.walk import walk
from retrieval import Collection, SkyseekError
from retrieval.location import locate
from tests.generated_data import contents, save, write_captions, write_raster
from tests.generated_imagery import RGB, footprint, write_world_file
from tests.servers import server
from tests.stac_server import write_collection, write_item
from tests.web_server import WebServer

SECRET = "not-a-real-secret"


@pytest.fixture
def bucket(monkeypatch):
    with server("moto_server") as address:
        settings = {"ENDPOINT_URL": address, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": SECRET}
        for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        (files := s3fs.S3FileSystem()).mkdir("imagery")
        yield files


def test_a_bucket_gives_the_collection_that_a_disk_does(bucket, folder, sky, mosaic, tmp_path):
    # A listing's first page holds 1,000 objects, so the images come on the second.
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.pipe(f"imagery/may/0-notes/{n}.log", b""), range(1000)))
    write_captions(folder, {save(folder / f"a b/机场{n}.jpg", n).name: [f"{n} roads"] for n in range(12)})
    shutil.copy(mosaic[0], folder)
    (folder / "bad.jpg").write_text("<html>")
    bucket.put(f"{folder}/", "imagery/may/", recursive=True)
    remote, local = build("s3://imagery/may", sky), build(folder, tmp_path / "local.sky")
    assert remote | {"folder": ""} == local | {"folder": ""}
    assert contents(sky) == contents(tmp_path / "local.sky")
    assert not any(SECRET.encode() in path.read_bytes() for path in sky.rglob("*.*"))

    bucket.rm("imagery/may/a b/机场0.jpg")
    assert build("s3://imagery/may/", sky)["files"] == local["files"] - 1
    with Collection.open(sky) as collection:
        [tile] = collection.search("harbor", path="mosaic.tif", k=1)
        assert collection.search(like=tile.id, box=tile.box, k=1)[0].id == tile.id


@pytest.mark.parametrize(
    ("address", "message"), [("s3://absent/x", "absent"), ("s3://key:secret@imagery", "Credentials")]
)
def test_a_bad_address_is_refused(bucket, sky, address, message):
    with pytest.raises(SkyseekError, match=message):
        build(address, sky)


def test_one_object_is_listed_alone_and_sidecars_give_a_place(bucket, folder):
    for name, world in (("a.jpg", "a.jgw"), ("b.tif", "b.tfw")):
        save(folder / name)
        write_world_file(folder / world)
    bucket.put(f"{folder}/", "imagery/june/", recursive=True)
    listing = walk(locate("s3://imagery/june/b.tif"))
    assert (str(listing.root), list(listing.images)) == ("s3://imagery/june", ["b.tif"])
    for name in ("a.jpg", "b.tif"):
        assert footprint(listing.root / name) == footprint(folder / name) is not None


class OneImageBucket(WebServer):
    """The little of S3 that reading s3://open/a.tif takes. Unlike moto, it shows how each request was signed."""

    def answer(self, request):
        if "list-type" not in request.query:
            return super().answer(request)
        size = (self.folder / "open/a.tif").stat().st_size
        entry = f"<Contents><Key>a.tif</Key><Size>{size}</Size><ETag>1</ETag></Contents>"
        is_listed = "a.tif".startswith(request.query.get("prefix", ""))
        return 200, {}, f"<ListBucketResult>{entry * is_listed}</ListBucketResult>".encode()


@pytest.fixture
def open_bucket(folder, monkeypatch):
    write_raster(folder / "open/a.tif", RGB)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with OneImageBucket(folder) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, str(folder / "absent"))
        s3fs.S3FileSystem.clear_instance_cache()
        yield running


KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": SECRET}


@pytest.mark.parametrize(
    ("settings", "is_signed", "payer"),
    [
        ({}, False, None),
        (KEYS | {"AWS_NO_SIGN_REQUEST": "YES"}, False, None),
        (KEYS, True, None),
        (KEYS | {"AWS_REQUEST_PAYER": "requester"}, True, "requester"),
    ],
    ids=["no credentials", "anonymous by choice", "credentials", "requester pays"],
)
def test_every_request_is_signed_and_paid_for_as_the_user_chose(
    open_bucket, sky, monkeypatch, settings, is_signed, payer
):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert build("s3://open", sky)["files"] == 1
    sent = {("Authorization" in one.headers, one.headers.get("x-amz-request-payer")) for one in open_bucket.requests}
    assert sent == {(is_signed, payer)}


def test_a_refusal_names_the_two_settings(open_bucket, sky):
    open_bucket.fault = lambda _: (403, {})
    with pytest.raises(SkyseekError, match=r"AWS_NO_SIGN_REQUEST.*AWS_REQUEST_PAYER"):
        build("s3://open", sky)


def test_a_stac_catalogue_in_a_bucket_is_indexed_but_for_an_item_with_a_bad_address(bucket, folder, sky):
    write_item(folder, 0)
    write_item(folder, 1, assets={"visual": {"href": "s3://no such bucket/a.tif"}})
    write_collection(folder / "collection.json", "./0/item.json", "1/item.json")
    bucket.put(f"{folder}/", "imagery/stac/", recursive=True)
    facts = build("s3://imagery/stac/collection.json", sky)
    assert (facts["files"], [entry["path"] for entry in facts["skipped"]]) == (1, ["scenes/scene-1"])
