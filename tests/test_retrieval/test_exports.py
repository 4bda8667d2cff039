import csv
import io
import json

import pytest
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform

from indexer import build
from retrieval import Collection, Hit
from retrieval.exports import to_csv, to_geojson, to_json
from tests.generated_data import bands_of, scene, write_raster


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_no_csv_cell_runs_as_a_formula(text):
    [row] = csv.DictReader(io.StringIO(to_csv([Hit(1, -0.5, "captions", text, text)])))
    assert (row["path"], row["caption"], row["score"]) == (f"'{text}", f"'{text}", "-0.5")


def test_geojson_footprints_agree_with_rasterios_transform(mosaic):
    with Collection.open(mosaic[2]) as collection, rasterio.open(mosaic[0]) as file:
        for feature in json.loads(to_geojson(collection.search("road")))["features"]:
            x0, y0, x1, y1 = feature["properties"]["box"]
            corners = [file.transform * corner for corner in [(x0, y0), (x0, y1), (x1, y1), (x1, y0), (x0, y0)]]
            expected = zip(*transform(file.crs, "EPSG:4326", *zip(*corners, strict=True)), strict=True)
            assert feature["geometry"]["coordinates"] == [[pytest.approx(point, abs=1e-9) for point in expected]]


def test_a_footprint_across_the_antimeridian_is_found_from_both_sides_and_cut_in_two(folder, sky):
    write_raster(folder / "a.tif", bands_of(scene()), crs="EPSG:32660", transform=from_origin(790e3, 100e3, 1000, 1000))
    build(folder, sky)
    with Collection.open(sky) as collection:
        boxes = ["179,0,179.9,1", "-179.9,0,-179,1", "170,0,-170,1", "-170,0,170,1"]
        assert [len(collection.search("road", bbox=box)) for box in boxes] == [1, 1, 1, 0]
        geometry = json.loads(to_geojson(collection.search("road")))["features"][0]["geometry"]
    [east], [west] = sorted(geometry["coordinates"])
    assert all(179 < x <= 180 for x, _ in west)
    assert all(-180 <= x < -179 for x, _ in east)


@pytest.mark.parametrize("write", [to_csv, to_json, to_geojson])
def test_no_export_holds_a_control_character(write):
    text = write([Hit(1, 0.5, "captions", "x\r=2+2.jpg", "a road \x1b[2J \x9b31m")])
    assert not {"\r", "\x1b", "\x9b"} & set(text)
    assert "a road" in text


def test_json_keeps_every_character_of_a_name():
    assert json.loads(to_json([Hit(1, 0.5, "images", "机\r\x9b.jpg")]))[0]["path"] == "机\r\x9b.jpg"


def test_each_csv_column_holds_its_field():
    hit = Hit(7, 0.5, "regions", "a.tif", label="car", box=(1, 2, 3, 4), bounds=(5, 6, 7, 8), date="2020-01-02")
    header, row = csv.reader(io.StringIO(to_csv([hit])))
    assert ",".join(header[:9]) == "rank,id,score,path,caption,label,confidence,time,builtin"
    assert ",".join(header[9:18]) == "x0,y0,x1,y1,west,south,east,north,date"
    assert ",".join(row[:18]) == "1,7,0.5,a.tif,,car,,,,1,2,3,4,5,6,7,8,2020-01-02"
