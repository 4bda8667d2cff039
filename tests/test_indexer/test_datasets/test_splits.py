import pytest

from retrieval.errors import DatasetError


def coco(*names):
    return {
        "images": [{"id": name, "file_name": name} for name in names],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [{"image_id": name, "category_id": 1, "bbox": [0, 0, 5, 5]} for name in names],
    }


def karpathy(**splits):
    return {"images": [{"filename": f"{stem}.jpg", "split": split, "raw": "a road"} for stem, split in splits.items()]}


# Each image with its split, and the other files of the folder.
CASES = {
    "plain folders": ({"train/1.jpg": "train", "Valid/1.jpg": "val", "testing/1.jpg": "test", "x/1.jpg": None}, {}),
    "folders with a year": ({"train2017/1.jpg": "train", "val2017/1.jpg": "val", "test-dev2017/1.jpg": "test"}, {}),
    "folders with a prefix": ({"Drone-DET-train/images/1.jpg": "train", "Drone-DET-test-dev/1.jpg": "test"}, {}),
    "folders with plain words": ({"TestImages/1.jpg": "test", "other/1.jpg": None}, {}),
    "folders with other words": ({"train_day/1.jpg": "train", "test_night/1.jpg": "test"}, {}),
    "classes inside splits": (
        {"test/train_station/1.jpg": "test", "test/train/1.jpg": "test", "train/crash_test/1.jpg": "train"},
        {},
    ),
    "classes alone": (dict.fromkeys(["train_station/1.jpg", "test_track/1.jpg", "a/1.jpg", "b/1.jpg"]), {}),
    "a train is a vehicle": (dict.fromkeys(["bus/1.jpg", "car/1.jpg", "train/1.jpg"]), {}),
    "a folder for all splits": ({"train_test_split/train/1.jpg": "train", "train_test_split/1.jpg": None}, {}),
    "an image's own name": ({"test_1.jpg": None}, {"test_1.xml": "<annotation></annotation>"}),
    "lists of paths": (
        {"a/1.jpg": "train", "b/1.jpg": "test"},
        {"train.txt": "./a/1.jpg\r\n", "test.txt": "C:\\data\\b\\1.jpg"},
    ),
    "lists of stems with dots": (
        {"JPEGImages/a.rf.1.jpg": "train", "JPEGImages/a.rf.2.jpg": "val", "SegmentationClass/a.rf.2.png": "val"},
        {
            "ImageSets/Main/trainval.txt": "a.rf.1\na.rf.2",
            "ImageSets/Main/val.txt": "a.rf.2",
            "ImageSets/Segmentation/val.txt": "a.rf.1",
        },
    ),
    "lists with class numbers": ({"a/1.jpg": "test", "a/2.jpg": None}, {"eurosat-test.txt": "a/1.jpg 7"}),
    "each dataset's own lists": (
        {"x/images/1.jpg": "train", "y/images/1.jpg": "test"},
        {"x/lists/train.txt": "1", "y/lists/test.txt": "1"},
    ),
    "a list takes val from train": ({"train/1.jpg": "train", "train/2.jpg": "val"}, {"val.txt": "2"}),
    "a bare name takes nothing from test": ({"test/1.jpg": "test"}, {"train.txt": "1"}),
    "an image in two lists": ({"1.jpg": "test"}, {"train.txt": "1", "test.txt": "1"}),
    "lists in data.yaml": (
        {"images/1.jpg": "train", "images/2.jpg": "val"},
        {"data.yaml": "train: a.txt\nval: [b.txt]", "a.txt": "./images/1.jpg", "b.txt": "./images/2.jpg"},
    ),
    "folders in data.yaml": (
        {"images/may/1.jpg": "train", "images/june/1.jpg": "test"},
        {"data.yaml": "path: /home/x/set\ntrain: images/may\nval: images/may\ntest: images/june"},
    ),
    "data.yaml names a folder that is gone": ({"images/1.jpg": None}, {"data.yaml": "val: ../valid/images"}),
    "a split field beats the folder": (
        {"val2014/a.jpg": "train", "val2014/b.jpg": "test"},
        {"dataset.json": karpathy(a="restval", b="test")},
    ),
    "a caption file's name": ({"val2014/a.jpg": "train"}, {"karpathy_train.csv": "image,caption\na.jpg,a road"}),
    "a box file's name": (
        {"images/1.jpg": "train", "images/2.jpg": "test"},
        {"all.json": coco("1.jpg", "2.jpg"), "train.json": coco("1.jpg"), "instances_test.json": coco("2.jpg")},
    ),
    "a label folder's name": (
        {"images/1.jpg": "val"},
        {"labels/val/1.txt": "0 .5 .5 .1 .1", "classes.txt": "car"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_image_gets_its_split(dataset, case):
    expected, files = CASES[case]
    found = dataset(dict.fromkeys(expected, "") | files)
    assert {path: found.split_of(path) for path in expected} == expected


def test_boxes_follow_the_caption_files_splits(dataset):
    files = {"a.jpg": "", "b.jpg": "", "dataset.json": karpathy(a="train", b="test"), "x.json": coco("a.jpg", "b.jpg")}
    found = dataset(files)
    assert {path: boxes.split for path, boxes in found.boxes.images.items()} == {"a.jpg": "train", "b.jpg": "test"}
    assert list(found.boxed("train")) == ["a.jpg"]


def test_an_unreadable_test_list_is_refused(dataset):
    with pytest.raises(DatasetError, match=r"test.txt, line 1: not UTF-8"):
        dataset({"1.jpg": "", "test.txt": "1".encode("utf-16")}).paths("train")


def test_an_absent_split_is_refused_with_those_that_exist(dataset):
    with pytest.raises(DatasetError, match="Its splits are train, val"):
        dataset(["train/1.jpg", "valid/1.jpg"]).paths("test")
