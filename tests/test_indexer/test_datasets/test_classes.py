import pytest

CASES = {
    "no splits": {"AnnualCrop/1.jpg": "annual crop", "dense_residential/1.jpg": "dense residential"},
    "splits above": {"train/SeaLake/1.jpg": "sea lake", "test/train_station/1.jpg": "train station"},
    "splits below": {"forest/train/1.jpg": "forest", "river/test/images/1.jpg": "river"},
    "a wrapper folder": {"UCM/Images/parkinglot/1.tif": "parking lot", "UCM/Images/01_beach/1.tif": "beach"},
    "folders within a class": {"forest/2020/1.jpg": "forest", "river/2020/1.jpg": "river", "preview.jpg": None},
    "a class named train": {"test/train/1.jpg": "train", "train/train/1.jpg": "train", "train/bus/1.jpg": "bus"},
    "only splits": {"train/images/1.jpg": None, "val/images/1.jpg": None},
    "one folder": {"flight/1.jpg": None, "flight/2.jpg": None},
}


@pytest.mark.parametrize("case", CASES)
def test_a_folders_name_is_its_images_class(dataset, case):
    assert dataset(list(CASES[case])).image_classes == {path: name for path, name in CASES[case].items() if name}


def test_classes_can_be_read_for_one_split(dataset):
    assert dataset(["train/a/1.jpg", "test/b/1.jpg"]).classified("test") == {"test/b/1.jpg": "b"}
