"""`eval` on a folder for each class."""

import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from indexer import build, evaluate
from indexer.evaluation.precision import ClassRetrieval
from retrieval import Collection, SkyseekError
from tests.generated_data import save

CLASSES = np.array([0, 0, 0, 1, 1, 2])


def average_precision(relevant):
    return 100 * np.mean([np.mean(relevant[: rank + 1]) for rank in np.flatnonzero(relevant)])


@given(arrays(int, (6, 6), elements=st.integers(0, 2)), st.integers(1, 7))
def test_ties_score_their_average_over_every_order(scores, k):
    expected = []
    for query in range(5):  # The last image is alone in its class.
        orders = permutations(set(range(6)) - {query})
        ranked = [CLASSES[sorted(order, key=lambda image: -scores[query, image])] == CLASSES[query] for order in orders]
        expected += [(average_precision(relevant), 100 * relevant[:k].mean()) for relevant in ranked]
    result = ClassRetrieval(list("abc"), CLASSES, scores.__getitem__, None).as_json([k])["image_to_image"]
    assert list(result.values()) == pytest.approx(np.mean(expected, axis=0))


def test_figures_from_plain_searches_equal_what_eval_gives(folder, sky, skyseek):
    kinds = {"Harbor": "harbor", "dense_forest": "forest", "Airport": "airport"}
    for number, name in enumerate([*kinds] * 3):
        save(folder / name / f"{number}.jpg", number, kinds[name])
    build(folder, sky)
    (described := sky.with_name("classes.txt")).write_text("DenseForest: a river\n")
    result = evaluate(folder, classes=described, ks=[2])
    queries = {"Airport": "airport", "dense_forest": "a river", "Harbor": "harbor"}
    with Collection.open(sky) as collection:
        by_name = [[hit.path.startswith(name) for hit in collection.search(text)] for name, text in queries.items()]
        by_image = [
            [hit.path[0] == path.parent.name[0] for hit in collection.search(image=path)[1:]]
            for path in folder.glob("*/*")
        ]
    assert (result["split"], result["images"], result["classes"]) == ("all", 9, 3)
    assert list(result["class_AP"].values()) == pytest.approx(list(map(average_precision, by_name)))
    for side, rankings in {"class_to_image": by_name, "image_to_image": by_image}.items():
        assert result[side]["mAP"] == pytest.approx(np.mean(list(map(average_precision, rankings))))
        assert result[side]["P@2"] == pytest.approx(100 * np.mean([ranking[:2] for ranking in rankings]))
    assert "c2i mAP" in skyseek("eval", folder, "--report", sky.with_name("r.html")).stdout
    assert "class name to image" in sky.with_name("r.html").read_text()


def test_own_scores_are_taken_for_the_test_split_in_order_of_path(folder, skyseek, tmp_path):
    for name in ("test/b/1.jpg", "test/b/2.jpg", "test/a/1.jpg", "test/a/2.jpg", "test/a/3.jpg", "train/a/1.jpg"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    perfect = np.eye(2)[[0, 0, 0, 1, 1]]
    by_name, by_image, both = evaluate(
        folder, model=[perfect, perfect @ perfect.T, {"images": perfect, "classes": np.eye(2)}]
    )
    assert by_name["class_to_image"]["mAP"] == by_image["image_to_image"]["mAP"] == pytest.approx(100)
    assert both["difference"]["class_to_image_mAP"] == 0
    np.save(tmp_path / "s.npy", perfect)
    printed = json.loads(skyseek("eval", folder, "--model", tmp_path / "s.npy", "--format", "json").stdout)
    assert printed["class_AP"] == pytest.approx({"a": 100, "b": 100})
    with pytest.raises(SkyseekError, match=r"\(5, 5\) or \(5, 2\)"):
        evaluate(folder, model=np.eye(3))
    with pytest.raises(SkyseekError, match="no class 'c'"):
        evaluate(folder, classes="c: a lake")
