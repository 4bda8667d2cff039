"""Images that are kept under an id."""

import io

from webui import service
from webui.app import create_app


def test_a_kept_image_searches_as_a_posted_one_until_newer_ones_push_it_out(collection, sample, monkeypatch):
    one, other = (path.read_bytes() for path in sorted((sample / "images").iterdir())[:2])
    monkeypatch.setattr(service, "UPLOAD_CACHE_BYTES", len(one) + len(other))
    client = create_app(collection).test_client()

    def post(route, data):
        return client.post(route, data={"image": (io.BytesIO(data), "a.jpg")})

    kept = post("/api/uploads", one).json
    assert (kept["width"], kept["height"]) == (256, 256)
    assert client.get(f"/api/search?upload={kept['id']}").json["hits"] == post("/api/search", one).json["hits"]
    assert post("/api/uploads", other[:900]).status_code == 400
    post("/api/uploads", other)
    expired = client.get(f"/api/search?upload={kept['id']}")
    assert (expired.status_code, expired.json["error"]["field"]) == (404, "upload")
