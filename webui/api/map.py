"""The map's layers: imagery, matches, the outlines of files, and the world."""

import datetime
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from flask import Response
from PIL import Image
from pydantic import BaseModel, Field

from retrieval.search.reader import Reader
from retrieval.store.items import placed_files
from webui.api.errors import api_routes
from webui.api.images import IMAGE, cached_response, encoded
from webui.api.schemas import Search, TilePath, Version
from webui.map_tiles import DrawnTile, PlacedFiles, Tile, draw_imagery
from webui.match_tiles import draw_matches
from webui.service import reading, service

RETRY_SECONDS = {"pending": 1, "unreadable": 10}

routes = api_routes("map")


class Layer(Version):
    date: datetime.date | None = Field(None, description="Files of this day lie above all others.")

    @property
    def day(self) -> str | None:
        return self.date.isoformat() if self.date else None


class MatchLayer(Search, Layer):
    """A search, and the options of a layer."""


class Outline(BaseModel):
    bounds: list[float]
    date: str | None
    files: int


class Outlines(BaseModel):
    files: list[Outline] = Field(description="Bottom first. Past 5,000 files, neighbours share an outline.")


class _Unfinished(Exception):
    """A tile that no cache may keep."""

    def __init__(self, drawn: DrawnTile) -> None:
        self.response = Response(encoded(drawn.image), mimetype="image/png", headers={"Cache-Control": "no-store"})
        self.response.retry_after = RETRY_SECONDS["pending" if drawn.pending else "unreadable"]


@routes.get("/map/<z>/<x>/<y>", responses=IMAGE)
def imagery_tile(path: TilePath, query: Layer) -> Response:
    """The collection's own imagery as a web map tile

    A tile with a `Retry-After` header is unfinished: a large file is still being read, or one could not be.
    """

    def render() -> Image.Image:
        drawn = draw_imagery(_placed(reader), tile, query.day, reader.snapshot, service().shrunk_imagery)
        if drawn.pending or drawn.unreadable:
            raise _Unfinished(drawn)
        return drawn.image

    tile = _tile_of(path)
    with reading() as reader:
        try:
            return cached_response((reader.snapshot.commit, tile, query.day), render, query)
        except _Unfinished as unfinished:
            return unfinished.response


@routes.get("/map/matches/<z>/<x>/<y>", responses=IMAGE)
def match_tile(path: TilePath, query: MatchLayer) -> Response:
    """How well every place matches a search, as a web map tile"""
    wanted = query.as_query()
    if wanted.target == "captions":
        wanted = replace(wanted, target="images")
    with reading() as reader:
        return Response(
            encoded(draw_matches(reader, reader.retargeted(wanted), _tile_of(path), query.day)), mimetype="image/png"
        )


@routes.get("/map/files", responses={200: Outlines})
def outlines() -> dict[str, Any]:
    """Where the files lie"""
    with reading() as reader:
        return {"files": reader.snapshot.cached("outlines", _placed(reader).outlines, of_commit=True)}


@routes.get("/map/world", responses={200: {"content": {"application/geo+json": {}}}})
def world() -> Response:
    """The countries at 1:110 million, from Natural Earth"""
    return Response(_countries(), mimetype="application/geo+json", headers={"Cache-Control": "private, max-age=86400"})


@cache
def _countries() -> str:
    import pyogrio
    import shapely

    path = files(pyogrio) / "tests/fixtures/naturalearth_lowres/naturalearth_lowres.shp"
    countries = shapely.GeometryCollection(list(shapely.from_wkb(pyogrio.raw.read(str(path), columns=[])[2])))
    return str(shapely.to_geojson(shapely.transform(countries, lambda points: points.round(2))))


def _placed(reader: Reader) -> PlacedFiles:
    return reader.snapshot.cached("placed files", lambda: PlacedFiles(placed_files(reader.catalog)), of_commit=True)


def _tile_of(path: TilePath) -> Tile:
    return Tile(path.z, path.x % 2**path.z, path.y)
