"""Pictures for the browser. A request names an id or a map tile, never a file."""

import base64
import hashlib
import io
from collections.abc import Callable
from typing import Any

from flask import Response, current_app, request
from PIL import Image

from retrieval import Hit
from retrieval.errors import ImageError
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import PixelBox
from retrieval.search.details import view_of
from retrieval.search.reader import Reader
from retrieval.store.items import read_item
from webui.api.errors import api_routes
from webui.api.schemas import ItemPath, Preview, TilePath, Upload, Version
from webui.map_tiles import placed_files, render_tile
from webui.service import service

THUMBNAIL, FULL = 384, 1600
PICTURE: dict[Any, Any] = {200: {"content": {"image/*": {}}}, 304: {}}

routes = api_routes("pictures")


@routes.get("/items/<id>/thumbnail", responses=PICTURE)
def thumbnail(path: ItemPath, query: Version) -> Response:
    """An image, tile or object, small"""
    with service().collection.reading() as reader:
        item = read_item(reader.catalog, path.id)
        return _item_picture(reader, item, item.box, THUMBNAIL, query)


@routes.get("/items/<id>/image", responses=PICTURE)
def image(path: ItemPath, query: Version) -> Response:
    """An item in its surroundings: the `view` of its details"""
    with service().collection.reading() as reader:
        item = read_item(reader.catalog, path.id)
        return _item_picture(reader, item, view_of(reader.catalog, item), FULL, query)


@routes.get("/map/<z>/<x>/<y>", responses=PICTURE)
def map_tile(path: TilePath, query: Version) -> Response:
    """The collection's own imagery as a web map tile"""
    with service().collection.reading() as reader:
        files = service().fact(reader, placed_files)
        key = (reader.snapshot.generation, path.z, path.x, path.y)
        return _cached(key, lambda: render_tile(reader.snapshot, files, path.z, path.x, path.y), query)


@routes.post("/preview", responses={200: Preview})
def preview(form: Upload) -> dict[str, Any]:
    """An uploaded image as the search reads it"""
    with service().collection.reading() as reader, open_image(form.image.read(), reader.snapshot.bands) as picture:
        data = _encoded(picture.preview(None, FULL))
        url = f"data:{_media_type(data)};base64,{base64.b64encode(data).decode()}"
        return {"url": url, "width": picture.width, "height": picture.height}


def _item_picture(reader: Reader, item: Hit, box: PixelBox | None, longest: int, version: Version) -> Response:
    def render() -> Image.Image:
        with reader.snapshot.picture_of(item) as picture:
            return picture.preview(box, longest)

    stamp = reader.catalog.value("SELECT stamp FROM files WHERE path = ?", item.path)
    try:
        if item.path:
            return _cached((item.path, stamp, item.time, box, longest, str(reader.snapshot.bands)), render, version)
    except ImageError:
        pass
    placeholder = current_app.send_static_file("missing.svg")
    placeholder.headers["Cache-Control"] = "no-store"
    return placeholder


def _cached(key: tuple[object, ...], render: Callable[[], Image.Image], version: Version) -> Response:
    tag = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    if request.if_none_match.contains(tag):
        response = Response(status=304)
    else:
        data = service().picture(tag, lambda: _encoded(render()))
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
