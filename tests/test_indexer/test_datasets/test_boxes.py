import json

import numpy as np
import pytest
from scipy.io import savemat

from retrieval.errors import DatasetError

VOC = "<object><name>Ship</name><bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>60</ymax></bndbox></object>"
DETRAC = """<sequence name="MVI_1"><ignored_region><box left="0" top="0" width="5" height="6"/></ignored_region>
<frame num="1"><target_list><target><box left="10" top="20" width="40" height="40"/><attribute vehicle_type="ship"/>
</target></target_list></frame></sequence>"""
COCO = {
    "images": [{"id": 4, "file_name": "1.jpg"}],
    "categories": [{"id": 9, "name": "ship"}],
    "annotations": [{"image_id": 4, "category_id": 9, "bbox": [10, 20, 40, 40]}],
}
# Each holds one ship at (10, 20, 50, 60) of a 100 × 200 image in the test split. The image comes first.
LAYOUTS = {
    "COCO": {"test2017/1.jpg": "", "annotations/instances_test2017.json": json.dumps(COCO)},
    "YOLO": {
        "images/test/1.jpg": "",
        "images/train/1.jpg": "",
        "labels/test/1.txt": "\ufeff1 0.3 0.2 0.4 0.2\r\n\r\n",
        "data.yaml": "names: {0: car, 1: ship}",
    },
    "Pascal VOC": {
        "JPEGImages/1.jpg": "",
        "Annotations/1.xml": f"<annotation><filename>stale.jpg</filename>{VOC}</annotation>",
        "ImageSets/Main/test.txt": "1\n",
    },
    "DOTA": {
        "test/images/P1.png": "",
        "test/labelTxt/P1.txt": "imagesource:x\ngsd:0.1\n30 20 50 40 30 60 10 40 ship 0",
    },
    "NWPU VHR-10": {
        "positive image set/001.jpg": "",
        "negative image set/001.jpg": "",
        "ground truth/001.txt": "( 10, 20),(50,60),2 \r\n",
        "test.txt": "001",
    },
    "UA-DETRAC": {
        "images/MVI_1/img00001.jpg": "",
        "images/MVI_2/img00001.jpg": "",
        "DETRAC-Test-XML/MVI_1.xml": DETRAC,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_read_as_downloaded(dataset, layout):
    found = dataset(LAYOUTS[layout]).boxes
    [(path, boxes)] = found.images.items()
    assert (found.layout, path, boxes.labels, boxes.split) == (layout, next(iter(LAYOUTS[layout])), ["ship"], "test")
    assert boxes.in_pixels(100, 200) == pytest.approx(np.array([[10, 20, 50, 60]]), abs=1e-4)
    assert boxes.ignored_for("car") == ([(0, 0, 5, 6)] if layout == "UA-DETRAC" else [])


def test_bit_vehicle_is_read(folder, dataset):
    vehicle = {"left": 11, "top": 21, "right": 50, "bottom": 60, "category": "SUV"}
    savemat(folder / "VehicleInfo.mat", {"VehicleInfo": [{"name": "1.jpg", "vehicles": [vehicle, vehicle]}]})
    boxes = dataset(["1.jpg"]).boxes.images["1.jpg"]
    assert (boxes.labels, boxes.corners[0]) == (["suv", "suv"], (10, 20, 50, 60))


def labels(found):
    return {path: boxes.labels for path, boxes in found.boxes.images.items()}


BOX, DIAMOND = "0.3 0.2 0.4 0.2", "0.3 0.1 0.5 0.2 0.3 0.3 0.1 0.2"


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        (f"{BOX} 0.93", ""),
        (f"{BOX} 7", ""),
        (f"{BOX} 0.93 1", ""),
        (DIAMOND, ""),
        (f"{DIAMOND} 0.93", ""),
        (f"{DIAMOND} 12", ""),
        (f"{DIAMOND} 0.93 12", ""),
        ("0.1 0.1 0.5 0.1 0.3 0.3", ""),
        (f"{BOX} 0.7 0.7 0.8 0.8", "kpt_shape: [2, 2]"),
        (f"{BOX} 0.7 0.7 2 0 0 0", ""),
    ],
)
def test_every_form_of_yolo_line_gives_its_box(dataset, line, settings):
    found = dataset({"1.jpg": "", "1.txt": f"0 {line}", "data.yaml": f"names: [ship]\n{settings}"})
    assert found.boxes.images["1.jpg"].corners == [pytest.approx((0.1, 0.1, 0.5, 0.3))]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("classes.txt", "car\r\nTow_Truck\r\n", "tow truck"),
        ("_darknet.labels", "car\ntruck", "truck"),
        ("cfg/obj.names", "car\ntruck", "truck"),
        ("data.yaml", "names: [yes, no]", "no"),
        ("data.yaml", "names:\n  0: car\n  1:\n", "class 1"),
    ],
)
def test_a_class_list_names_yolo_classes(dataset, name, content, expected):
    assert labels(dataset({"1.jpg": "", "1.txt": f"1 {BOX}", name: content})) == {"1.jpg": [expected]}


def test_each_folder_uses_the_nearest_class_list(dataset):
    files = {f"{day}/1.{suffix}": f"0 {BOX}" for day in "abc" for suffix in ("jpg", "txt")}
    lists = {"a/classes.txt": "car\nbus", "b/classes.txt": "bus\ncar"}
    found = dataset(files | lists)
    assert labels(found) == {"a/1.jpg": ["car"], "b/1.jpg": ["bus"]}
    assert "name different classes" in found.skipped["c"]
    assert labels(dataset({"data.yaml": "names: [van]"})) == {
        "a/1.jpg": ["car"],
        "b/1.jpg": ["bus"],
        "c/1.jpg": ["van"],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [("7 0.1 0.1 0.1 0.1", "class 7"), ("0 10 10 5 5", "not pixels"), ("0 0,1 0,1 0,1 0,1", "not a YOLO box")],
)
def test_one_bad_line_is_skipped_and_many_are_refused(dataset, line, message, caplog):
    found = dataset(LAYOUTS["YOLO"] | {"labels/test/1.txt": f"0 {BOX}\n{line}"})
    assert labels(found) == {"images/test/1.jpg": ["car"]}
    assert message in found.skipped["labels/test/1.txt"]
    assert "1.txt, line 2" in caplog.text
    with pytest.raises(DatasetError, match=f"1.txt, line 2: .*{message}"):
        labels(dataset({"labels/test/1.txt": f"0 {BOX}" + f"\n{line}" * 4}))


@pytest.mark.parametrize("fault", [{"bbox": []}, {"bbox": [1, 2, "x", 4]}, {"image_id": 5}, {"category_id": [9]}])
def test_a_bad_coco_annotation_costs_only_itself(dataset, fault):
    [good] = COCO["annotations"]
    found = dataset({"1.jpg": "", "coco.json": COCO | {"annotations": [good | fault, good]}})
    assert labels(found) == {"1.jpg": ["ship"]}
    assert found.skipped["coco.json"].startswith("annotation 1: ")


def test_a_crowd_or_difficult_object_is_ignored_for_its_own_class_only(dataset):
    difficult = VOC.replace("</name>", "</name><difficult>1</difficult>")
    crowd = COCO | {"annotations": [COCO["annotations"][0] | {"iscrowd": 1}]}
    found = dataset({"1.jpg": "", "2.jpg": "", "coco.json": crowd, "2.xml": f"<annotation>{difficult}</annotation>"})
    assert found.boxes.layouts == ["COCO", "Pascal VOC"]
    for boxes in found.boxes.images.values():
        assert (boxes.labels, boxes.ignored_for("ship"), boxes.ignored_for("car")) == ([], [(10, 20, 50, 60)], [])
        assert boxes.only(["car"]).ignored == []


def test_declared_classes_include_unused_ones_but_no_parent(dataset):
    others = [{"id": 0, "name": "things", "supercategory": "none"}, {"id": 1, "name": "car", "supercategory": "things"}]
    found = dataset({"1.jpg": "", "coco.json": COCO | {"categories": COCO["categories"] + others}}).boxes
    assert (found.classes, found.declared) == (["ship"], ["car", "ship"])


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16", "UTF-8"])
def test_voc_is_read_in_the_encoding_that_it_declares(dataset, encoding):
    xml = f'<?xml version="1.0" encoding="{encoding}"?><annotation>{VOC.replace("Ship", "Fähre")}</annotation>'
    assert labels(dataset({"1.jpg": "", "1.xml": xml.encode(encoding)})) == {"1.jpg": ["fähre"]}


@pytest.mark.parametrize(("images", "notes"), [("JPEGImages", "Annotations"), ("photos", "xml")])
def test_a_mask_or_video_of_the_same_name_does_not_hide_a_photo(dataset, images, notes):
    files = {f"{images}/1.jpg": "", "SegmentationClass/1.png": "", "1.mp4": ""}
    assert labels(dataset(files | {f"{notes}/1.xml": f"<annotation>{VOC}</annotation>"})) == {
        f"{images}/1.jpg": ["ship"]
    }


def test_unrelated_and_broken_files_do_not_hide_the_labels(dataset):
    strays = {"ci.yaml": "a: [", "notes.xml": "<annotation>", "old.xml": "<annotation/>", "log.json": b"\xff"}
    found = dataset(LAYOUTS["YOLO"] | strays)
    assert (labels(found), found.boxes.missing) == ({"images/test/1.jpg": ["ship"]}, [])
    assert set(found.skipped) == {"notes.xml", "log.json"}


ALIASES = "a0: &a0 car\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, 11)) + "names: [*a10]"


@pytest.mark.parametrize("text", [ALIASES, "names: " + "[" * 1000 + "]" * 1000, "names: {a: b}", "names: [a"], ids=len)
def test_a_bad_data_yaml_is_refused_by_name(dataset, text):
    with pytest.raises(DatasetError, match=r"data\.yaml"):
        labels(dataset({"1.jpg": "", "1.txt": f"0 {BOX}", "data.yaml": text}))


def test_a_folder_of_empty_yolo_files_is_images_without_objects(dataset):
    found = dataset(LAYOUTS["YOLO"] | {"labels/train/1.txt": ""})
    assert labels(found) == {"images/test/1.jpg": ["ship"], "images/train/1.jpg": []}


def test_a_coco_category_without_a_name_goes_by_its_id(dataset):
    found = dataset({"1.jpg": "", "coco.json": COCO | {"categories": [{"id": 9, "name": None}]}})
    assert labels(found) == {"1.jpg": ["class 9"]}
