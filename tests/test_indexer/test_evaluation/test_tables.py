"""Comparing models, on score matrices and without any image."""

import csv
import io
import re

import numpy as np
import pytest

from indexer import evaluate
from indexer.evaluation.evaluate import Comparison
from indexer.evaluation.tables import csv_rows, latex, table_of
from retrieval import SkyseekError
from tests.generated_data import write_captions

IMAGES = 60
NOISE = np.random.default_rng(0).normal(size=(IMAGES, IMAGES))


def scores(skill):
    return NOISE + skill * np.eye(IMAGES)


def captioned(folder):
    folder.mkdir(exist_ok=True)
    write_captions(folder, {f"{number}.jpg": [f"scene {number}"] for number in range(IMAGES)}, "test")
    return folder


def test_a_score_matrix_needs_no_images_but_a_model_does(folder):
    for source in (captioned(folder), folder / "dataset.json"):
        result = evaluate(source, model=np.eye(IMAGES))
        assert (result["images"], result["mR"]) == (IMAGES, 100)
    with pytest.raises(SkyseekError, match="60 images of the test split cannot be found"):
        evaluate(folder)
    with pytest.raises(SkyseekError, match="Its splits: test"):
        evaluate(folder, "val", np.eye(IMAGES))


def test_a_skipped_caption_record_stops_the_scoring(folder):
    (folder / "test.csv").write_text("image,caption\na.jpg,a road\nb.jpg,a lake, frozen\n")
    with pytest.raises(SkyseekError, match=r"line 3: more cells.*nothing was scored"):
        evaluate(folder, model=np.eye(1))


def test_distances_get_a_hint_and_poor_scores_do_not(folder, caplog):
    evaluate(captioned(folder), model=[scores(2), scores(0)])
    assert "distances" not in caplog.text
    evaluate(folder, model=-scores(2))
    assert "looks like distances" in caplog.text


def test_a_paired_interval_shows_a_gain_that_separate_intervals_hide(folder):
    old, same, new = evaluate(captioned(folder), model={"old": scores(1.5), "same": scores(1.5), "new": scores(1.7)})
    assert same["difference"] == {"from": "old", "mR": 0, "mR_interval": (0, 0)}
    assert new["difference"]["mR"] == pytest.approx(new["mR"] - old["mR"])
    assert 0 < new["difference"]["mR_interval"][0] < new["difference"]["mR"]
    assert new["mR_interval"][0] < old["mR_interval"][1]


def test_several_datasets_stand_side_by_side_with_the_best_in_bold(tmp_path, skyseek):
    for dataset, skills in {"north": (9, 0), "south_2": (0, 9)}.items():
        captioned(tmp_path / dataset)
        for model, skill in zip("ab", skills, strict=True):
            np.save(tmp_path / f"{model}-{dataset}.npy", scores(skill))
    command = ["eval", tmp_path / "north", tmp_path / "south_2", "-k", 1]
    command += [
        "--model",
        f"Ours & co={tmp_path}/a-{{dataset}}.npy",
        "--model",
        f"ViT-B/32={tmp_path}/b-{{dataset}}.npy",
    ]
    lines = skyseek(*command, "--format", "latex").stdout.splitlines()
    datasets, _, ours, theirs = (line.removesuffix(r" \\").split(" & ") for line in lines if line.endswith(r"\\"))
    assert datasets[1:] == [r"\multicolumn{3}{c}{north}", r"\multicolumn{3}{c}{south\_2}"]
    assert (ours[0], theirs[0]) == (r"Ours \& co", "ViT-B/32")
    assert ours[1:4] == theirs[4:] == [r"\textbf{100.00}"] * 3
    assert all(re.fullmatch(r"[\d.]+", cell) for cell in ours[4:] + theirs[1:4])
    rows = list(csv.DictReader(io.StringIO(skyseek(*command, "--format", "csv").stdout)))
    assert [row["dataset"] for row in rows] == ["north", "north", "south_2", "south_2"]
    assert float(rows[1]["diff"]) == pytest.approx(float(rows[1]["mR"]) - 100)


def test_models_of_different_classes_keep_each_score_in_its_own_column():
    def result(model, **classes):
        about = {"model": model, "dataset": "d", "split": "test", "images": 1, "boxes": 1, "k": 5}
        about["at_default_confidence"] = {"F1": 50.0, "false_per_image": 1.0}
        return about | {"mAP50": sum(classes.values()) / 2, "mAP50_95": 1.0, "classes": classes, "precision": classes}

    table = table_of(Comparison([result("a", bus=10.0, car=20.0), result("b", car=30.0, ship=40.0)]))
    header, *rows = csv_rows([table])
    a, b = (dict(zip(header, row, strict=True)) for row in rows)
    assert [a[f"AP50 {name}"] for name in ("bus", "car", "ship")] == [10, 20, ""]
    assert [b[f"P@5 {name}"] for name in ("bus", "car", "ship")] == ["", 30, 40]
    assert (a["shared mAP50"], b["shared mAP50"]) == (20, 30)
    assert {table.header[column] for _, column in table.best} == {"shared mAP50", "AP50 car", "P@5 car"}
    assert {line.count(" & ") for line in latex([table]).splitlines() if line.endswith(r"\\")} == {len(header) - 1}
