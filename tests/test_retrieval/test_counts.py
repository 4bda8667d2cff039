"""`count`, and counts in a search, on a collection whose items are known."""

import json
import shutil
from collections import defaultdict

import geopandas
import numpy as np
import pytest
import shapely

from retrieval import Collection, Query, SkyseekError
from retrieval.imagery.georeference import Footprint
from retrieval.store.files import FileRecord, FileState
from retrieval.store.writer import NewItem, TrackBox, writing
from webui.app import create_app

BOX = (0, 0, 8, 8)
FILES = {
    "gate.mp4": {"started": "2024-05-31T23:58:30+02:00", "acquired": "2024-05-31"},
    "bare.mp4": {},
    "photo.jpg": {"acquired": "2024-06-01T00:00:10"},
    "=scene.tif": {"acquired": "2024-06-02"},
}
# Each region's file, label, and the second at which it is first seen or its longitude.
REGIONS = [
    *(("gate.mp4", label, second) for label, second in [("car", 0), ("truck", 29.9), ("truck", 30), ("car", 95)]),
    *(("bare.mp4", "car", second) for second in (59, 61, 3600)),
    *(("photo.jpg", label, None) for label in ("truck", "truck", "truck", "car")),
    *(("=scene.tif", "ship", longitude) for longitude in (0.002, 0.004, 0.0099, 0.015, 0.0205, 0.05)),
]
FIELDS = {"west": shapely.box(0, -1, 0.01, 1), "east": shapely.box(0.01, -1, 0.02, 1), "sea": shapely.box(5, 5, 6, 6)}


def square(longitude, side):
    west, east = longitude - side / 2, longitude + side / 2
    return Footprint((west, 0, east, side), ((west, side), (west, 0), (east, 0), (east, side)))


@pytest.fixture(scope="module")
def known(sample_sky, tmp_path_factory):
    shutil.copytree(sample_sky, path := tmp_path_factory.mktemp("counts") / "known.sky")
    ids = {name: id for id, name in enumerate(FILES, 1000)}
    with Collection.open(path) as sample, sample.reading() as reader:
        vector = reader.snapshot.sets["images"].vectors([sample.search("road")[0].id])
        model = reader.snapshot.scene_model
    with writing(path) as writer:
        writer.save_files([FileRecord(ids[name], name, FileState.COMPLETE, 9, 9, "1", **FILES[name]) for name in FILES])
        tiles = [NewItem((9, 9, 20, 20), square(x, 0.01), ids["=scene.tif"]) for x in (0.005, 0.009)]
        writer.add_items("images", [*tiles, NewItem(file=ids["photo.jpg"])], vector.repeat(3, 0))
        for name, label, at in REGIONS:
            seen = {"time": at + 40, "since": at, "until": at + 80} if name.endswith(".mp4") else {}
            place = square(at, 0.002) if name.endswith(".tif") else None
            region = NewItem(BOX, place, ids[name], label=label, confidence=0.9, **seen)
            [id] = writer.add_items("regions", [region], np.eye(1, 8))
            writer.add_tracks(ids[name], {id: [TrackBox(time, BOX, 0.9) for time in seen.values()]})
        writer.keep_model("region", model)  # No test here runs it.
        writer.set("classes", dict.fromkeys(["car", "truck", "bus", "ship"], ""))
        writer.set("parents", dict.fromkeys(["car", "truck", "bus"], "vehicle"))
        writer.commit()
    with Collection.open(path) as collection:
        yield collection


def table(rows):
    return [tuple(row.values()) for row in rows]


def test_by_default_each_label_has_a_row_largest_first(known):
    assert table(known.count()) == [("car", 6), ("ship", 6), ("truck", 5)]
    assert known.info()["class_counts"] == {"car": 6, "truck": 5, "bus": 0, "ship": 6, "vehicle": 11}


def test_a_named_class_is_one_row_unless_its_subclasses_are_asked_for(known):
    assert known.count(label="bus") == [{"label": "bus", "count": 0}]
    assert known.count(label="vehicle") == [{"label": "vehicle", "count": 11}]
    assert table(known.count("label", label="vehicle", path="*.mp4")) == [("car", 5), ("truck", 2)]


def test_several_keys_give_a_row_for_each_combination(known):
    rows = table(known.count(["file", "label"], label="vehicle"))
    assert rows[:3] == [("bare.mp4", "car", 3), ("gate.mp4", "car", 2), ("gate.mp4", "truck", 2)]
    assert rows[3:] == [("photo.jpg", "car", 1), ("photo.jpg", "truck", 3)]


TIMES = {
    "minute": {"2024-05-31T23:58": 2, "2024-05-31T23:59": 1, "2024-06-01T00:00": 5}
    | {"00:00": 1, "00:01": 1, "01:00": 1, None: 6},
    "hour": {"2024-05-31T23": 3, "2024-06-01T00": 5, "00": 2, "01": 1, None: 6},
    "day": {"2024-05-31": 3, "2024-06-01": 5, "2024-06-02": 6, None: 3},
}


@pytest.mark.parametrize("unit", TIMES)
def test_an_object_counts_once_when_first_seen_and_during_lists_it(known, unit, caplog):
    assert table(known.count(unit)) == list(TIMES[unit].items())
    assert f"The {unit} of {TIMES[unit][None]} of the regions is unknown" in caplog.text
    for period, count in TIMES[unit].items():
        assert not period or len(known.search(target="regions", during=period, k=99)) == count


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp"])
def test_an_object_on_a_border_counts_in_one_area(known, tmp_path, suffix):
    fields = geopandas.GeoDataFrame({"Field_Name": [*FIELDS]}, geometry=[*FIELDS.values()], crs=4326)
    fields.to_crs(3857).to_file(path := tmp_path / f"fields.{suffix}")
    assert table(known.count("area", within=path)) == [("west", 3), ("east", 2), ("sea", 0)]
    assert table(known.count(within=path)) == [("ship", 5)]


def test_overlapping_tiles_give_their_merged_area_cut_to_each_polygon(known):
    km2 = 1.11319 * 1.10574  # A hundredth of a degree each way, at the equator.
    assert table(known.count(target="images", path="*.tif")) == [(2, pytest.approx(1.4 * km2, rel=0.002))]
    rows = table(known.count("area", target="images", within=geopandas.GeoSeries([*FIELDS.values()], crs=4326)))
    assert rows == [("1", 2, pytest.approx(km2, rel=0.002)), ("2", 0, pytest.approx(0.4 * km2, rel=0.002)), ("3", 0, 0)]


def test_the_command_writes_each_format(known, skyseek):
    assert json.loads(skyseek("count", known.path, "--format", "json").stdout) == known.count()
    assert skyseek("count", known.path, "--by", "file", "--format", "csv").stdout.startswith(
        "file,count\n'=scene.tif,6"
    )
    assert skyseek("count", known.path, "--by", "day").stdout.split()[-2:] == ["unknown", "3"]
    layer = geopandas.read_file(skyseek("count", known.path, "--format", "geojson").stdout).set_index("label")
    assert (len(layer.geometry["ship"].geoms), layer.geometry["car"]) == (6, None)
    layer = geopandas.read_file(skyseek("count", known.path, "--in", "images", "--format", "geojson").stdout)
    assert layer.geometry[0].bounds == pytest.approx((0, 0, 0.014, 0.01))


def test_http_answers_what_python_does(known):
    client = create_app(known).test_client()
    answer = client.get("/api/count?by=hour&by=label&label=vehicle").json
    assert (answer["rows"], answer["target"]) == (known.count(["hour", "label"], label="vehicle"), "regions")
    assert "no clock time" in answer["notices"][0]
    body = {"by": "area", "in": "regions", "within": FIELDS["west"].__geo_interface__, "format": "csv"}
    assert client.post("/api/count", json=body).text == "area,count\n1,3\n"
    assert client.get("/api/count?by=area").json["error"]["field"] == "within"
    assert client.get("/api/count?by=area&within=fields.geojson").status_code == 400
    assert client.get("/api/search?q=3+trucks").json["counts"][0]["description"] == "exactly 3 trucks"
    assert "/api/count" in client.get("/api/openapi.json").json["paths"]


def test_a_collection_without_regions_counts_its_images_and_says_so(collection, caplog):
    assert collection.count(split="test") == [{"count": 11}]
    assert "no regions" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "area"}, "--within"),
        ({"by": "week"}, "must be one of"),
        ({"label": "tram"}, "no class 'tram'"),
        ({"by": "label", "target": "images"}, "--in regions"),
        ({"during": "2024-13-01"}, "must be a day"),
    ],
)
def test_what_cannot_be_counted_is_refused(known, options, message):
    with pytest.raises(SkyseekError, match=message):
        known.count(**options)


@pytest.mark.parametrize("by", ["label", "file", "hour", "area"])
def test_nothing_to_count_gives_no_rows_but_the_areas(known, by):
    rows = known.count(by, path="absent", within=FIELDS["sea"])
    assert rows == ([{"area": "1", "count": 0}] if by == "area" else [])


def test_a_typed_count_filters_and_each_hit_has_its_count(known, skyseek):
    [answer] = known.answer([Query("frames with 2 or more lorries")])
    assert [(hit.path, hit.count) for hit in answer.hits] == [("photo.jpg", 3)]
    assert [(count["description"], count["phrase"]) for count in answer.as_json()["counts"]] == [
        ("at least 2 trucks", "2 or more lorries")
    ]
    assert [hit.count for hit in known.search("a road with 4 vehicles")] == [4]
    assert len(known.search("at most 2 trucks", k=999)) == known.info()["images"] - 1
    assert "score" not in skyseek("search", known.path, "3 trucks").stdout


def test_a_typed_count_and_the_filter_both_hold(known):
    assert known.search("at least 1 truck", at_least="truck:4") == []
    assert known.search("at least 4 trucks", at_least="truck:1") == []
    assert known.search("3 trucks", at_most="car:0") == []
    assert len(known.search("3 trucks", at_least="car:1")) == 1


def test_described_objects_rank_images_by_their_best_regions(regions_sky):
    with Collection.open(regions_sky) as collection:
        scores = defaultdict(list)
        for hit in collection.search("red cars", target="regions", label="car", k=10**6):
            scores[hit.path].append(hit.score)
        hits = collection.search("at least 2 red cars", k=999)
    expected = {path: np.mean(own[:2]) for path, own in scores.items() if len(own) >= 2}
    assert len(expected) > 5
    assert {hit.path: hit.score for hit in hits} == pytest.approx(expected, abs=1e-4)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert all(hit.count == len(scores[hit.path]) for hit in hits)
