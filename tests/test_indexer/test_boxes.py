import json

import numpy as np
import pytest
from scipy.io import savemat

from indexer.datasets.boxes.discovery import find_boxes
from indexer.datasets.walk import walk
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


def read(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return find_boxes(walk(folder))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_read_as_downloaded(folder, layout):
    found = read(folder, LAYOUTS[layout])
    [(path, boxes)] = found.images.items()
    assert (found.layout, path, boxes.labels, boxes.split) == (layout, next(iter(LAYOUTS[layout])), ["ship"], "test")
    assert boxes.in_pixels(100, 200) == pytest.approx(np.array([[10, 20, 50, 60]]), abs=1e-4)
    assert boxes.ignored == ([(0, 0, 5, 6)] if layout == "UA-DETRAC" else [])


def test_bit_vehicle_is_read(folder):
    vehicle = {"left": 11, "top": 21, "right": 50, "bottom": 60, "category": "SUV"}
    savemat(folder / "VehicleInfo.mat", {"VehicleInfo": [{"name": "1.jpg", "vehicles": [vehicle, vehicle]}]})
    boxes = read(folder, {"1.jpg": ""}).images["1.jpg"]
    assert (boxes.labels, boxes.corners[0]) == (["suv", "suv"], (10, 20, 50, 60))


@pytest.mark.parametrize(
    ("line", "message"),
    [("7 0.1 0.1 0.1 0.1", "class 7"), ("0 10 10 5 5", "not pixels"), ("0 0,1 0,1 0,1 0,1", "not a YOLO box")],
)
def test_a_bad_line_is_named(folder, line, message):
    with pytest.raises(DatasetError, match=f"1.txt, line 2: .*{message}"):
        read(folder, LAYOUTS["YOLO"] | {"labels/test/1.txt": f"0 0.1 0.1 0.1 0.1\n{line}"})
