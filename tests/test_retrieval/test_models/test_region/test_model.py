"""The bundled region model, on drawn scenes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from rasterio.transform import from_origin

from indexer.sample import draw_scene
from retrieval.imagery.open import open_image
from retrieval.models.region.detections import iou
from retrieval.models.region.model import RegionModel
from retrieval.models.registry import find_model
from tests.generated_data import bands_of, write_raster

AIRPORT = draw_scene(9007, "airport")
PLANES = np.array([thing.box for thing in AIRPORT.objects if thing.label == "airplane"])


@pytest.fixture(scope="module")
def model():
    return RegionModel.open(find_model(None, "region").archive(), "cpu")


@pytest.fixture(scope="module")
def in_torch():
    """The bundled model as a file with no graphs."""
    archive = find_model(None, "region").archive()
    return RegionModel.open(replace(archive, about={**archive.about, "graphs": {}}), "cpu")


def labelled(model, path, min_confidence=0.3):
    with open_image(path) as image:
        found = model.find(image, min_confidence)
    return found, np.array(list(model.classes))[model.best_descriptions(found.vectors)]


def test_a_texts_vector_does_not_depend_on_its_batch(model):
    together = model.embed_texts(["bus", "a very long white bus on a wet road at night"])
    assert together[0] == pytest.approx(model.embed_texts(["bus"])[0], abs=1e-5)


def test_the_text_graph_agrees_with_torch(model, in_torch):
    texts = ["a red lorry", "bus", "word " * 100, "机场 ?!", "[PAD] {} car"] * 14
    assert model.embed_texts(texts) == pytest.approx(in_torch.embed_texts(texts), abs=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_detector_in_8_or_16_bits_finds_what_torch_finds(in_torch, tmp_path, device):
    model = RegionModel.open(find_model(None, "region").archive(), device)
    AIRPORT.image.save(tmp_path / "a.png")
    (by_graph, _), (by_torch, _) = labelled(model, tmp_path / "a.png", 0.5), labelled(in_torch, tmp_path / "a.png")
    overlaps = iou(by_graph.boxes[:, None], by_torch.boxes)
    assert len(by_graph.boxes) >= len(PLANES)
    assert overlaps.max(1).min() > 0.9
    assert np.vecdot(by_graph.vectors, by_torch.vectors[overlaps.argmax(1)]).min() > 0.98


def test_finding_objects_on_the_cpu_imports_no_torch(tmp_path):
    AIRPORT.image.save(tmp_path / "a.png")
    code = (
        "import sys, indexer; facts = indexer.build(sys.argv[1], sys.argv[2], regions=True, device='cpu');"
        "print(facts['regions'] > 0, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path, tmp_path / "a.sky"]).split() == [
        b"True",
        b"False",
    ]


def test_an_object_of_impossible_size_is_dropped(model, tmp_path):
    def planes_at(metres):
        path = write_raster(
            tmp_path / "a.tif", bands_of(AIRPORT.image), transform=from_origin(5e5, 5e6, metres, metres)
        )
        return (labelled(model, path)[1] == "airplane").sum()

    assert (planes_at(1), planes_at(10)) == (len(PLANES), 0)


def test_a_window_of_a_thousand_objects_loses_none_to_a_cap(model, tmp_path):
    scene = draw_scene(9003, "parking_lot")
    scene.image.save(tmp_path / "one.png")
    write_raster(
        tmp_path / "many.tif", np.tile(bands_of(scene.image), (1, 5, 5)), transform=from_origin(5e5, 5e6, 0.15, 0.15)
    )
    cars = sum(thing.label == "car" for thing in scene.objects)
    assert 25 * cars > 500
    assert (labelled(model, tmp_path / "many.tif")[1] == "car").sum() == pytest.approx(25 * cars, rel=0.1)
