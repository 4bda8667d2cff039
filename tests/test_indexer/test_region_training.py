from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from indexer import build, train
from indexer.sample import draw_scene, write_sample
from indexer.training.loop import Step
from indexer.training.region import losses, recipes
from indexer.training.region.car_parks import CarParks
from indexer.training.region.colours import COLOUR_WORDS, UNCLEAR, name_colour
from indexer.training.region.crops import Objects
from indexer.training.region.detector_labels import GeneralDetector, completed, with_detectors_labels
from indexer.training.region.model_labels import with_own_detections
from indexer.training.region.mosaics import MosaicMaker, Mosaics
from indexer.training.region.sets import Example, LabelledImages, Plan, SetOptions, TrainingSet
from indexer.training.region.wordings import ANY, Texts, class_mask, make_taxonomy
from retrieval import SkyseekError
from retrieval.models.archive import Archive
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.detections import iou
from retrieval.models.region.network import Proposals
from retrieval.models.registry import find_model, load_region_model
from tests.generated_data import save

TAXONOMY = make_taxonomy(dict.fromkeys(["car", "bus", "ship", "vehicle"]), Taxonomy({}))
NO_BOXES = np.empty((0, 4), np.float32)


def one_image_set(path, boxes, label, taxonomy=TAXONOMY, overhead=True, **options):
    mask = np.array(class_mask(taxonomy, [label]))
    example = Example(path, np.array(boxes, np.float32), np.tile(mask, (len(boxes), 1)), NO_BOXES)
    return TrainingSet(SetOptions(folder=path.parent, **options), [example], {}, mask, overhead)


def white_patches(pixels):
    patches = ndimage.find_objects(ndimage.label(np.asarray(pixels).mean(2) > 150)[0])
    return np.array([(across.start, down.start, across.stop, down.stop) for down, across in patches])


def test_a_parent_is_a_class_only_until_it_has_a_child():
    alone = make_taxonomy({"vehicle": None, "ship": None}, Taxonomy({}))
    assert (list(alone.classes), alone.parents) == (["vehicle", "ship"], {})
    assert list(make_taxonomy({"bus": None}, alone).classes) == ["ship", "bus"]
    assert TAXONOMY.members(["vehicle", "boat"]) == ["car", "bus", "ship"]


@pytest.mark.parametrize(
    ("label", "options", "object_classes", "complete"),
    [
        ("bus", "", ["bus"], ["bus"]),
        ("Vehicle", "", ["car", "bus"], ["car", "bus"]),
        ("boat", "", ["ship"], ["ship"]),
        ("thing", "rename = {Thing = 'car'}\nabsent = ['ship']", ["car"], ["car", "ship"]),
        ("car", "absent = 'all'\nincomplete = ['vehicle']", ["car"], ["ship"]),
    ],
)
def test_a_set_is_complete_only_for_the_classes_that_it_labels(tmp_path, label, options, object_classes, complete):
    for number in range(3):
        save(tmp_path / f"set/{number}.png", number).with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "set/classes.txt").write_text(label)
    (tmp_path / "plan.toml").write_text(f"[[set]]\nfolder = 'set'\n{options}")
    [options] = Plan.read([tmp_path / "plan.toml"], []).set
    source, names = LabelledImages.read(options, []).for_training(TAXONOMY), np.array(list(TAXONOMY.classes))
    assert names[source.examples[0].classes[0]].tolist() == object_classes
    assert names[source.complete].tolist() == complete


def test_a_background_folder_gives_its_train_images_alone(tmp_path):
    for split in ("train", "val", "test"):
        save(tmp_path / split / "a.png")
    everything, some = (
        LabelledImages.read(options, []).for_training(TAXONOMY)
        for options in Plan.read([], [tmp_path, f"{tmp_path}=ship, bus"]).set
    )
    assert [example.path for example in some.examples] == [tmp_path / "train/a.png"]
    assert (everything.complete.tolist(), some.complete.tolist()) == ([True] * 3, [False, True, True])


@pytest.mark.parametrize(
    ("text", "message"),
    [("[[set]", "not valid TOML"), ("[[set]]\nfolder = 'a'\nwieght = 2", "set 1 wieght"), ("steps = -1", "steps")],
)
def test_a_bad_plan_is_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(SkyseekError, match=message):
        Plan.read([tmp_path / "plan.toml"], [])


def test_no_class_is_taught_as_background_where_it_is_unlabelled():
    """The left crop labels cars and the right one ships. Neither has a box."""
    cells, complete = np.array([[0, 0, 32, 64], [32, 0, 64, 64]]), np.array([[1, 0, 0], [0, 0, 1]], bool)
    objects = Objects.of(NO_BOXES, np.empty((0, 3), bool))
    mosaics = Mosaics.of([(np.zeros((64, 64, 3)), *objects, NO_BOXES, cells, complete)])
    anchors = torch.tensor([[4.0, 4, 20, 20], [40, 4, 60, 20]] * 4)
    proposals = Proposals(torch.zeros(1, 8, 3, requires_grad=True), anchors[None], anchors)
    losses.proposal_loss(proposals, mosaics).scores.backward()
    assert (proposals.logits.grad[0] > 0).tolist() == complete.tolist() * 4

    samples, confidences = losses.sample_boxes(proposals, mosaics), torch.zeros(2, requires_grad=True)
    losses.confidence_loss(confidences, torch.tensor([[1.0, 0, 0]] * 2), samples).backward()
    assert (confidences.grad > 1e-6).tolist() == (samples.boxes[:, 0] < 32).tolist()


def test_a_mosaics_loss_does_not_depend_on_the_padding_of_its_batch():
    def mosaic(boxes):
        objects = Objects.of(boxes, np.tile([True, False, False], (len(boxes), 1)))
        return np.zeros((64, 64, 3)), *objects, boxes[:1] + 9, np.array([[0, 0, 64, 64]]), np.ones((1, 3), bool)

    torch.manual_seed(0)
    anchors = (44 * torch.rand(200, 2)).repeat(1, 2) + torch.tensor([0, 0, 20, 20])
    logits, boxes = torch.randn(3, 200, 3), anchors + torch.randn(3, 200, 4)
    each = [mosaic(anchors[:count].numpy()) for count in (0, 1, 5)]
    together = losses.proposal_loss(Proposals(logits, boxes, anchors), Mosaics.of(each))
    apart = [
        losses.proposal_loss(Proposals(logits[[row]], boxes[[row]], anchors), Mosaics.of([one]))
        for row, one in enumerate(each)
    ]
    assert [loss.weight > 0 for loss in apart] == [False, True, True]
    assert np.array(together) == pytest.approx(np.sum(apart, 0), rel=1e-5)


def test_a_text_is_right_or_wrong_only_where_the_labels_settle_it():
    """A region labelled `vehicle`, of no known colour, against: car, ship, vehicle, red vehicle, red ship."""
    classes = torch.tensor([[1, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 0], [0, 0, 1]]).bool()
    texts = Texts(None, None, classes, torch.tensor([ANY, ANY, ANY, 0, 0]), torch.full([5], ANY))
    logits = torch.zeros(1, 5, requires_grad=True)
    losses.wording_loss(logits, classes[2:3], torch.full((1, 2), torch.nan), torch.tensor([UNCLEAR]), texts).backward()
    assert (-logits.grad.sign()).tolist() == [[0, -1, 1, 0, -1]]


@pytest.mark.parametrize("seed", range(8))
def test_mosaics_keep_boxes_on_their_objects(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("indexer.training.region.crops.OCCLUDED_SHARE", 0)
    monkeypatch.setattr("indexer.training.region.crops.MARKED_SHARE", 0)
    monkeypatch.setattr("indexer.training.region.mosaics.ANYWHERE_SHARE", 0)
    (image := Image.new("RGB", (800, 700))).paste("white", (350, 240, 410, 270))
    image.save(tmp_path / "a.png")
    source = one_image_set(tmp_path / "a.png", [[350, 240, 410, 270]], "car", overhead=seed % 2)
    mosaics = MosaicMaker([source], TAXONOMY, 512, 0)(Step(torch.arange(2), seed))
    for pixels, boxes, cells in zip(mosaics.pixels, mosaics.boxes.numpy(), mosaics.cells.numpy(), strict=True):
        assert boxes.any(1).sum() == cells.any(1).sum()
        assert np.median(iou(boxes[boxes.any(1), None], white_patches(pixels)).max(1)) > 0.8


def test_a_synthetic_car_park_has_a_box_on_each_car(tmp_path, monkeypatch):
    monkeypatch.setattr("indexer.training.region.car_parks.ROOF_SHARE", 0)
    Image.new("RGB", (99, 99), "red").save(tmp_path / "a.png")
    source = one_image_set(tmp_path / "a.png", [[0, 0, 66, 30]], "car")
    car_parks, cars = CarParks([source], source.complete), 0
    for seed in range(8):
        crop = car_parks.paste(Image.new("RGB", (256, 256)), np.random.default_rng(seed))
        red, green, _ = np.asarray(crop.image, int).transpose(2, 0, 1)
        is_car, boxes = red - green > 150, crop.objects.boxes.round().astype(int)
        for x0, y0, x1, y1 in boxes[((boxes >= 0) & (boxes <= 256)).all(1)]:
            assert is_car[(y0 + y1) // 2, (x0 + x1) // 2]
            cars += 1
        for x0, y0, x1, y1 in (boxes + np.array([-1, -1, 1, 1])).clip(0):
            is_car[y0:y1, x0:x1] = False
        assert not is_car.any()
    assert cars > 50


def test_the_starting_model_boxes_its_classes_where_a_folder_leaves_them_unlabelled(tmp_path):
    airport, old = draw_scene(9007, "airport"), load_region_model(find_model(None, "region"))
    airport.image.save(tmp_path / "a.png")
    planes = np.array([thing.box for thing in airport.objects if thing.label == "airplane"])
    taxonomy = make_taxonomy({"glider": None}, old.taxonomy)
    source = one_image_set(tmp_path / "a.png", planes[:1], "glider", taxonomy, self_label="all")
    [example] = with_own_detections(source, old, taxonomy, 0).examples
    added = example.boxes[example.classes[:, list(taxonomy.classes).index("airplane")]]
    assert sorted(iou(added[:, None], planes).argmax(1)) == list(range(1, len(planes)))


def test_a_detector_completes_the_labels(tmp_path):
    """A `vehicle` that it takes for a bus; an unlabelled ship; and two that it must not add: a car, and a weak ship."""
    car, bus, ship = np.eye(3, dtype=bool)
    boxes = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]], np.float32)
    [given] = one_image_set(tmp_path / "a.png", boxes[:1], "vehicle").examples
    example = completed(given, boxes, np.array([0.99, 0.99, 0.99, 0.6]), np.array([bus, ship, car, ship]), wanted=ship)
    assert (example.boxes.tolist(), example.doubtful.tolist()) == (boxes[:2].tolist(), boxes[2:].tolist())
    assert example.classes.tolist() == [bus.tolist(), ship.tolist()]


def test_a_detectors_findings_are_in_the_images_pixels_and_cached(tmp_path, monkeypatch):
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    network = YolosForObjectDetection(YolosConfig(**sizes, num_detection_tokens=1, id2label={0: "Bus", 1: "cat"}))
    for head, bias in ((network.class_labels_classifier, [9.0, 0, 0]), (network.bbox_predictor, [0.0] * 4)):
        head.layers[-1].weight.data.zero_()
        head.layers[-1].bias.data = torch.tensor(bias)
    for part in (network, YolosImageProcessor()):
        part.save_pretrained(tmp_path / "detector")
    Image.new("RGB", (400, 200)).save(tmp_path / "a.png")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = one_image_set(tmp_path / "a.png", [[0, 0, 9, 9]], "car", detector_label=["vehicle"])
    for _ in range(2):
        detector = GeneralDetector(str(tmp_path / "detector"), "cpu")
        [example] = with_detectors_labels(source, detector, TAXONOMY).examples
        assert (example.boxes[1].tolist(), example.classes[1].tolist()) == ([100, 50, 300, 150], [False, True, False])
        monkeypatch.setattr(GeneralDetector, "_run", None)


@pytest.mark.parametrize("colour", COLOUR_WORDS)
def test_a_colour_is_the_objects_and_not_the_grounds(colour):
    image = Image.new("RGB", (60, 60), "grey" if colour == "green" else "green")
    image.paste({"orange": (240, 100, 20)}.get(colour, colour), (20, 20, 40, 40))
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
def test_training_writes_a_model_that_indexes(tmp_path, sky, monkeypatch, caplog, options):
    write_sample(folder := tmp_path / "drawn", count=6, seed=11)
    for name, recipe in recipes.RECIPES.items():
        monkeypatch.setitem(recipes.RECIPES, name, replace(recipe, mosaics_per_image=0.5))
    for name in ("PLAIN_TEXTS", "COLOURED_TEXTS", "UNRELATED_WORDS", "MADE_UP_WORDS"):
        monkeypatch.setattr(f"indexer.training.region.wordings.{name}", 2)
    background = save(tmp_path / "fields/a.png", kind="farmland").parent
    train(folder, tmp_path / "m", regions=True, epochs=1, image_size=128, background=[background], **options)
    about = Archive.open(tmp_path / "m").about
    assert len(about["graphs"]["detector"]) >= 19  # Its convolutions share the file's weights.
    assert about["config"]["tdfc"] == ("without" not in options)
    assert about["config"]["trunk"] == ("resnet50" if "recipe" in options else "resnet18")
    assert ("swimming pool" in about["classes"]) == ("start" in options) == ("starting model" in caplog.text)
    assert build(folder, sky, region_model=tmp_path / "m")["region_model"].startswith("m (")


def test_a_small_blend_leaves_the_starting_weights(tmp_path, monkeypatch):
    write_sample(tmp_path / "drawn", count=6, seed=11)
    (tmp_path / "plan.toml").write_text("steps = 2\nblend = 0.001\n[[set]]\nfolder = 'drawn'")
    for name in ("PLAIN_TEXTS", "COLOURED_TEXTS", "UNRELATED_WORDS", "MADE_UP_WORDS"):
        monkeypatch.setattr(f"indexer.training.region.wordings.{name}", 2)
    train(tmp_path / "plan.toml", tmp_path / "m", regions=True, epochs=1, image_size=128, start="bundled", rate=0.01)
    before, after = find_model(None, "region").archive(), Archive.open(tmp_path / "m")
    assert 0 < np.abs(after.weight("project.bias") - before.weight("project.bias")).max() < 1e-4
