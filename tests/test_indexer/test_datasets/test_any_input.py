"""Whatever an annotation file holds, reading it gives a result or a `SkyseekError`."""

import io
import json
import math
import re
from contextlib import suppress

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from scipy.io import savemat

from retrieval.errors import SkyseekError

CORNERS = "<xmin>1</xmin><ymin>2</ymin><xmax>5</xmax><ymax>6</ymax>"
DOCUMENTS = {
    "coco.json": {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "categories": [{"id": 1, "name": "car", "supercategory": "vehicle"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
    },
    "coco_val.json": {"images": [{"id": 1, "file_name": "1.jpg"}], "annotations": [{"image_id": 1, "caption": "a"}]},
    "karpathy.json": {"images": [{"filename": "1.jpg", "filepath": "", "split": "val", "sentences": [{"raw": "a"}]}]},
    "nwpu.json": {"road": [{"filename": "1.jpg", "raw": "a", "raw_1": "b"}]},
    "data.yaml": {"path": ".", "train": ["a"], "val": "test.txt", "kpt_shape": [2, 2], "names": {"0": "car"}},
}
TEXTS = [
    *((name, json.dumps(document)) for name, document in DOCUMENTS.items()),
    ("x.jsonl", '{"image": "1.jpg", "text": "a"}\n{"image": "1.jpg", "text": ["b"]}\n'),
    ("x.csv", "image,caption,split\n1.jpg,\"['a' 'b']\",test\n"),
    ("x_caps.txt", "a road\n"),
    ("test.txt", "./1.jpg 0\n"),
    ("classes.txt", "car\ntruck\n"),
    ("1.txt", "0 0.5 0.5 0.1 0.1 0.9 3\n0 0.1 0.1 0.2 0.1 0.2 0.2\n"),
    ("1.txt", "gsd:1\n1 2 3 2 3 4 1 4 ship 0\n"),
    ("1.txt", "(1,2),(3,4),5\n"),
    (
        "1.xml",
        f'<?xml version="1.0" encoding="UTF-8"?><annotation><object><name>car</name><bndbox>{CORNERS}</bndbox>'
        "</object></annotation>",
    ),
    (
        "a.xml",
        '<sequence name="a"><frame num="1"><list><target><box left="1" top="2" width="3" height="4"/>'
        '<attribute vehicle_type="car"/></target></list></frame></sequence>',
    ),
]
ODD = [
    "",
    "\0",
    "\r",
    "\n",
    '"',
    "'",
    "\\",
    "[",
    "{",
    "<",
    "&",
    "*a",
    "-1",
    "nan",
    "1e999",
    "9" * 5000,
    "²",
    "Shift_JIS",
]
FOLDER = {"1.jpg": "", "a/img00001.jpg": "", "1.txt": "0 .5 .5 .1 .1", "classes.txt": "car", "x_filename.txt": "1.jpg"}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*ODD, "\ud800", 10**400]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["id", "raw", "0"]), inner),
    max_leaves=4,
)


def read_everything(dataset, name, content):
    with suppress(SkyseekError):
        found = dataset(FOLDER | {name: content})
        texts = [
            *found.splits,
            *found.skipped.values(),
            *(text for one in found.captions.texts.values() for text in one),
        ]
        assert all(text.encode() for text in texts)
        for boxes in found.boxes.images.values():
            assert all(label.encode() for label in boxes.labels)
            assert all(x0 <= x1 and y0 <= y1 and math.isfinite(x1 + y1) for x0, y0, x1, y1 in boxes.corners)


def with_one_value_replaced(document, data):
    if not isinstance(document, dict | list) or data.draw(st.integers(0, 4)) == 0:
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document))))
    changed = document.copy()
    changed[key] = with_one_value_replaced(document[key], data)
    return changed


@pytest.mark.parametrize("name", DOCUMENTS)
@settings(max_examples=60)
@given(data=st.data())
def test_any_value_in_a_structured_file(dataset, name, data):
    read_everything(dataset, name, json.dumps(with_one_value_replaced(DOCUMENTS[name], data)))


@pytest.mark.parametrize(("name", "text"), TEXTS, ids=[name for name, _ in TEXTS])
@settings(max_examples=30)
@given(data=st.data())
def test_any_edit_to_a_text_file(dataset, name, text, data):
    tokens = [token.encode() for token in re.findall(r"[\w.-]+|\W", text)]
    for _ in range(data.draw(st.integers(1, 3))):
        replacement = data.draw(st.sampled_from(ODD).map(str.encode) | st.binary(max_size=3))
        tokens[data.draw(st.integers(0, len(tokens) - 1))] = replacement
    read_everything(dataset, name, b"".join(tokens))


@pytest.mark.parametrize("name", ["x.parquet", "VehicleInfo.mat"])
@settings(max_examples=30)
@given(data=st.data())
def test_a_binary_file_cut_short(dataset, name, data):
    file = io.BytesIO()
    if name == "x.parquet":
        parquet.write_table(pyarrow.table({"image": ["1.jpg"], "text": ["a"]}), file)
    else:
        vehicle = {"left": 1, "top": 2, "right": 5, "bottom": 6, "category": "Bus"}
        savemat(file, {"VehicleInfo": [{"name": "1.jpg", "vehicles": [vehicle]}]})
    read_everything(dataset, name, file.getvalue()[: data.draw(st.integers(0, file.tell()))])
