import json

import pyarrow
import pytest
from pyarrow import parquet

from indexer.datasets.dataset import Dataset
from retrieval.errors import DatasetError
from tests.generated_data import write_captions

CAPTIONS = {"a.jpg": ["a road, wide", "two cars"], "b.jpg": ["café by a lake"]}
EXPECTED = {f"images/{name}": texts for name, texts in CAPTIONS.items()}
PAIRS = [(name, text) for name, texts in CAPTIONS.items() for text in texts]
TABLE = "filename,caption\n" + "".join(f'{name},"{text}"\n' for name, text in PAIRS)


@pytest.fixture(autouse=True)
def images(folder):
    touch(folder, "images/a.jpg", "images/b.jpg")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def read(folder, files, chosen=None):
    for name, content in files.items():
        touch(folder, name)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return Dataset.read(folder, chosen).captions


def lines(entries):
    return "\n".join(map(json.dumps, entries))


LAYOUTS = {
    "Karpathy JSON": {
        "dataset.json": {
            "images": [
                {"filename": name, "sentences": [{"tokens": ["wrong"], "raw": text} for text in texts]}
                for name, texts in CAPTIONS.items()
            ]
        }
    },
    "COCO captions": {
        "annotations/captions.json": {
            "images": [{"id": name[0], "file_name": name} for name in CAPTIONS],
            "annotations": [{"image_id": name[0], "caption": text} for name, text in PAIRS],
        }
    },
    "NWPU-Captions": {
        "dataset_nwpu.json": {
            "road": [{"filename": "a.jpg", "raw": PAIRS[0][1], "raw_1": PAIRS[1][1], "imgid": 0}],
            "lake": [{"filename": "b.jpg", "raw": PAIRS[2][1]}],
        }
    },
    "HarMA": {"rsitmd_test.json": [{"image": f"test/{name}", "caption": texts} for name, texts in CAPTIONS.items()]},
    "JSON Lines": {"x.json": lines({"filename": name, "captions": texts} for name, texts in CAPTIONS.items())},
    "metadata.jsonl": {"images/metadata.jsonl": lines({"file_name": name, "text": text} for name, text in PAIRS)},
    "CSV": {"images/metadata.csv": TABLE.replace("filename,caption", "file_name,text")},
    "TSV": {"x.csv": "filename\ttitle\n" + "".join(f"/home/x/{name}\t{text}\n" for name, text in PAIRS)},
    "precomp": {
        "train_caps.txt": "".join(f"{text}\n" for _, text in PAIRS),
        "train_filename.txt": "".join(f"{name}\n" for name, _ in PAIRS),
    },
    "beside each image": {f"images/{name[0]}.txt": "\n".join(texts) for name, texts in CAPTIONS.items()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_and_named(folder, layout, caplog):
    assert read(folder, LAYOUTS[layout]).texts == EXPECTED
    assert layout in caplog.text


@pytest.mark.parametrize(
    "table",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("filename,caption", "File Name , CAPTION"),
        "Captions of May,\n,\n" + TABLE.replace("\n", "\n,\n\n"),
        "sep=;\nfilename;caption;\n" + "".join(f"{name};{text};\n" for name, text in PAIRS),
        TABLE.replace("a.jpg", ".\\images\\A.JPG"),
        TABLE.replace("a.jpg", "A.jpg", 1),
        "image,captions\na.jpg,\"['a road, wide', 'two cars']\"\nb.jpg,café by a lake",
        "image,captions\na.jpg,\"['a road, wide'\n 'two cars']\"\nb.jpg,café by a lake",
        'image,caption_1,caption_2\na.jpg,"a road, wide",two cars\nb.jpg,café by a lake,',
    ],
    ids=["BOM", "header case", "title and blanks", "semicolons", "backslashes", "case", "list", "array", "wide"],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(folder, table):
    assert {path: sorted(texts) for path, texts in read(folder, {"x.csv": table}).texts.items()} == EXPECTED


BAD_RECORDS = [
    ("x.csv", "filename,caption\n", "a.jpg,ok\n", "b.jpg,a road, wide\n", "more cells"),
    ("x.csv", "filename,caption\n", "a.jpg,ok\n", f"b.jpg,{'x' * 2001}\n", "a caption is over the limit"),
    ("x.jsonl", "", '{"image": "a.jpg", "caption": "ok"}\n', '{"image": \n', "not valid JSON"),
    ("x.jsonl", "", '{"image": "a.jpg", "caption": "ok"}\n', '{"image": "b.jpg", "caption": 5}\n', "must be text"),
]


@pytest.mark.parametrize(("name", "header", "good", "bad", "cause"), BAD_RECORDS, ids=[row[-1] for row in BAD_RECORDS])
def test_one_bad_record_is_skipped_and_many_are_refused(dataset, name, header, good, bad, cause):
    found = dataset({name: header + bad + good})
    assert found.captions.texts == {"images/a.jpg": ["ok"]}
    assert cause in found.skipped[name]
    with pytest.raises(DatasetError, match=rf"{name}, (line|entry) [23]: .*{cause}"):
        dataset({name: header + good + bad * 4})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", 'filename,caption\na.jpg,"open\nb.jpg,ok', "x.csv, line 2"),
        ("x.csv", TABLE.encode("utf-16"), "x.csv, line 1: not UTF-8"),
        ("x.json", '{"images": [{"filename": "a.jpg", "raw": "a"},]}', "x.json, line 1: not valid JSON"),
        ("x.json", '[{"image": "a.jpg",\n"caption": ', "x.json, line 2: not valid JSON"),
        ("x.json", '[{"image": "a.jpg", "caption": "a", "n": ' + "9" * 5000 + "}]", "too long a number"),
        ("x.json", '[{"image": "a.jpg", "caption": ' + "[" * 600 + "]" * 600 + "}]", "must be text"),
    ],
    ids=["quote", "encoding", "one line", "cut short", "long number", "deep"],
)
def test_a_broken_caption_file_is_refused_by_name_and_cause(dataset, name, content, message):
    with pytest.raises(DatasetError, match=message):
        dataset({name: content})


def test_files_without_captions_are_listed_and_stop_nothing(dataset):
    listed = {"log.csv": "time,heading (°)".encode("cp1252"), "sizes.csv": "a,b", "empty.json": "", "x.parquet": "?"}
    listed["notes.json"] = [{"image": "a.jpg", "remark": "a road"}]
    found = dataset(listed | {"x.csv": TABLE, "product.json": {"title": "A product"}})
    assert (found.captions.texts, set(found.skipped)) == (EXPECTED, set(listed))


def test_parquet_is_read(folder):
    parquet.write_table(pyarrow.table({"file_name": [*CAPTIONS], "text": [*CAPTIONS.values()]}), folder / "x.parquet")
    assert Dataset.read(folder).captions.texts == EXPECTED


def test_another_encoding_is_named(folder):
    (folder / "x.csv").write_bytes(TABLE.encode("cp1252"))
    with pytest.raises(DatasetError, match="line 4: not UTF-8"):
        Dataset.read(folder)


def test_blank_precomp_lines_shift_nothing(folder, caplog):
    files = {"test_caps.txt": "a1\n\na3\n.\n\nb1\nb2\nb3\nb4\n\n", "test_filename.txt": "a.tif\nb.tif\n"}
    captions = read(folder, files)
    assert captions.texts == {"images/a.jpg": ["a1", "a3"], "images/b.jpg": ["b1", "b2", "b3", "b4"]}
    assert set(captions.file_splits.values()) == {"test"}
    assert "4 empty captions" in caplog.text
    assert "Matched 2 names to an image of the same stem" in caplog.text
    with pytest.raises(DatasetError, match="3 lines for the 2 names"):
        read(folder, {"test_caps.txt": "a\nb\nc\n"})


def test_an_ambiguous_or_absent_name_is_counted_and_never_guessed(folder, caplog):
    touch(folder, "other/a.jpg")
    write_captions(folder, {"a.jpg": ["which"], "images/b.jpg": ["mine"], "gone/b.jpg": ["not mine"]})
    captions = Dataset.read(folder).captions
    assert captions.texts == {"images/b.jpg": ["mine"]}
    assert set(captions.missing) == {"a.jpg", "gone/b.jpg"}
    assert "2 captioned names" in caplog.text
    assert "no caption for 2 images" in caplog.text


def test_two_files_that_disagree_need_a_choice(folder):
    write_captions(folder, CAPTIONS)
    assert read(folder, {"x.csv": TABLE}).texts == EXPECTED
    with pytest.raises(DatasetError, match="--captions"):
        read(folder, {"x.csv": "filename,caption\na.jpg,other"})
    assert read(folder, {}, "x.csv").texts == {"images/a.jpg": ["other"]}
    assert read(folder, {}, "none").texts == {}


def test_each_split_folder_keeps_its_own_metadata(folder):
    touch(folder, "train/1.jpg", "validation/1.jpg")
    read(folder, {f"{name}/metadata.csv": f"file_name,text\n1.jpg,{name}" for name in ("train", "validation")})
    assert Dataset.read(folder).captioned("val") == {"validation/1.jpg": ["validation"]}


@pytest.mark.parametrize("label", ["0 0.5 0.5 0.1 1e-2", "gsd:0.1\n1 2 3 4 5 6 7 8 small-vehicle 0", "(1,2),(3,4),5"])
def test_box_labels_beside_an_image_are_never_captions(folder, label):
    assert read(folder, {"images/a.txt": label}).texts == {}
