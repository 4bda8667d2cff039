import json
import shutil
from collections import Counter
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from rasterio.transform import from_origin
from scipy import ndimage
from torchvision.ops import box_iou

from indexer import annotate, build, train
from indexer.datasets.boxes.discovery import find_boxes
from indexer.datasets.walk import walk
from indexer.sample import draw_scene, write_sample
from indexer.training.loop import Step
from indexer.training.region import recipes
from indexer.training.region.colours import COLOUR_WORDS, name_colour
from indexer.training.region.crops import Annotated
from indexer.training.region.examples import with_old_classes
from indexer.training.region.mosaics import MosaicMaker
from retrieval import Collection, SkyseekError
from retrieval.imagery.open import open_image
from retrieval.models.archive import Archive
from retrieval.models.region.model import RegionModel
from retrieval.models.region.text import token_distances
from retrieval.models.registry import find_model, load_region_model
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


def test_tdfc_is_a_softmax_of_distance_in_which_padding_has_no_share():
    tokens, mask = torch.tensor([[[0.0, 0], [3, 4], [9, 9]]]), torch.tensor([[True, True, False]])
    near = 1 / (1 + np.exp(-5))
    assert token_distances(tokens, mask, -1)[0, 0].tolist() == pytest.approx([near, 1 - near, 0], abs=1e-6)
    assert token_distances(tokens, mask, 1)[0, 0].tolist() == pytest.approx([1 - near, near, 0], abs=1e-6)


def test_a_texts_vector_does_not_depend_on_its_batch():
    model = load_region_model(find_model(None, "region"))
    together = model.embed_texts(["bus", "a very long white bus on a wet road at night"])
    assert together[0] == pytest.approx(model.embed_texts(["bus"])[0], abs=1e-5)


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
    boxes = find_boxes(walk(folder)).images["images/a.png"]
    assert boxes.labels == ["airplane"] * len(PLANES)
    assert overlaps(boxes.in_pixels(256, 256), PLANES).amax(0).min() > 0.5
    if format == "coco":
        assert len(COCO(folder / "annotations.json").anns) == len(PLANES)


def test_eval_scores_a_model_perfect_on_its_own_labels_and_nil_on_shifted_ones(skyseek, folder, tmp_path):
    AIRPORT.image.save(folder / "a.png")
    annotate(folder, labels := folder / "labels.json", classes="airplane")
    (tmp_path / "q.txt").write_text("airplane: aircraft")
    command = [
        "eval",
        folder,
        "--regions",
        "--split",
        "all",
        "-k",
        1,
        "--queries",
        tmp_path / "q.txt",
        "--format",
        "json",
    ]
    result = json.loads(skyseek(*command).stdout)
    assert [result["mAP50"], result["mAP50_95"], result["classes"]["airplane"]] == pytest.approx([100] * 3)
    assert result["precision"] == {"airplane": 100, "aircraft": 100}
    document = json.loads(labels.read_text())
    for note in document["annotations"]:
        note["bbox"] = [0, 0, 3, 3]
    labels.write_text(json.dumps(document))
    assert json.loads(skyseek(*command).stdout)["mAP50"] == 0


@pytest.mark.parametrize("seed", range(12))
def test_training_mosaics_keep_boxes_on_their_objects(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("indexer.training.region.crops.OCCLUDED_SHARE", 0)
    monkeypatch.setattr("indexer.training.region.mosaics.ANYWHERE_SHARE", 0)
    (image := Image.new("RGB", (400, 300))).paste("white", (250, 40, 310, 70))
    image.save(tmp_path / "a.png")
    example = Annotated(tmp_path / "a.png", np.array([[250, 40, 310, 70.0]]), np.array([0]), np.empty((0, 4)), seed % 2)
    mosaics = MosaicMaker([example], recipes.RECIPES["long"])(Step(torch.arange(2), seed))
    for pixels, boxes in zip(mosaics.pixels.numpy(), mosaics.boxes, strict=True):
        patches = ndimage.find_objects(ndimage.label(pixels.mean(2) > 150)[0])
        white = [(across.start, down.start, across.stop, down.stop) for down, across in patches]
        assert len(boxes) == 9
        assert overlaps(boxes, white).amax(1).median() > 0.8


def test_old_classes_that_a_folder_leaves_unlabelled_are_not_taught_as_background(tmp_path):
    AIRPORT.image.save(tmp_path / "a.png")
    old = load_region_model(find_model(None, "region"))
    glider = Annotated(tmp_path / "a.png", np.array(PLANES[:1], np.float32), np.array([99]), np.empty((0, 4)), True)
    [example] = with_old_classes([glider], old)
    planes = example.boxes[example.classes == list(old.classes).index("airplane")]
    assert overlaps(planes, PLANES).argmax(1).sort().values.tolist() == list(range(1, len(PLANES)))


@pytest.mark.parametrize("colour", COLOUR_WORDS)
def test_a_colour_is_the_objects_and_not_the_grounds(colour):
    (image := Image.new("RGB", (60, 60), "grey" if colour == "green" else "green")).paste(
        {"orange": (240, 100, 20)}.get(colour, colour), (20, 20, 40, 40)
    )
    assert list(COLOUR_WORDS)[name_colour(image, (20, 20, 40, 40))] == colour


@pytest.mark.parametrize(
    "options",
    [
        {"start": "bundled", "classes": "car,ship"},
        {"pretrained": False, "without": ("tdfc", "ffc", "deformable", "filter-pool")},
        {"pretrained": False, "recipe": "paper", "text_backbone": "sentence-transformers/all-MiniLM-L6-v2"},
    ],
    ids=["extended", "ablated", "paper"],
)
def test_region_training_writes_a_model_that_indexes(tmp_path, sky, monkeypatch, options):
    write_sample(folder := tmp_path / "drawn", count=6, seed=11)
    for name, recipe in recipes.RECIPES.items():
        monkeypatch.setitem(
            recipes.RECIPES, name, replace(recipe, crops_an_image=1, config=replace(recipe.config, proposals=20))
        )
    monkeypatch.setattr("indexer.training.region.wordings.COLOURED_WORDINGS", 1)
    train(folder, tmp_path / "m", regions=True, epochs=1, image_size=128, **options)
    about = Archive.open(tmp_path / "m").about
    assert len(about["graphs"]["trunk"]) >= 19  # Its convolutions borrow the file's weights.
    assert about["config"]["tdfc"] == ("without" not in options)
    assert about["config"]["trunk"] == ("resnet50" if "recipe" in options else "resnet18")
    assert ("bridge" in about["classes"]) >= ("start" in options)
    assert build(folder, sky, region_model=tmp_path / "m")["region_model"].startswith("m (")


@pytest.fixture(scope="module")
def both_ways():
    """The bundled model, and the same as a file with no graphs."""
    archive = find_model(None, "region").archive()
    plain = replace(archive, about={key: value for key, value in archive.about.items() if key != "graphs"})
    return [RegionModel.open(one, "cpu") for one in (archive, plain)]


def test_the_text_graph_agrees_with_torch_which_runs_a_model_that_has_none(both_ways):
    texts, (by_graph, by_torch) = ["a red lorry", "bus", "word " * 100, "机场 ?!", "[PAD] {} car"] * 14, both_ways
    assert by_graph.embed_texts(texts) == pytest.approx(by_torch.embed_texts(texts), abs=1e-5)
    assert ("backbone" in vars(by_graph), "backbone" in vars(by_torch)) == (False, True)


def test_the_8_bit_trunk_finds_what_torch_finds(both_ways, tmp_path):
    AIRPORT.image.save(tmp_path / "a.png")
    with open_image(tmp_path / "a.png") as picture:
        by_graph, by_torch = (model.find(picture, 0.7) for model in both_ways)
    best = overlaps(by_graph.boxes, by_torch.boxes).max(1)
    assert len(by_graph.boxes) == len(by_torch.boxes) >= len(PLANES)
    assert best.values.min() > 0.9
    assert np.vecdot(by_graph.vectors, by_torch.vectors[best.indices]).min() > 0.98
    assert [bool(model.network.pyramid.trunk_graph) for model in both_ways] == [True, False]
