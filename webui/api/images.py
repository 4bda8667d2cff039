"""Images for the browser. A request names an id, never a file."""

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flask import Response, current_app, request
from PIL import Image

from retrieval import Hit
from retrieval.errors import ImageError, QueryError
from retrieval.imagery.video import probe
from retrieval.search.details import surroundings
from retrieval.store.items import read_file, read_item
from webui.api.errors import api_routes
from webui.api.schemas import Earlier, ItemPath, Moment, Version, Video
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


@routes.get("/items/<id>/earlier", responses=IMAGE)
def earlier(path: ItemPath, query: Earlier) -> Response:
    """The ground of an item's thumbnail on an earlier date, on the same grid"""
    from retrieval.search.comparison import same_ground

    def render() -> Image.Image:
        with reader.snapshot.open_image(item) as new, reader.snapshot.open_image(other) as old:
            x0, y0, x1, y1 = box = item.box or new.box
            shrink = min(1, THUMBNAIL / max(x1 - x0, y1 - y0))
            return same_ground(old, new, box, (max(1, round((x1 - x0) * shrink)), max(1, round((y1 - y0) * shrink))))

    with reading() as reader, suppress(ImageError):
        item, other = reader.item(path.id), read_item(reader.catalog, query.earlier_id, "earlier_id")
        files = [read_file(reader.catalog, one.path) for one in (item, other)]
        return cached_response((*files, item.box, str(reader.snapshot.bands)), render, query)
    return _placeholder()


@routes.get("/items/<id>/frame", responses=IMAGE)
def frame(path: ItemPath, query: Moment) -> Response:
    """Like `image`, at another time in the item's video"""
    return _item_image(path.id, FULL, query, with_surroundings=True, time=query.time)


@routes.get("/items/<id>/video", responses={200: Video})
def video(path: ItemPath) -> dict[str, Any]:
    """The length of the item's video"""
    with reading() as reader:
        item = _in_video(reader.item(path.id))
        return {"duration": probe(reader.snapshot.path_of(str(item.path))).duration}


def _in_video(item: Hit) -> Hit:
    if item.time is None:
        raise QueryError(f"Id {item.id} is not from a video.", "id")
    return item


def _item_image(
    id: int, longest: int, version: Version, with_surroundings: bool, time: float | None = None
) -> Response:
    def render() -> Image.Image:
        with reader.snapshot.open_image(item) as source:
            return source.preview(box, longest)

    with reading() as reader, suppress(ImageError):
        item = reader.item(id) if time is None else replace(_in_video(reader.item(id)), time=time)
        if file := read_file(reader.catalog, item.path):
            box = surroundings(item, file) if with_surroundings else item.box
            return cached_response(
                (item.path, file.stamp, item.time, box, longest, str(reader.snapshot.bands)), render, version
            )
    return _placeholder()


def _placeholder() -> Response:
    placeholder = current_app.send_static_file("missing.svg")
    placeholder.headers["Cache-Control"] = "no-store"
    return placeholder


def cached_response(key: tuple[object, ...], render: Callable[[], Image.Image], version: Version) -> Response:
    tag = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
    if request.if_none_match.contains(tag):
        response = Response(status=304)
    else:
        if (data := service().images.get(tag)) is None:
            service().images.put(tag, data := encoded(render()))
        response = Response(data, mimetype=media_type(data))
    response.set_etag(tag)
    # Another collection on the same port has the same ids, so only a versioned address can be kept unasked.
    response.headers["Cache-Control"] = "private, max-age=31536000, immutable" if version.v else "private, no-cache"
    return response


def encoded(image: Image.Image) -> bytes:
    if image.mode == "RGBA":
        image.save(file := io.BytesIO(), "PNG", compress_level=1)
    else:
        image.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()


def media_type(data: bytes) -> str:
    return "image/png" if data.startswith(b"\x89PNG") else "image/jpeg"
