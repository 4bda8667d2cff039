import io
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from indexer import build
from retrieval import Collection, SkyseekError
from retrieval.store.writer import writing
from tests.generated_data import ids_by_path, save, stored
from webui.app import create_app

KINDS = ("forest", "harbor", "airport")
FORMAT_1 = Path(__file__).parents[1] / "format-1.sky"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("teaching")
    for kind in KINDS:
        for seed in range(12):
            save(root / "imagery" / kind / f"{seed}.png", seed, kind)
    build(root / "imagery", root / "a.sky")
    return root


@pytest.fixture
def imagery(original, tmp_path):
    return shutil.copytree(original / "imagery", tmp_path / "imagery")


@pytest.fixture
def sky(original, tmp_path):
    return shutil.copytree(original / "a.sky", tmp_path / "a.sky")


@pytest.fixture
def collection(sky):
    with Collection.open(sky, "cpu") as opened:
        yield opened


def members(collection, name="woods"):
    return {hit.path: hit.probability for hit in collection.search(label=name, k=1000)}


def forests(*without):
    return {f"forest/{seed}.png" for seed in range(12) if seed not in without}


def judge(collection, hits, **options):
    yes, no = ([hit.id for hit in hits if hit.path.startswith("forest") == verdict] for verdict in (True, False))
    return collection.teach("woods", yes=yes, no=no, **options)


@pytest.fixture
def taught(collection, sky):
    """The forests, of which the user has rejected one. No classifier would."""
    ids = ids_by_path(sky)
    others = [ids[f"{kind}/{seed}.png"] for kind in KINDS[1:] for seed in range(3)]
    collection.teach("woods", yes=[ids[f"forest/{seed}.png"] for seed in range(1, 9)], no=others)
    collection.teach("woods", no=[ids["forest/0.png"]], sample=True)
    assert members(collection).keys() == forests(0)
    return collection


@pytest.mark.parametrize("text", ["a forest", "an airport", "qqqq"])
def test_two_rounds_find_the_class_even_from_a_wrong_text_and_ask_nothing_twice(collection, text):
    first = collection.teach("woods", text).hits
    second = judge(collection, first).hits
    progress = judge(collection, second)
    assert len({hit.id for hit in first + second + progress.hits}) == 30
    assert members(collection).keys() == forests()
    assert (progress.taught.members, progress.taught.yes + progress.taught.no) == (12, 20)


def test_a_class_is_a_label_in_every_command(skyseek, sky, taught, tmp_path):
    def answer(*arguments):
        return json.loads(skyseek(*arguments, "--format", "json").stdout)

    hits = answer("search", sky, "--label", "Woods", "-k", 100)
    probabilities = [hit["probability"] for hit in hits]
    assert {hit["path"] for hit in hits} == forests(0)
    assert probabilities == sorted(probabilities, reverse=True)
    assert probabilities[7] == 1 > probabilities[8] >= probabilities[-1] >= 0.5
    assert {hit["path"] for hit in answer("search", sky, "boats", "--label", "woods", "--path", "1*")} == {
        *("forest/1.png", "forest/10.png", "forest/11.png")
    }
    assert answer("count", sky) == [{"label": "woods", "count": 11}]
    assert answer("info", sky)["class_counts"] == {"woods": 11}
    assert [(one["name"], one["yes"], one["no"]) for one in answer("teach", sky)] == [("woods", 8, 7)]
    assert len(answer("teach", sky, "woods")) == 10
    skyseek("export", sky, "-o", tmp_path / "woods.parquet", "--label", "woods")
    rows = pq.read_table(tmp_path / "woods.parquet").to_pylist()
    assert {row["id"]: (row["label"], row["probability"]) for row in rows} == {
        hit["id"]: ("woods", hit["probability"]) for hit in hits
    }


def test_a_class_of_regions_is_listed_and_counted_in_images(regions_sky, tmp_path):
    with Collection.open(shutil.copytree(regions_sky, tmp_path / "r.sky"), "cpu") as collection:
        planes, ships = (
            {hit.id for hit in collection.search(label=name, target="regions", k=999)} for name in ("airplane", "ship")
        )
        collection.teach("airliner", yes=sorted(planes)[:5], no=sorted(ships)[:5])
        for _ in range(2):
            asked = {hit.id for hit in collection.teach("airliner").hits}
            collection.teach("airliner", yes=asked & planes, no=asked - planes)
        hits = collection.search(label="airliner", k=999)
        assert len(planes ^ {hit.id for hit in hits}) < len(planes) / 2
        paths = [hit.path for hit in hits]
        expected = {path: paths.count(path) for path in paths if paths.count(path) >= 2}
        assert {hit.path: hit.count for hit in collection.search("2 or more airliners", k=999)} == expected != {}
        download = create_app(collection).test_client().get("/api/export?label=airliner&format=parquet&k=5").data
        ids, vectors = collection.vectors(label="airliner")
        first = pq.read_table(io.BytesIO(download)).to_pylist()[0]
        assert first["vector"] == pytest.approx(vectors[ids == hits[0].id][0])
        with pytest.raises(SkyseekError, match="already has a class 'ship'"):
            collection.teach("ship", target="regions")


def test_later_files_are_covered_and_judgements_follow_a_moved_file(taught, imagery, sky):
    save(imagery / "new.png", 40, "forest")
    (imagery / "forest/0.png").rename(imagery / "moved.png")
    (imagery / "forest/1.png").unlink()
    save(imagery / "forest/2.png", 41, "airport")
    save(imagery / "airport/0.png", 42, "forest")
    build(imagery, sky, prune=True)
    assert members(taught).keys() == forests(0, 1, 2) | {"new.png", "airport/0.png"}
    assert (taught.taught()[0].yes, taught.taught()[0].no) == (8, 7)


def test_judgements_survive_a_repair_that_gives_every_item_a_new_id(taught, imagery, sky):
    before, old_ids = members(taught), set(stored(sky))
    for segment in (sky / "data").glob("images-*.h5"):
        segment.unlink()
    build(imagery, sky)
    assert old_ids.isdisjoint(stored(sky))
    assert members(taught) == pytest.approx(before, abs=1e-3)
    assert len(taught.teach("woods", k=100).hits) == 36 - 15


def test_teaching_works_while_a_build_holds_the_lock_and_from_several_threads(collection, sky):
    ids = sorted(stored(sky))[:8]
    with writing(sky), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id: collection.teach("woods", yes=id, k=0), ids))
    assert collection.taught()[0].yes == 8


def test_a_kill_in_the_middle_of_a_write_loses_nothing(taught, sky):
    code = """
import os, pathlib, sys
from retrieval.store.judgements import editing
with editing(pathlib.Path(sys.argv[1])) as store:
    store._db.execute("PRAGMA cache_size = 1")
    store.erase(store.classes()[0])
    os._exit(9)
"""
    before = members(taught)
    assert subprocess.run([sys.executable, "-c", code, sky]).returncode == 9
    assert (sky / "taught.sqlite-journal").exists()
    with Collection.open(sky, "cpu") as reopened:
        assert members(reopened) == before


def test_undo_takes_back_a_round_a_deletion_and_at_last_the_class(taught, sky):
    before = members(taught)
    taught.teach("woods", "an airport", yes=[id for path, id in ids_by_path(sky).items() if "airport" in path])
    assert members(taught) != before
    assert taught.teach("woods", undo=True).taught.text is None
    assert members(taught) == before
    taught.teach("woods", rename="Tall  Trees")
    taught.teach("tall trees", delete=True)
    with pytest.raises(SkyseekError, match="no class 'tall trees'"):
        members(taught, "tall trees")
    taught.teach("tall trees", undo=True)
    assert members(taught, "tall trees") == before
    taught.teach("tall trees", undo=True)
    assert taught.teach("tall trees", undo=True).taught is None
    assert taught.taught() == []


def test_a_class_is_carried_to_another_model_and_other_paths(taught, imagery, sky, tmp_path):
    (imagery / "forest").rename(imagery / "trees")
    (imagery / "harbor/0.png").unlink()
    build(imagery, tmp_path / "b.sky", model=next(FORMAT_1.glob("data/scene-*")), device="cpu")
    with Collection.open(tmp_path / "b.sky", "cpu") as other:
        progress = other.teach("woods", source=sky, k=100)
        found = members(other)
    assert (progress.taught.yes, progress.taught.no, len(progress.hits)) == (8, 7, 35 - 14)
    assert "For 1 of them this collection has no such item, so they are only examples." in progress.notices
    assert {path for path, probability in found.items() if probability == 1} == {f"trees/{n}.png" for n in range(1, 9)}
    assert "trees/0.png" not in found


def test_carrying_does_not_mistake_another_image_of_the_same_name(taught, imagery, sky, tmp_path):
    save(imagery / "forest/1.png", 50, "airport")
    build(imagery, tmp_path / "b.sky")
    with Collection.open(tmp_path / "b.sky", "cpu") as other:
        other.teach("woods", source=sky)
        assert members(other).keys() == forests(0, 1)


def test_a_format_1_collection_is_taught_without_being_changed(tmp_path):
    sky = shutil.copytree(FORMAT_1, tmp_path / "old.sky")
    ids = ids_by_path(sky)
    with Collection.open(sky, "cpu") as collection:
        collection.teach("port", "harbor", yes=ids["harbor.jpg"], no=ids["forest.jpg"])
        assert members(collection, "port")["harbor.jpg"] == 1
    assert (sky / "skyseek.sqlite").read_bytes() == (FORMAT_1 / "skyseek.sqlite").read_bytes()


def test_judging_the_whole_sample_gives_the_exact_total_and_more_teaching_ends_it(collection):
    progress = judge(collection, collection.teach("woods", "a harbor", k=4).hits, sample=False)
    progress = collection.teach("woods", sample=True)
    assert progress.taught.estimate is None
    assert not any(hit.score or hit.probability for hit in progress.hits)
    while progress.hits:
        progress = judge(collection, progress.hits, sample=True)
    total = progress.taught.estimate.total
    assert (total.value, total.low, total.high, progress.taught.sampled) == (12, 12, 12, 32)
    assert collection.teach("woods", "a forest").taught.sampled == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["woods", "--yes", 1, "--yes", 99999], "no id 99999"),
        (["woods", "--yes", 1, "--no", 1], "both yes and no"),
        (["woods", "--yes", 40], "one of the captions"),
        (["woods", "--in", "regions"], "taught on images"),
        (["other", "--in", "regions"], "no regions"),
        (["a:b"], "no comma, colon"),
        (["other", "--undo"], "no taught class 'other'"),
        (["other", "--sample"], "no taught class 'other'"),
        (["woods", "--delete", "--yes", 1], "one call at a time"),
        (["woods", "--from", "nowhere"], "has no taught class"),
        (["--delete"], "Name the class"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(skyseek, sky, taught, arguments, message):
    before = (sky / "taught.sqlite").read_bytes()
    assert message in skyseek("teach", sky, *arguments, fails=True).stderr
    assert (sky / "taught.sqlite").read_bytes() == before


def test_damaged_judgements_are_reported_and_left_alone_while_search_goes_on(skyseek, sky, taught):
    (sky / "taught.sqlite").write_bytes(junk := np.random.default_rng(0).bytes(8192))
    assert "Restore it from a copy" in skyseek("search", sky, "forest").stderr
    assert "Restore it from a copy" in skyseek("teach", sky, "woods", "--yes", 1, fails=True).stderr
    assert "Restore it from a copy" in skyseek("info", sky, "--check", fails=True).stderr
    assert (sky / "taught.sqlite").read_bytes() == junk
