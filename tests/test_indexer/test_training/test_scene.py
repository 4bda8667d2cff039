import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from indexer import build, evaluate, train
from indexer.datasets.dataset import Captioned
from indexer.training import loop
from indexer.training.scene.losses import contrastive_loss, triplet_loss
from indexer.training.scene.pairs import Pairs
from indexer.training.scene.phrases import word_phrases
from indexer.training.scene.recipes import RECIPES
from retrieval import Collection, SkyseekError
from retrieval.models.archive import Archive
from retrieval.models.registry import find_model, load_scene_model
from tests.generated_data import save, write_captions

QUICK = {"image_size": 64, "epochs": 2, "batch_size": 8, "device": "cpu"}
KINDS = {"harbor": "zorbles", "forest": "quuxwood"}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Twenty captioned scenes with no val split, described in words that no model knows."""
    folder = tmp_path_factory.mktemp("own")
    names = {
        save(folder / f"{kind}{n}.jpg", n, kind).name: [word] * 2 for kind, word in KINDS.items() for n in range(10)
    }
    write_captions(folder, names)
    return folder


@pytest.fixture(scope="module")
def tuned(own, tmp_path_factory):
    train(own, path := tmp_path_factory.mktemp("models") / "tuned", start="bundled", image_size=64)
    return path


def matches(*folders):
    pairs = Pairs([Captioned(list(range(len(captions))), captions) for captions in folders], str)
    return pairs.matches(torch.arange(len(pairs)), "cpu")


def test_the_triplet_loss_matches_a_worked_example():
    # Only the second pair is within the margin of a wrong one: 0.2 - 0.5 + 0.4, and 0.2 - 0.5 + 0.6.
    loss = triplet_loss(torch.tensor([[0.9, 0.6], [0.4, 0.5]]), matches([["a"], ["b"]]))
    assert loss == pytest.approx((0.1 + 0.3) / 2)


def test_a_shared_caption_is_a_positive_for_each_of_its_images():
    batch = matches([["a"], ["a", ""], ["b"]])
    assert batch.counts.tolist() == [[1, 0], [1, 0], [0, 1]]
    # All that is left is that "a" cannot choose between its two images.
    assert contrastive_loss(2 * batch.counts - 1, batch) == pytest.approx(np.log(2) / 3, abs=1e-4)


def test_another_folders_caption_is_not_a_wrong_one():
    assert contrastive_loss(torch.ones(2, 2), matches([["a"]], [["b"]])) == pytest.approx(0)
    assert contrastive_loss(torch.ones(2, 2), matches([["a"], ["b"]])) == pytest.approx(np.log(2))


def test_fine_tuning_learns_new_words_and_keeps_old_ones(own, tuned, sky):
    build(own, sky, model=tuned)
    with Collection.open(sky) as collection:
        for kind, word in [*KINDS.items(), ("harbor", "boats in a harbor")]:
            assert all(kind in hit.path for hit in collection.search(word, k=5))


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for kind, name in {"harbor": "Zorbles", "forest": "QuuxWood", "airport": "airport"}.items():
        for n in range(8):
            save(folder / ("train" if n < 5 else "val") / name / f"{n}.jpg", n, kind)
    return folder


def test_class_folders_teach_their_names(classes, tmp_path, sky):
    score = train(classes, tmp_path / "m", start="bundled", image_size=64, epochs=10, rate=1e-3)
    build(classes, sky, model=tmp_path / "m", split="val")
    with Collection.open(sky) as collection:
        for text, name in {"zorbles": "Zorbles", "a photo of quux wood": "QuuxWood", "airfield": "airport"}.items():
            assert all(name in hit.path for hit in collection.search(text, k=3))
    assert score > 90
    assert 0 < Archive.open(tmp_path / "m").about["weak_score"] < 1


def test_broadening_mixes_all_kinds_of_folder_and_keeps_the_old_space(classes, own, folder, tmp_path, monkeypatch):
    save(folder / "images/a.jpg", 1, "airport", 300)
    (folder / "labels").mkdir()
    (folder / "labels/a.txt").write_text("0 0.5 0.5 0.3 0.3")
    (folder / "classes.txt").write_text("airliner")
    monkeypatch.setattr("indexer.training.scene.phrases.PHRASES_PER_WORDING", 1)
    monkeypatch.setattr("indexer.training.scene.train.word_phrases", lambda words, *_: word_phrases(words[:99], [], 1))
    monkeypatch.setitem(RECIPES, "broaden", replace(RECIPES["broaden"], refit_steps=100))
    options = {"start": "bundled", "teacher": "bundled", "recipe": "broaden", "epochs": 1, "image_size": 64}
    train([own, classes, folder], tmp_path / "m", **options)
    old, new = (find_model(name, "scene") for name in ("bundled", tmp_path / "m"))
    frozen, texts = "image.trunk.layer3.0.bn1.running_var", ["a river", "many cars"]
    assert np.array_equal(old.archive().stored(frozen), new.archive().stored(frozen))
    assert (load_scene_model(old).embed_texts(texts) * load_scene_model(new).embed_texts(texts)).sum(1).min() > 0.9
    assert {"zorbles", "#a"} <= set(new.about["words"])
    with pytest.raises(SkyseekError, match="Boxes alone"):
        train(folder, tmp_path / "other")


def test_a_model_knows_its_training_images_under_other_names(own, tuned, folder):
    for n in range(3):
        Image.open(own / f"harbor{n}.jpg").resize((130, 130)).save(folder / f"{n}.png")
    save(folder / "3.png", 77, "harbor")
    write_captions(folder, {f"{n}.png": ["boats"] for n in range(4)}, "test")
    assert evaluate(folder, model=tuned)["seen_in_training"] == 3


def test_an_interrupted_run_resumes_to_the_very_same_model(own, tmp_path, monkeypatch, caplog):
    options = {"pretrained": False, "seed": 5, **QUICK}
    train(own, tmp_path / "whole", **options)
    step, steps = loop._step, iter(range(4))

    def step_until_killed(*arguments):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(loop, "_step", step_until_killed)
        with pytest.raises(KeyboardInterrupt):
            train(own, tmp_path / "broken", **options)
    with pytest.raises(SkyseekError, match="other data or settings"):
        train(own, tmp_path / "broken", **options | {"seed": 6})
    train(own, tmp_path / "broken", **options)
    assert "Resuming at step 4 of 6" in caplog.text
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "whole").read_bytes()
    assert not (tmp_path / "broken.checkpoint").exists()


def test_the_loop_keeps_the_epoch_that_is_best_on_val(tmp_path):
    class Drifting:
        metric, network, trunk, seen = "score", torch.nn.Linear(1, 1), torch.nn.Module(), list[float]()

        def __len__(self):
            return 2

        def loss(self, examples):
            return self.network.bias.sum()

        def validate(self):
            self.seen.append(self.network.bias.item())
            return [1, 3, 2][len(self.seen) - 1]

    task = Drifting()
    assert loop.fit(task, loop.Schedule(3, 2, 0.1, 0.1, 0), 0, tmp_path / "model", "") == [1, 3, 2]
    assert task.network.bias.item() == task.seen[1] != task.seen[2]


def test_the_paper_recipe_trains_and_never_reads_the_test_split(skyseek, own, folder, tmp_path):
    shutil.copytree(own, folder / "train")
    (folder / "test").mkdir()
    (folder / "test/1.jpg").write_text("not an image, and never opened")
    (folder / "test/metadata.csv").write_text("file_name,text\n1.jpg,secret secret")
    (tmp_path / "banned").mkdir()
    shutil.copy(own / "harbor0.jpg", tmp_path / "banned")
    flags = ["--recipe", "paper", "--no-pretrained", "--epochs", 1, "--image-size", 64, "--without", "aspp"]
    result = skyseek("train", folder, "-o", tmp_path / "m", "--exclude", tmp_path / "banned", *flags)
    about = Archive.open(tmp_path / "m").about
    assert (sorted(about["words"]), about["config"]["drop_stop_words"]) == (sorted(KINDS.values()), True)
    assert "Skipped" not in result.stderr
    assert "Left out 1 image" in result.stderr
    assert "--force" in skyseek("train", folder, "-o", tmp_path / "m", fails=True).stderr


def test_the_paper_rate_falls_by_0_7_every_20_epochs():
    schedule = RECIPES["paper"].schedule
    assert [schedule.rate_factor(step, 700) for step in (0, 199, 200, 699)] == pytest.approx([1, 1, 0.7, 0.343])
