import json
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import yaml
from PIL import Image

from indexer import annotate
from indexer.annotation import output
from indexer.annotation.formats import LabelledObject
from indexer.datasets.dataset import Dataset
from tests.generated_data import write_raster

SQUARE = [16, 8, 40, 24]


class WhiteFinder:
    """Stands in for the model: it finds the box around whatever is white."""

    classes = ("square", "unused")

    def __init__(self, *_):
        pass

    def label(self, image):
        return [LabelledObject(0, white_box(image.read(None, (image.width, image.height))), 0.9)]


def white_box(image):
    return list(image.convert("L").point(lambda value: 255 * (value > 128)).getbbox())


@pytest.fixture(autouse=True)
def _white_finder(monkeypatch):
    monkeypatch.setattr("indexer.annotation.annotate.Labeller", WhiteFinder)


def square():
    (image := Image.new("RGB", (64, 48), (20, 20, 20))).paste("white", SQUARE)
    return image


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or square()).save(path, **options)


def write_video(path, seconds):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("mpeg4", rate=2, width=64, height=48)
        for _ in range(2 * seconds):
            file.mux(stream.encode(av.VideoFrame.from_image(square())))
        file.mux(stream.encode())


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_every_written_box_fits_the_written_image_as_pillow_shows_it(folder, tmp_path, format):
    save(folder / "train/1.jpg")
    save(folder / "train/1.png")
    (exif := Image.Exif())[274] = 6
    save(folder / "valid/1.jpg", square().transpose(Image.Transpose.ROTATE_90), exif=exif)
    write_raster(folder / "test/deep.tif", np.asarray(square(), "uint16").transpose(2, 0, 1) * 40)
    write_video(folder / "test/clip.mp4", 2)
    annotate(folder, out := tmp_path / "out", format)
    written = Dataset.read(out).boxes
    assert sorted(boxes.split for boxes in written.images.values()) == ["test"] * 3 + ["train"] * 2 + ["val"]
    assert (written.missing, written.faults) == ([], [])
    for path, boxes in written.images.items():
        with Image.open(out / path) as image:
            assert white_box(image) == boxes.in_pixels(*image.size).round().tolist()[0] == SQUARE


def listed(out, split):
    return (out / yaml.safe_load((out / "data.yaml").read_text())[split]).read_text().split()


def test_yolo_gets_a_val_split_that_shares_no_video_with_train(folder, tmp_path):
    for name in "ab":
        write_video(folder / f"{name}.mp4", 4)
    annotate(folder, out := tmp_path / "out", "yolo", every=2)
    videos = [[name.removeprefix("./images/")[0] for name in listed(out, split)] for split in ("train", "val")]
    assert sorted(videos) == [["a", "a"], ["b", "b"]]
    assert all((out / name).is_file() for name in listed(out, "train"))


def test_yolo_never_trains_on_test_images(folder, tmp_path):
    save(folder / "test/1.jpg")
    annotate(folder, out := tmp_path / "out", "yolo")
    assert yaml.safe_load((out / "data.yaml").read_text())["train"] is None
    assert Dataset.read(out).splits == ["test"]


def test_voc_has_the_fields_and_files_that_its_readers_need(folder, tmp_path):
    save(folder / "inside.png")
    save(folder / "cut.png", square().crop((20, 0, 64, 48)))
    annotate(folder, out := tmp_path / "out", "voc")
    for stem, truncated in {"inside": "0", "cut": "1"}.items():
        element = ElementTree.parse(out / f"Annotations/{stem}.xml").find("object")
        assert (element.findtext("pose"), element.findtext("truncated")) == ("Unspecified", truncated)
    assert (out / "ImageSets/Main/default.txt").read_text().split() == ["cut", "inside"]
    assert "unused:::" in (out / "labelmap.txt").read_text()


def test_a_huge_image_is_written_as_tiles_with_their_parts_of_each_box(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "MAX_SIDE", 50)
    monkeypatch.setattr(output, "TILE_SIDE", 32)
    save(folder / "a.png")
    images = annotate(folder, tmp_path / "out")
    assert [[one.box for one in image.objects] for image in images] == [[[16, 8, 32, 24]], [[0, 8, 8, 24]], [], []]
    assert white_box(Image.open(tmp_path / "out" / images[1].file)) == [0, 8, 8, 24]


@pytest.mark.parametrize("inside", [".", "labelled"])
def test_a_second_run_does_not_label_its_own_output(folder, inside):
    save(folder / "a.jpg")
    write_video(folder / "clip.mp4", 1)
    runs = [annotate(folder, folder / inside, "yolo", force=True) for _ in range(2)]
    assert [image.path for image in runs[1]] == ["a.jpg", "clip.mp4"]
    assert [image.file for image in runs[0]] == [image.file for image in runs[1]]


def test_a_json_file_gets_labels_alone_with_each_frames_time(folder, tmp_path):
    save(folder / "day/a.jpg")
    write_video(folder / "clip.mp4", 2)
    annotate(folder, labels := tmp_path / "out/labels.json")
    images = json.loads(labels.read_text())["images"]
    assert [(image["source"], image.get("time")) for image in images] == [
        ("clip.mp4", 0),
        ("clip.mp4", 1),
        ("day/a.jpg", None),
    ]
    assert images[-1]["file_name"] == "day/a.jpg"
    assert list(labels.parent.iterdir()) == [labels]
