"""`eval --regions`: worked examples on a stand-in model, and the command on the bundled one."""

import json

import numpy as np
import pytest

from indexer import annotate
from indexer.datasets.boxes.record import Boxes
from indexer.evaluation.detection import DetectionBenchmark
from indexer.sample import draw_scene
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.config import RegionConfig
from retrieval.models.region.detections import Detections
from retrieval.models.region.model import RegionModel
from tests.generated_data import save

NAMES = ["car", "bus", "ship"]
A, B, C = (0, 0, 20, 20), (30, 30, 50, 50), (60, 60, 80, 80)


@pytest.fixture
def benchmark(tmp_path):
    def make(found, truth, crowds=(), classes=None):
        def embed(texts):
            return np.array([[name in text for name in NAMES] for text in texts], np.float32)

        taxonomy = Taxonomy({name: name for name in NAMES}, {"car": "vehicle", "bus": "vehicle"}, {"boat": "ship"})
        model, boxes = RegionModel(RegionConfig(), taxonomy, None, embed), Boxes("a.png", "")
        labels, corners, confidences = zip(*found, strict=True)
        model.find = lambda *_: Detections(np.array(corners, float), np.array(confidences), embed(labels))
        for label, box in [*truth, *crowds]:
            boxes.add(label, box, ignore=(label, box) in crowds)
        return DetectionBenchmark(model, {save(tmp_path / "a.png"): boxes}, classes)

    return make


def test_precision_and_recall_count_what_index_would_store(benchmark):
    scored = benchmark(
        [("car", A, 0.9), ("car", C, 0.5), ("car", B, 0.2)], [("car", A), ("car", B), ("car", (0, 60, 9, 70))]
    )
    expected = {"precision": 50, "recall": 100 / 3, "F1": 40, "false_per_image": 1}
    assert scored.at_default_confidence() == pytest.approx(expected)


@pytest.mark.parametrize(("crowd", "expected"), [("car", 100), ("bus", 50)])
def test_a_crowd_excuses_only_its_own_class(benchmark, crowd, expected):
    scored = benchmark([("car", B, 0.9), ("car", A, 0.8)], [("car", A)], [(crowd, B)])
    assert scored.average_precision()["classes"] == pytest.approx({"car": expected})


@pytest.mark.parametrize(
    ("found", "label", "classes"),
    [("bus", "vehicle", None), ("ship", "boat", None), ("ship", "0", {"0": "a ship"})],
    ids=["parent", "alias", "description"],
)
def test_a_datasets_label_is_tied_to_the_models_classes(benchmark, found, label, classes):
    unlabelled = ("ship" if found == "bus" else "car", B, 0.95)
    scored = benchmark([unlabelled, (found, A, 0.9)], [(label, A)], classes=classes)
    assert (scored.average_precision()["mAP50"], scored.at_default_confidence()["F1"]) == pytest.approx((100, 100))


def test_a_model_is_perfect_on_its_own_labels_and_scores_nothing_on_shifted_ones(skyseek, folder, tmp_path):
    draw_scene(9007, "airport").image.save(folder / "a.png")
    annotate(folder, labels := folder / "labels.json", classes="airplane")
    (queries := tmp_path / "q.txt").write_text("airplane: aircraft")
    command = ["eval", folder, "--regions", "--split=all", "-k1", "--queries", queries, "--format=json"]
    result = json.loads(skyseek(*command).stdout)
    assert [result["mAP50"], result["mAP50_95"], result["classes"]["airplane"]] == pytest.approx([100] * 3)
    assert result["at_default_confidence"]["recall"] == 100
    assert result["precision"] == {"airplane": 100, "aircraft": 100}
    document = json.loads(labels.read_text())
    for annotation in document["annotations"]:
        annotation["bbox"] = [0, 0, 3, 3]
    labels.write_text(json.dumps(document))
    assert json.loads(skyseek(*command).stdout)["mAP50"] == 0
