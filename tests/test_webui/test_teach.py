import shutil

import pytest

from retrieval import Collection
from webui.app import create_app


@pytest.fixture
def opened(sample_sky, sky):
    with Collection.open(shutil.copytree(sample_sky, sky), "cpu") as collection:
        yield collection


def test_http_teaches_what_python_then_sees(opened):
    client = create_app(opened).test_client()
    before = client.get("/api/health").json["generation"]
    hits = client.post("/api/teach", json={"name": "Woods", "q": "a forest"}).json["hits"]
    answer = client.post("/api/teach", json={"name": "woods", "yes": [hits[0]["id"]], "no": [hits[1]["id"]], "k": 3})
    assert [hit["id"] for hit in answer.json["hits"]] == [hit.id for hit in opened.teach("woods", k=3).hits]
    assert client.get("/api/teach").json["classes"] == [answer.json["taught"]]
    overview = client.get("/api/collection").json
    assert before != overview["generation"] == answer.headers["Skyseek-Generation"]
    assert overview["taught"] == [{"name": "woods", "target": "images"}]
    listed = client.get("/api/search?label=woods&k=1000").json["hits"]
    assert (listed[0]["id"], listed[0]["probability"]) == (hits[0]["id"], 1)
    assert len(listed) == overview["class_counts"]["woods"] == answer.json["taught"]["members"]
    assert client.post("/api/teach", json={"name": "other", "delete": True}).status_code == 404
    assert client.post("/api/teach", json={"name": "woods", "from": "a.sky"}).status_code == 400


@pytest.mark.parametrize(
    ("read_only", "headers"),
    [(True, {}), (False, {"Origin": "https://other.example"}), (False, {"Sec-Fetch-Site": "cross-site"})],
)
def test_a_read_only_server_and_another_site_cannot_change_a_class(opened, read_only, headers):
    opened.teach("woods", "a forest")
    client = create_app(opened, read_only=read_only).test_client()
    assert client.post("/api/teach", json={"name": "woods", "delete": True}, headers=headers).status_code == 403
    assert [one["name"] for one in client.get("/api/teach").json["classes"]] == ["woods"]
