"""Indexing and searching objects with the bundled model, on drawn scenes."""

import shutil
from collections import Counter

import av
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from rasterio.transform import from_origin
from torchvision.ops import box_iou

from indexer import annotate, build
from indexer.datasets.dataset import Dataset
from indexer.sample import draw_scene
from retrieval import Collection, Query, SkyseekError
from retrieval.models.region.model import RegionModel
from tests.generated_data import bands_of, stored, write_raster

AIRPORT = draw_scene(9007, "airport")  # The bundled model is sure of each of its planes.
PLANES = [thing.box for thing in AIRPORT.objects if thing.label == "airplane"]


def overlaps(boxes, truth):
    return box_iou(*(torch.tensor(np.array(part), dtype=torch.float32).reshape(-1, 4) for part in (boxes, truth)))


@pytest.fixture
def objects(regions_sky):
    with Collection.open(regions_sky) as opened:
        yield opened


@pytest.fixture(scope="module")
def truth(sample):
    """For a hit, the label and colour of the drawn object that it boxes."""
    coco = COCO(sample / "instances.json")
    notes = {image["file_name"]: coco.imgToAnns[id] for id, image in coco.imgs.items()}

    def of(hit):
        for note in notes[hit.path]:
            x, y, width, height = note["bbox"]
            if overlaps([hit.box], [(x, y, x + width, y + height)]).item() >= 0.5:
                return coco.cats[note["category_id"]]["name"], note["attributes"]["colour"]
        return None, None

    return of


@pytest.mark.parametrize("name", ["airplane", "ship", "car"])
def test_a_class_name_finds_its_objects(objects, truth, name):
    hits = objects.search(name, target="regions")
    assert sum(truth(hit)[0] == name == hit.label for hit in hits) >= 8


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_a_colour_ranks_first(objects, truth, colour):
    assert sum(truth(hit) == ("car", colour) for hit in objects.search(f"{colour} car", target="regions")) >= 7


def test_a_crop_and_a_region_bring_look_alikes(objects, truth, sample, tmp_path):
    [car] = objects.search("red car", target="regions", k=1)
    Image.open(sample / car.path).crop(car.box).save(tmp_path / "crop.png")
    for example in ({"like": car.id}, {"image": tmp_path / "crop.png"}, {"image": sample / car.path, "box": car.box}):
        assert sum(truth(hit)[1] == "red" for hit in objects.search(target="regions", **example)) >= 7
    assert objects.search(like=car.id, k=1)[0].target == "images"


@pytest.mark.parametrize(
    ("text", "is_absent"),
    [("white car", False), ("boat", False), ("a tuk-tuk", True), ("asdfgh", True), ("a cow", True)],
)
def test_a_search_says_when_no_object_matches(objects, text, is_absent):
    [answer] = objects.answer([Query(text, target="regions")])
    assert any("No object here matches" in notice for notice in answer.notices) == is_absent


def test_vehicle_covers_every_road_vehicle(objects):
    labels = {hit.label for hit in objects.search(target="regions", label="vehicle", k=10**4)}
    assert {"car", "truck"} <= labels <= {"car", "van", "truck", "bus", "motorcycle", "auto rickshaw"}


def test_region_filters_hold(objects):
    everything = objects.search("bus", target="regions", k=10**6)
    hits = objects.search("bus", target="regions", k=5, label="ship", min_confidence=0.6, min_size=20, max_size=90)
    sized = [hit for hit in everything if 20 <= max(hit.box[2] - hit.box[0], hit.box[3] - hit.box[1]) <= 90]
    assert hits == [hit for hit in sized if hit.label == "ship" and hit.confidence >= 0.6][:5] != []
    with pytest.raises(SkyseekError, match="no class 'tram'"):
        objects.search("bus", target="regions", label="tram")


def test_images_are_found_by_count(objects):
    counts = Counter(hit.path for hit in objects.search("airplane", target="regions", k=10**6, label="airplane"))
    expected = {path: count for path, count in counts.items() if count >= 3}
    assert {hit.path: hit.score for hit in objects.search("at least 3 airplanes", k=999)} == expected != {}
    assert {hit.path for hit in objects.search("a terminal with more than two airplanes", k=999)} == expected.keys()


def test_a_new_description_relabels_without_reading_an_image(regions_sky, sample, sky, monkeypatch):
    shutil.copytree(regions_sky, sky)
    monkeypatch.delattr(RegionModel, "find")
    build(sample, sky, classes="red car: a red car")
    assert stored(sky, "regions").keys() == stored(regions_sky, "regions").keys()
    with Collection.open(sky) as collection:
        assert Counter(hit.label for hit in collection.search("red car", target="regions"))["red car"] >= 7
        assert collection.search("airplane", target="regions", k=1)[0].label == "airplane"


def test_a_large_scene_gives_each_object_once_and_on_the_map(folder, sky):
    pixels = np.tile(bands_of(AIRPORT.image), (1, 1, 7))
    write_raster(folder / "a.tif", pixels, transform=from_origin(5e5, 5e6, 1, 1))
    build(folder, sky, regions=True)
    with Collection.open(sky) as collection:
        hits = collection.search("airplane", target="regions", k=999, label="airplane", min_confidence=0.5)
        assert hits[0].id in [hit.id for hit in collection.search("airplane", target="regions", bbox=hits[0].bounds)]
    planes = [np.add(box, [256 * n, 0] * 2) for box in PLANES for n in range(7)]
    assert (overlaps([hit.box for hit in hits], planes) > 0.3).sum(0).tolist() == [1] * len(planes)


def test_one_object_in_successive_frames_is_one_result(folder, sky):
    with av.open(folder / "a.mp4", "w") as file:
        stream = file.add_stream("mpeg4", rate=4, width=320, height=256, bit_rate=4_000_000)
        for step in range(12):
            frame = np.pad(np.asarray(AIRPORT.image), ((0, 0), (4 * step, 64 - 4 * step), (0, 0)), "edge")
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    build(folder, sky, regions=True, every=0.5)
    with Collection.open(sky) as collection:
        assert sorted(hit.time for hit in collection.search("airport")) == [0, 0.5, 1, 1.5, 2, 2.5]
        hits = collection.search("airplane", target="regions", label="airplane", min_confidence=0.7)
        assert len(collection.search(f"at least {len(PLANES)} airplanes")) == 6
        assert collection.search(like=hits[0].id)
    assert len(hits) == len(PLANES)
    assert all(overlaps([np.subtract(hit.box, [16 * hit.time, 0] * 2)], PLANES).max() > 0.5 for hit in hits)


def test_a_folders_own_boxes_can_be_indexed_instead(folder, sky):
    AIRPORT.image.save(folder / "a.png")
    (folder / "classes.txt").write_text("glider")
    (folder / "a.txt").write_text("0 0.5 0.5 0.25 0.5")
    build(folder, sky, own_boxes=True)
    (folder / "a.txt").write_text("0 0.25 0.5 0.25 0.5")
    build(folder, sky)
    with Collection.open(sky) as collection:
        assert [(hit.label, hit.box) for hit in collection.search("plane", target="regions")] == [
            ("glider", (32, 64, 96, 192))
        ]


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_annotations_read_back_as_the_objects(folder, format):
    (folder / "images").mkdir()
    AIRPORT.image.save(folder / "images/a.png")
    with pytest.raises(SkyseekError, match="--force"):
        annotate(folder, folder, format)
    annotate(folder, folder, format, classes="airplane", force=True)
    boxes = Dataset.read(folder).boxes.images["images/a.png"]
    assert boxes.labels == ["airplane"] * len(PLANES)
    assert overlaps(boxes.in_pixels(256, 256), PLANES).amax(0).min() > 0.5
    if format == "coco":
        assert len(COCO(folder / "annotations.json").anns) == len(PLANES)
