"""Filters, and listing what passes them."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from rasterio import Affine

from indexer import build
from retrieval import Collection, Filter, Query, SkyseekError
from retrieval.filters import Classes
from retrieval.options import options_of
from tests.generated_data import bands_of, save, scene, write_raster
from webui.api.schemas import Search


@pytest.fixture
def hierarchy(regions_sky, sky):
    """Its regions are cars, buses and ships in turn, and the first two are vehicles."""
    shutil.copytree(regions_sky, sky)
    meta = {"classes": dict.fromkeys(["car", "bus", "ship"], ""), "parents": {"car": "vehicle", "bus": "vehicle"}}
    with closing(sqlite3.connect(sky / "skyseek.sqlite")) as db, db:
        db.executemany("REPLACE INTO meta VALUES (?, ?)", [(key, json.dumps(value)) for key, value in meta.items()])
        db.execute("UPDATE items SET label = ? ->> (id % 3) WHERE label NOT NULL", ['["car", "bus", "ship"]'])
    with Collection.open(sky) as collection:
        yield collection


def test_a_parent_class_covers_its_children(hierarchy):
    regions = hierarchy.search(target="regions", min_confidence=0, k=10**6)
    vehicles = [hit for hit in regions if hit.label != "ship"]
    assert hierarchy.search(target="regions", label="Vehicle", k=10**6) == vehicles
    assert {hit.label for hit in hierarchy.search(target="regions", label="bus", k=99)} == {"bus"}
    assert hierarchy.overview().class_counts["vehicle"] == len(vehicles)
    paths = [hit.path for hit in vehicles]
    expected = {path: paths.count(path) for path in paths if paths.count(path) >= 3}
    assert expected
    for query in ({"at_least": "vehicle:3"}, {"text": "more than two vehicles"}):
        assert {hit.path: hit.score for hit in hierarchy.search(**query, k=999)} == expected


def test_a_class_covers_every_level_below_it():
    classes = Classes(["car", "taxi", "ship"], {"taxi": "car", "car": "vehicle"})
    assert set(classes.covered_by("vehicle")) == {"vehicle", "car", "taxi"}
    assert Classes(["vehicle", "car"]).covered_by("vehicle") == ("vehicle",)


def test_filters_alone_list_regions_by_confidence_and_then_id(hierarchy):
    searched = hierarchy.search("car", target="regions", min_size=12, k=10**6)
    expected = [(hit.id, hit.confidence) for hit in sorted(searched, key=lambda hit: (-hit.confidence, hit.id))]
    pages = [hierarchy.search(target="regions", min_size=12, k=50, offset=at) for at in range(0, len(expected), 50)]
    assert [(hit.id, pytest.approx(hit.score)) for page in pages for hit in page] == expected


def test_filters_alone_list_images_by_id(collection):
    searched = collection.search("road", split="val", k=999)
    assert [hit.id for hit in collection.search(split="val", k=999)] == sorted(hit.id for hit in searched) != []


def test_a_split_goes_by_any_of_its_names(collection):
    assert collection.search(split="Validation", k=999) == collection.search(split="val", k=999) != []
    assert len(collection.search(split="all", k=999)) == 110


def test_every_hit_has_its_files_date(folder, sky):
    write_raster(folder / "a.tif", bands_of(scene()), tags={"ACQUISITION_DATE": "2021-06-05"})
    save(folder / "b.jpg")
    build(folder, sky)
    with Collection.open(sky) as collection:
        assert {hit.path: hit.date for hit in collection.search("road")} == {"a.tif": "2021-06-05", "b.jpg": None}


def test_a_box_is_tested_against_a_rotated_footprint(folder, sky):
    grid = Affine.translation(500_000, 5_000_000) * Affine.rotation(45) * Affine.scale(1, -1)
    write_raster(folder / "a.tif", bands_of(scene()), transform=grid)
    build(folder, sky)
    with Collection.open(sky) as collection:
        west, south, east, north = collection.search("road")[0].bounds

        def finds(share):
            return bool(
                collection.search(bbox=(west, south, west + share * (east - west), south + share * (north - south)))
            )

        assert [finds(0.24), finds(0.26)] == [False, True]  # The side of a diamond crosses the diagonal at a quarter.
        assert collection.search(bbox=[(west + east) / 2, (south + north) / 2] * 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "\udcff"}, "path must be UTF-8"),
        ({"text": "\udcff"}, "q must be UTF-8"),
        ({"min_confidence": 50}, "at most 1"),
        ({"min_size": float("nan")}, "must be a number"),
        ({"at_least": "truck"}, "truck:5"),
        ({"split": "test", "not_texts": "road"}, "Give some text"),
    ],
)
def test_a_bad_value_is_refused_by_name(arguments, message):
    with pytest.raises(SkyseekError, match=message):
        Query.of(**arguments)


def test_every_option_is_a_flag_and_an_http_parameter(skyseek):
    help = skyseek("search", "--help").stdout
    for field, option in (options_of(Query) | options_of(Filter)).items():
        assert field == "text" or f"-{(option.name or field).replace('_', '-')}" in help
        assert field == "image" or field in Search.model_fields
