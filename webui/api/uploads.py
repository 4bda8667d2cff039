"""Images and areas that a user uploads. Each is kept for a while under an id, which an address can hold."""

import base64
import json
from typing import Any

from flask import Response
from pydantic import BaseModel, Field

from retrieval.areas import read_area
from retrieval.errors import QueryError
from retrieval.imagery.open import open_image
from retrieval.imagery.reader import ImageReader
from webui.api.errors import api_routes
from webui.api.images import FULL, IMAGE, cached_response, encoded, media_type
from webui.api.schemas import Area, AreaUpload, Parameters, Preview, Text, Upload, Version
from webui.service import reading, service

routes = api_routes("uploads")


class UploadPath(Parameters):
    id: Text


class UploadedImage(BaseModel):
    id: str = Field(description="For a search's `upload`.")
    width: int
    height: int


@routes.post("/uploads", responses={200: UploadedImage})
def upload_image(form: Upload) -> dict[str, Any]:
    """Keep an image to search with"""
    with _opened(data := form.image.read()) as image:
        image.preview(None, 64)  # A file whose pixels are damaged fails here, and not in each search.
        return {"id": service().keep_upload("upload", data), "width": image.width, "height": image.height}


@routes.get("/uploads/<id>", responses={200: UploadedImage})
def uploaded_size(path: UploadPath) -> dict[str, Any]:
    """The size of a kept image"""
    with _opened(service().upload("upload", path.id)) as image:
        return {"id": path.id, "width": image.width, "height": image.height}


@routes.get("/uploads/<id>/image", responses=IMAGE)
def uploaded_image(path: UploadPath, query: Version) -> Response:
    """A kept image as the search reads it"""
    with _opened(service().upload("upload", path.id)) as image:
        return cached_response(("upload", path.id), lambda: image.preview(None, FULL), query)


@routes.post("/preview", responses={200: Preview})
def preview(form: Upload) -> dict[str, Any]:
    """An image as the search reads it, without keeping it"""
    with _opened(form.image.read()) as image:
        data = encoded(image.preview(None, FULL))
        url = f"data:{media_type(data)};base64,{base64.b64encode(data).decode()}"
        return {"url": url, "width": image.width, "height": image.height}


@routes.post("/area", responses={200: Area})
def upload_area(form: AreaUpload) -> dict[str, Any]:
    """A GeoJSON, GeoPackage or zipped Shapefile as one geometry in degrees. Pass it, or its id, as `within`"""
    try:
        area = read_area(form.file.read())
    except ValueError as error:
        raise QueryError(f"The file {error}.", "file") from error
    geometry = area.__geo_interface__
    id = service().keep_upload("within", json.dumps(geometry).encode())
    return {"id": id, "geometry": geometry, "bounds": area.bounds}


@routes.get("/area/<id>", responses={200: {"content": {"application/geo+json": {}}}})
def uploaded_area(path: UploadPath) -> Response:
    """A kept area's geometry"""
    return Response(service().upload("within", path.id), mimetype="application/geo+json")


def _opened(data: bytes) -> ImageReader:
    with reading() as reader:
        return open_image(data, reader.snapshot.bands, query=True)
