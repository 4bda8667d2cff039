import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import s3fs

from indexer import build
from retrieval import Collection, SkyseekError
from tests.generated_data import contents, save, write_captions
from tests.servers import server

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
