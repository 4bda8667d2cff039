import json
import shutil
from itertools import permutations

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from indexer import build, evaluate
from indexer.datasets.dataset import Dataset
from indexer.evaluation.recall import Recall
from retrieval import Collection, SkyseekError
from tests.generated_data import save, write_captions

OWNERS = np.array([0, 0, 1, 2, 2])


@given(arrays(int, (3, 5), elements=st.integers(0, 2)), st.integers(1, 6))
def test_ties_score_their_average_over_every_order(scores, k):
    def chance(row, right):
        orders = permutations(range(len(row)))
        return np.mean([right[sorted(order, key=lambda place: -row[place])[:k]].any() for order in orders])

    recall = Recall.of_scores(scores, OWNERS)
    assert recall.image_to_text.chance_within(k) == pytest.approx([chance(scores[i], i == OWNERS) for i in range(3)])
    expected = [chance(scores[:, c], np.arange(3) == OWNERS[c]) for c in range(5)]
    assert recall.text_to_image.chance_within(k) == pytest.approx(expected)


def test_recall_from_plain_searches_equals_what_eval_gives(sample, folder, sky):
    captions, taken = {}, set()
    for path, texts in Dataset.read(sample).captioned("train").items():
        words = {text: frozenset(text.lower().strip(" .").split()) for text in texts}
        if fresh := [text for text in texts if words[text] not in taken]:  # No ties.
            captions[shutil.copy(sample / path, folder).rpartition("/")[2]] = fresh
            taken.update(words.values())
    write_captions(folder, captions, "test")
    build(folder, sky)
    result = evaluate(folder)
    with Collection.open(sky) as collection:
        found = {
            "image_to_text": [(name, collection.search(image=folder / name, target="captions")) for name in captions],
            "text_to_image": [(name, collection.search(text)) for name in captions for text in captions[name]],
        }
    for side, searches in found.items():
        for k in (1, 5, 10):
            recall = 100 * np.mean([name in [hit.path for hit in hits[:k]] for name, hits in searches])
            assert result[side][f"R@{k}"] == pytest.approx(recall)
    assert result["mR"] == pytest.approx(np.mean([list(result[side].values()) for side in found]))
    assert result["mR_interval"][0] < result["mR"] < result["mR_interval"][1]


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_eval_stops_when_an_image_cannot_be_scored(folder, fault):
    write_captions(folder, {"a.jpg": ["a road"], "b.jpg": ["a lake"]}, "test")
    save(folder / "a.jpg")
    if fault == "damaged":
        (folder / "b.jpg").touch()
    with pytest.raises(SkyseekError, match=r"b\.jpg.*nothing was scored"):
        evaluate(folder)


def test_own_scores_and_embeddings_stand_beside_a_model(skyseek, sample, tmp_path):
    perfect = np.repeat(np.eye(11), 5, axis=1)
    np.save(tmp_path / "perfect.npy", perfect.T)
    with h5py.File(tmp_path / "blind.h5", "w") as file:
        file["images"], file["captions"] = np.ones((11, 4)), np.ones((55, 4))
    models = [
        part for model in ("bundled", tmp_path / "perfect.npy", tmp_path / "blind.h5") for part in ("--model", model)
    ]
    bundled, best, blind = json.loads(skyseek("eval", sample, *models, "-k", 2, "--format", "json").stdout)
    assert (bundled["split"], bundled["images"], bundled["captions"]) == ("test", 11, 55)
    assert best["mR"] == 100
    assert blind["text_to_image"] == {"R@2": pytest.approx(200 / 11)}
    np.save(tmp_path / "wrong.npy", np.eye(3))
    assert "(11, 55)" in skyseek("eval", sample, "--model", tmp_path / "wrong.npy", fails=True).stderr


def test_eval_prints_tables_and_a_report_that_it_never_overwrites(skyseek, folder, tmp_path):
    names = [save(folder / f"{kind}.jpg", kind=kind).name for kind in ("harbor", "forest")]
    write_captions(folder, dict(zip(names, [["<b>trees in a forest"], ["boats in a harbor"]], strict=True)), "test")
    assert "test split: 2 images, 2 captions" in skyseek("eval", folder, "--report", tmp_path / "r.html").stdout
    assert "&lt;b&gt;trees" in (tmp_path / "r.html").read_text()
    assert "--force" in skyseek("eval", folder, "--report", tmp_path / "r.html", fails=True).stderr
    assert skyseek("eval", folder, "--format", "csv").stdout.startswith("model,i2t R@1,")
    assert "\\begin{tabular}" in skyseek("eval", folder, "--format", "latex").stdout


def test_a_copy_of_a_standard_benchmark_is_marked_as_one(skyseek, folder, tmp_path):
    write_captions(folder, {save(folder / f"{n}.jpg").name: ["a road"] * 5 for n in range(210)}, "test")
    np.save(tmp_path / "s.npy", np.zeros((210, 1050)))
    result = skyseek("eval", folder, "--model", tmp_path / "s.npy")
    assert "published: AMFMN" in result.stdout
    assert "not the standard one" in result.stderr
