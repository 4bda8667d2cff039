"""Images for the browser. A request names an id or a map tile, never a file."""

import base64
import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import Response, current_app, request
from PIL import Image

from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from retrieval.search.details import surroundings
from retrieval.store.items import read_file
from webui.api.errors import api_routes
from webui.api.schemas import ItemPath, Preview, TilePath, Upload, Version
from webui.map_tiles import placed_files, render_tile
from webui.service import reading, service

THUMBNAIL, FULL = 384, 1600
IMAGE: dict[Any, Any] = {200: {"content": {"image/*": {}}}, 304: {}}

routes = api_routes("images")


@routes.get("/items/<id>/thumbnail", responses=IMAGE)
def thumbnail(path: ItemPath, query: Version) -> Response:
    """An image, tile or object, small"""
    return _item_image(path.id, THUMBNAIL, query, with_surroundings=False)


@routes.get("/items/<id>/image", responses=IMAGE)
def image(path: ItemPath, query: Version) -> Response:
    """An item in its surroundings: the `view` of its details"""
    return _item_image(path.id, FULL, query, with_surroundings=True)


@routes.get("/map/<z>/<x>/<y>", responses=IMAGE)
def map_tile(path: TilePath, query: Version) -> Response:
    """The collection's own imagery as a web map tile"""
    with reading() as reader:
        files = reader.snapshot.cached("placed files", lambda: placed_files(reader))
        key = (reader.snapshot.generation, path.z, path.x, path.y)
        return _cached(key, lambda: render_tile(reader.snapshot, files, path.z, path.x, path.y), query)


@routes.post("/preview", responses={200: Preview})
def preview(form: Upload) -> dict[str, Any]:
    """An uploaded image as the search reads it"""
    with reading() as reader, open_image(form.image.read(), reader.snapshot.bands) as source:
        data = _encoded(source.preview(None, FULL))
        url = f"data:{_media_type(data)};base64,{base64.b64encode(data).decode()}"
        return {"url": url, "width": source.width, "height": source.height}


def _item_image(id: int, longest: int, version: Version, with_surroundings: bool) -> Response:
    def render() -> Image.Image:
        with reader.snapshot.open_image(item) as source:
            return source.preview(box, longest)

    with reading() as reader, suppress(ImageError):
        item = reader.item(id)
        if file := read_file(reader.catalog, item.path):
            box = surroundings(item, file) if with_surroundings else item.box
            return _cached(
                (item.path, file.stamp, item.time, box, longest, str(reader.snapshot.bands)), render, version
            )
    placeholder = current_app.send_static_file("missing.svg")
    placeholder.headers["Cache-Control"] = "no-store"
    return placeholder


def _cached(key: tuple[object, ...], render: Callable[[], Image.Image], version: Version) -> Response:
    tag = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    if request.if_none_match.contains(tag):
        response = Response(status=304)
    else:
        data = service().cached_image(tag, lambda: _encoded(render()))
        response = Response(data, mimetype=_media_type(data))
    response.set_etag(tag)
    # Another collection on the same port has the same ids, so only a versioned address can be kept unasked.
    response.headers["Cache-Control"] = "private, max-age=31536000, immutable" if version.v else "private, no-cache"
    return response


def _encoded(image: Image.Image) -> bytes:
    if image.mode == "RGBA":
        image.save(file := io.BytesIO(), "PNG", compress_level=1)
    else:
        image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()


def _media_type(data: bytes) -> str:
    return "image/png" if data.startswith(b"\x89PNG") else "image/jpeg"
