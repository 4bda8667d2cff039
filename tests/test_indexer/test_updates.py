import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from indexer import build
from indexer.building import upkeep
from retrieval import Collection, SkyseekError
from retrieval.imagery.open import open_image
from retrieval.models.archive import write_archive
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.model import SceneModel
from retrieval.store.health import problems
from tests.generated_data import ids_by_path, save, stored, write_captions


@pytest.fixture
def built(folder, sky):
    for seed in range(12):
        save(folder / f"{'sub' if seed < 4 else 'top'}/{seed}.jpg", seed)
    build(folder, sky)
    return ids_by_path(sky)


@pytest.fixture
def encoded(monkeypatch):
    counts, original = [], SceneModel.embed_images
    monkeypatch.setattr(
        SceneModel, "embed_images", lambda self, batch: counts.append(len(batch)) or original(self, batch)
    )
    return counts


def test_a_rerun_encodes_only_what_changed_and_keeps_other_ids(folder, sky, built, encoded):
    save(folder / "new.jpg", 20)
    save(folder / "top/5.jpg", 21)
    os.utime(folder / "top/6.jpg")
    (folder / "top/7.jpg").unlink()
    build(folder, sky)
    after = ids_by_path(sky)
    assert sum(encoded) == 2
    assert min(after.pop("new.jpg"), after.pop("top/5.jpg")) > max(built.values())
    assert after == {path: id for path, id in built.items() if path not in ("top/5.jpg", "top/7.jpg")}


def test_a_copied_folder_is_not_encoded_again(tmp_path, folder, sky, built, encoded):
    shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    assert build(tmp_path / "copy", sky)["folder"] == str(tmp_path / "copy")
    assert (encoded, ids_by_path(sky)) == ([], built)


def test_edited_captions_are_picked_up_and_the_others_keep_their_ids(folder, sky, built, encoded):
    write_captions(folder, {"0.jpg": ["a road", "a lake"]})
    build(folder, sky)
    before = {key[2]: id for id, (key, _) in stored(sky, "captions").items()}
    write_captions(folder, {"0.jpg": ["a river", "a road"]}, "test")
    build(folder, sky)
    with Collection.open(sky) as collection:
        after = {hit.caption: hit.id for hit in collection.search("water", target="captions", split="test")}
    assert after == {"a road": before["a road"], "a river": max(before.values()) + 1}
    assert not encoded


def test_dropping_over_a_tenth_needs_prune(folder, sky, built):
    shutil.rmtree(folder / "sub")
    with pytest.raises(SkyseekError, match=r"4 of the collection's 12 files.*--prune"):
        build(folder, sky)
    assert ids_by_path(sky) == built
    assert build(folder, sky, prune=True)["files"] == 8


def test_another_folder_with_the_same_names_needs_prune(tmp_path, sky, built):
    for seed, path in enumerate(built):
        save(tmp_path / "other" / path, 30 + seed)
    with pytest.raises(SkyseekError, match="--prune"):
        build(tmp_path / "other", sky)


def test_what_cannot_be_read_keeps_its_rows(folder, sky, built):
    write_captions(folder, {"0.jpg": ["a road"], "5.jpg": ["a lake"]})
    build(folder, sky)
    shutil.rmtree(folder / "sub")
    (folder / "sub").symlink_to("/no/such/disk")
    (folder / "top/5.jpg").write_bytes(b"\xff\xd8\xff half copied")
    facts = build(folder, sky)
    assert [entry["path"] for entry in facts["skipped"]] == ["sub", "top/5.jpg"]
    assert (ids_by_path(sky), facts["captions"]) == (built, 2)


def test_a_rerun_inherits_options_and_refuses_other_vectors(tmp_path, folder, sky):
    save(folder / "train/a.jpg"), save(folder / "test/b.jpg")
    bundled = find_model(None, "scene").archive()
    tensors = {name: bundled.stored(name) for name in bundled._file.keys()}  # noqa: SIM118
    write_archive(own := tmp_path / "own", bundled.about | {"note": "another model"}, tensors)
    build(folder, sky, model=own, split="test", tile=128, bands=[3, 2, 1])
    own.unlink()
    save(folder / "test/c.jpg")
    facts = build(folder, sky)
    assert (facts["files"], facts["options"]["tile"], facts["scene_model"][:3]) == (2, ["128"], "own")
    for option in ({"model": "bundled"}, {"tile": 256}, {"bands": "1,2,3"}):
        with pytest.raises(SkyseekError, match=rf"Leave out --{next(iter(option))}.*new collection"):
            build(folder, sky, **option)


def test_naming_the_bundled_model_keeps_the_one_that_an_earlier_release_bundled(folder, sky, monkeypatch):
    save(folder / "a.jpg")
    first, old = build(folder, sky, model="bundled"), find_model(None, "scene")
    monkeypatch.setattr("indexer.building.models.find_model", lambda *_: replace(old, fingerprint="0" * 64))
    save(folder / "b.jpg", 1)
    assert build(folder, sky, model="bundled") == first | {"files": 2, "images": 2}


def test_many_updates_leave_few_files(folder, sky, built):
    for seed in range(20, 30):
        save(folder / "top/5.jpg", seed)
        build(folder, sky)
    assert len(list((sky / "data").glob("images-*"))) <= upkeep.MOST_SEGMENTS


def test_a_large_set_gets_an_index_that_sees_later_changes(folder, sky, sample, monkeypatch, skyseek):
    monkeypatch.setattr(upkeep, "LARGE", 500)
    shutil.copytree(sample, folder, dirs_exist_ok=True)
    build(folder, sky)
    [index] = (sky / "data").glob("captions-*.faiss")
    with Collection.open(sky) as collection:
        [best] = collection.search("boats", target="captions", k=1)
        (folder / best.path).unlink()
        build(folder, sky)
        assert best.path not in {hit.path for hit in collection.search("boats", target="captions", k=20)}
    index.write_bytes(b"junk")
    assert index.name in skyseek("info", sky, "--check", fails=True).stderr
    build(folder, sky)
    skyseek("info", sky, "--check")
    assert len(list((sky / "data").glob("captions-*.faiss"))) == 1


class Updates(RuleBasedStateMachine):
    """An open collection, updated behind its back, against a dictionary and brute force."""

    names = st.sampled_from([f"{folder}/{name}.png" for folder in "ab" for name in "xyz"])
    texts = st.sampled_from(["a road", "boats in a harbor", "green trees"])

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.model = load_scene_model(find_model(None, "scene"))
        self.files, self.issued = {"keep.png": ["sand"]}, {}
        save(self.root / "data/keep.png")
        self.update()
        self.collection = Collection.open(self.root / "a.sky")

    def update(self):
        write_captions(self.root / "data", self.files)
        build(self.root / "data", self.root / "a.sky", prune=True)

    @rule(name=names, seed=st.integers(1, 5), captions=st.lists(texts, max_size=2))
    def add_or_change(self, name, seed, captions):
        save(self.root / "data" / name, seed)
        self.files[name] = captions
        self.update()

    @rule(name=names)
    def delete(self, name):
        if self.files.pop(name, None) is not None:
            (self.root / "data" / name).unlink()
            self.update()

    @rule(text=texts)
    def search(self, text):
        [query], hits = self.model.embed_texts([text]), self.collection.search(text, k=99)
        assert {hit.path: hit.score for hit in hits} == pytest.approx(
            {p: self.vector(p) @ query for p in self.files}, abs=1e-3
        )
        assert hits == sorted(hits, key=lambda hit: (-hit.score, hit.id))
        captions = self.collection.search(text, k=99, target="captions")
        assert sorted((hit.path, hit.caption) for hit in captions) == sorted(
            (p, t) for p in self.files for t in self.files[p]
        )
        for hit in hits + captions:
            assert self.issued.setdefault(hit.id, (hit.target, hit.path)) == (hit.target, hit.path)

    def vector(self, name):
        with open_image(self.root / "data" / name) as picture:
            return self.model.embed_images(self.model.view(picture, None)[None])[0]

    def teardown(self):
        self.search("a road")
        with self.collection.reading() as reader:
            assert problems(reader.catalog) == []
        self.collection.close()
        shutil.rmtree(self.root)


TestUpdates = Updates.TestCase
TestUpdates.settings = settings(max_examples=8, stateful_step_count=20)
