"""Map tiles, the files' outlines and the match layer, over HTTP."""

import io

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.transform import from_origin

from indexer import build
from retrieval import Collection
from retrieval.imagery.raster import Raster
from tests.generated_data import bands_of, difference, ids_by_path, scene, write_raster
from webui import map_tiles
from webui.app import create_app

ZOOM = 18
METRES = 2 * np.pi * 6378137 / 2**ZOOM / 256


def write_at(path, bands, column=0, row=0, **options):
    """A raster whose pixels are those of the map at ZOOM, counted from longitude and latitude 0."""
    grid = from_origin(column * METRES, -row * METRES, METRES, METRES)
    return write_raster(path, bands.clip(1), crs="EPSG:3857", transform=grid, **options)


def client_of(folder, sky, tile=0):
    build(folder, sky, tile=tile)
    return create_app(Collection.open(sky)).test_client()


def get_tile(client, zoom=ZOOM, layer="", **parameters):
    """The answer and the pixels of the tile whose top left corner is at longitude and latitude 0."""
    answer = client.get(f"/api/map/{layer}{zoom}/{2 ** (zoom - 1)}/{2 ** (zoom - 1)}", query_string=parameters)
    return answer, np.asarray(Image.open(io.BytesIO(answer.data)))


def plain(value, side=32):
    return np.full((3, side, side), value, np.uint8) + np.eye(side, dtype=np.uint8)


def test_a_tile_draws_all_of_its_files_and_many_files_share_outlines(folder, sky, monkeypatch):
    monkeypatch.setattr(map_tiles, "MAX_OUTLINES", 20)
    for number in range(81):
        write_at(folder / f"{number}.tif", plain(3 * number + 5), number % 9 * 32, number // 9 * 32)
    client = client_of(folder, sky)
    for zoom, step in ((16, 8), (14, 2)):
        middles = get_tile(client, zoom)[1][step // 2 :: step, step // 2 :: step, 0][:9, :9]
        assert middles.ravel().tolist() == pytest.approx(range(5, 248, 3), abs=1)
    outlines = client.get("/api/map/files").json["files"]
    assert len(outlines) <= 20
    assert sum(outline["files"] for outline in outlines) == 81


def test_a_large_raster_is_read_once_in_bounded_steps(folder, sky, monkeypatch):
    monkeypatch.setattr(map_tiles, "CHUNK", 256)
    monkeypatch.setattr(map_tiles, "PIXELS_PER_REQUEST", 4 * 256**2)
    image = scene(size=256).resize((1024, 1024))
    write_at(folder / "a.tif", bands_of(image))
    client, pixels_read, read = client_of(folder, sky), [], Raster.read

    def counting(self, box, size):
        pixels_read.append((box[2] - box[0]) * (box[3] - box[1]))
        return read(self, box, size)

    monkeypatch.setattr(Raster, "read", counting)
    for step in range(1, 5):
        answer, pixels = get_tile(client, ZOOM - 5, v=1)
        assert sum(pixels_read) == step * 4 * 256**2
        assert (answer.headers["Cache-Control"] == "no-store") == ("Retry-After" in answer.headers) == (step < 4)
        assert pixels[:32, :32, 3].all()
    assert difference(get_tile(client, ZOOM - 4)[1][:64, :64], image.resize((64, 64), Image.BILINEAR)) < 4
    assert sum(pixels_read) == 1024**2


def test_a_tile_drawn_while_its_file_is_away_is_not_kept(folder, sky):
    path = write_at(folder / "a.tif", plain(90))
    client = client_of(folder, sky)
    away = path.rename(folder / "away")
    answer, pixels = get_tile(client, v=1)
    assert (answer.headers["Cache-Control"], answer.headers.get("ETag"), pixels.any()) == ("no-store", None, False)
    away.rename(path)
    assert get_tile(client, v=1)[1][5, 9].tolist() == [90, 90, 90, 255]


def test_the_newest_file_is_on_top_unless_a_date_is_named(folder, sky):
    write_at(folder / "a.tif", plain(200), tags={"ACQUISITION_DATE": "2023-06-01"})
    write_at(folder / "b.tif", plain(50), tags={"ACQUISITION_DATE": "2020-06-01"})
    client = client_of(folder, sky)
    assert [get_tile(client, **date)[1][5, 9, 0] for date in ({}, {"date": "2020-06-01"})] == [200, 50]


def test_the_match_layer_follows_the_scores_and_the_filters(folder, sky):
    for name, column in (("forest", 0), ("harbor", 256)):
        write_at(folder / f"{name}.tif", bands_of(scene(0, name, 256)), column)
    client = client_of(folder, sky)

    def reds(**query):
        pixels = get_tile(client, ZOOM - 2, "matches/", **query)[1]
        assert not pixels[66:].any()
        return pixels[32, [32, 96], 0].tolist()

    assert reds(q="forest") == reds(q="boats in a harbor")[::-1] == [255, 20]
    assert reds(path="harbor.tif") == [0, 255]


def test_the_match_layer_of_a_taught_class_shows_only_its_members(folder, sky):
    for name, column in (("forest", 0), ("harbor", 256)):
        write_at(folder / f"{name}.tif", bands_of(scene(0, name, 256)), column)
    client, ids = client_of(folder, sky), ids_by_path(sky)
    for yes, no, painted in (("forest", "harbor", [True, False]), ("harbor", "forest", [False, True])):
        Collection.open(sky).teach("mine", yes=[ids[f"{yes}.tif"]], no=[ids[f"{no}.tif"]])
        assert get_tile(client, ZOOM - 2, "matches/", label="mine")[1][32, [32, 96]].any(1).tolist() == painted


def test_the_world_has_land_where_the_continents_are(collection):
    land = shapely.from_geojson(create_app(collection).test_client().get("/api/map/world").text).geoms
    assert [shapely.contains_xy(list(land), *place).any() for place in ((2, 47), (-30, 40))] == [True, False]
