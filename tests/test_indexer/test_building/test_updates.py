import os
import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from rasterio.transform import from_origin

from indexer import build
from indexer.building.commit import Committer
from retrieval import Collection, SkyseekError
from retrieval.imagery.open import open_image
from retrieval.models.archive import write_archive
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.model import SceneModel
from retrieval.store import maintenance
from retrieval.store.catalog import Catalog
from retrieval.store.files import read_files
from retrieval.store.health import problems
from tests.generated_data import bands_of, ids_by_path, save, scene, stored, write_captions, write_raster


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
    assert len(list((sky / "data").glob("images-*"))) <= maintenance.MAX_SMALL_SEGMENTS


def test_a_large_set_gets_an_index_that_sees_later_changes(folder, sky, sample, monkeypatch, skyseek):
    monkeypatch.setattr(maintenance, "MIN_INDEXED_ROWS", 500)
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
        with open_image(self.root / "data" / name) as image:
            return self.model.embed_images(self.model.view(image, None)[None])[0]

    def teardown(self):
        self.search("a road")
        with self.collection.reading() as reader:
            assert problems(reader.catalog) == []
        self.collection.close()
        shutil.rmtree(self.root)


TestUpdates = Updates.TestCase
TestUpdates.settings = settings(max_examples=8, stateful_step_count=20)


def replace_after_planning(monkeypatch, change):
    """`change` is called once, after the next build has read the headers and before it reads any pixels."""
    original = Committer.__init__

    def start(*arguments):
        monkeypatch.setattr(Committer, "__init__", original)
        change()
        original(*arguments)

    monkeypatch.setattr(Committer, "__init__", start)


@pytest.mark.parametrize("size", [600, 700], ids=["same size", "other size"])
def test_a_file_replaced_during_a_build_is_right_after_the_next(tmp_path, folder, sky, monkeypatch, size):
    save(folder / "a.jpg")
    old = write_raster(folder / "b.tif", bands_of(scene(1, size=600)))
    new = write_raster(tmp_path / "new.tif", bands_of(scene(2, size=size)), transform=from_origin(7e5, 5e6, 0.5, 0.5))
    replace_after_planning(monkeypatch, lambda: new.replace(old))
    build(folder, sky)
    build(folder, sky), build(folder, clean := tmp_path / "clean.sky")
    for (key, vector), (clean_key, clean_vector) in zip(stored(sky).values(), stored(clean).values(), strict=True):
        assert (key, vector @ clean_vector) == (clean_key, pytest.approx(1, abs=1e-3))
    with closing(Catalog(sky)) as one, closing(Catalog(clean)) as other:
        assert read_files(one)["b.tif"] == read_files(other)["b.tif"]


def test_a_copied_product_keeps_its_ids_until_a_band_changes(tmp_path, folder, sky):
    name = "LC08_L2SP_042034_20230605_20230611_02_T1_SR_B{}.TIF".format
    for number, values in zip((4, 3, 2), bands_of(scene()).astype("uint16") + 1, strict=True):
        write_raster(folder / name(number), values[None])
    build(folder, sky)
    before, copy = stored(sky).keys(), shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    build(copy, sky)
    assert stored(sky).keys() == before
    write_raster(copy / name(2), bands_of(scene(1))[:1].astype("uint16") + 1)
    build(copy, sky)
    assert min(stored(sky)) > max(before)


def test_an_empty_raster_is_read_again_only_when_it_changes(folder, sky, built, monkeypatch):
    write_raster(folder / "empty.tif", np.zeros((3, 96, 96), "uint8"), nodata=0)
    [skipped] = build(folder, sky)["skipped"]
    with monkeypatch.context() as patch:
        patch.delattr(SceneModel, "view")
        assert build(folder, sky)["skipped"] == [skipped]
    write_raster(folder / "empty.tif", bands_of(scene()))
    assert build(folder, sky)["skipped"] == []
    assert "empty.tif" in ids_by_path(sky)


def test_losing_the_box_annotations_needs_prune(folder, sky):
    save(folder / "a.png")
    (folder / "classes.txt").write_text("car")
    (folder / "a.txt").write_text("0 0.5 0.5 0.25 0.5")
    build(folder, sky, own_boxes=True)
    (folder / "a.txt").write_text("")
    with pytest.raises(SkyseekError):
        build(folder, sky)
    assert len(stored(sky, "regions")) == 1
