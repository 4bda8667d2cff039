"""Collections of format 1 answer as they did, before and after a writer migrates them.

Never remake format-1-regions: it stands for what users have on disk. Release 0.4.0 built it and wrote answers.json,
with a toy scene model and a detector of coloured rectangles. Its region model's file holds only the class names.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from indexer import build
from retrieval import Collection
from retrieval.files import checksum
from retrieval.search.details import details_of
from retrieval.store import migrations
from retrieval.store.catalog import Catalog
from retrieval.store.health import problems
from retrieval.store.layout import FORMAT
from retrieval.store.migrations import NewColumn, NewTable
from retrieval.store.writer import writing

FIXTURE = Path(__file__).with_name("format-1-regions")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "old") / "a.sky"


def assert_answers_as_before(collection):
    for case in json.loads((FIXTURE / "answers.json").read_text()):
        hits = json.loads(json.dumps([hit.as_json() for hit in collection.search(**case["query"])]))
        expected = [hit | {"score": pytest.approx(hit["score"], abs=1e-4)} for hit in case["hits"]]
        assert [{key: hit[key] for key in then} for hit, then in zip(hits, expected, strict=True)] == expected
    with collection.reading() as reader:
        assert problems(reader.catalog) == []


def test_reading_gives_the_old_answers_and_changes_nothing(old):
    before = checksum(old / "skyseek.sqlite")
    with Collection.open(old, "cpu") as collection:
        assert_answers_as_before(collection)
        assert [collection.info()[key] for key in ("format", "files", "regions")] == [1, 4, 8]
    assert checksum(old / "skyseek.sqlite") == before


def test_a_read_only_disk_gives_the_old_answers(old, monkeypatch):
    def connect(address, **options):
        """File modes do not stop root, so this refuses as SQLite does where it cannot make its shared memory."""
        if "immutable=1" not in address:
            raise sqlite3.OperationalError("unable to open database file")
        return real_connect(address, **options)

    real_connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    with Collection.open(old, "cpu") as collection:
        assert_answers_as_before(collection)
        assert {path.name for path in old.iterdir()} == {"data", "skyseek.sqlite"}


def test_a_rerun_migrates_it_under_an_open_reader_and_keeps_every_id(old):
    with Collection.open(old, "cpu") as collection:
        assert_answers_as_before(collection)
        facts = build(old.with_name("imagery"), old, device="cpu")
        assert (facts["format"], facts["options"]["tile"]) == (FORMAT, ["64"])
        assert_answers_as_before(collection)


@pytest.mark.parametrize("migrated", [False, True])
def test_a_frames_details_list_the_objects_that_it_is_counted_by(old, migrated):
    if migrated:
        build(old.with_name("imagery"), old, device="cpu")
    with Collection.open(old, "cpu") as collection, collection.reading() as reader:
        frames = sorted(collection.search("road", path="camera.mp4"), key=lambda hit: hit.time)
        labels = [sorted(region.label for region in details_of(reader, frame.id).objects) for frame in frames]
    assert labels == [["car"]] * 2 + [["car", "truck"]] * 3


def test_an_addition_reads_the_same_before_and_after_it_is_made(old, monkeypatch):
    additions = [NewColumn("files", "pixels", "INTEGER", "width * height"), NewTable("notes", "(text TEXT)")]
    monkeypatch.setattr(migrations, "ADDITIONS", migrations.ADDITIONS + additions)

    def read():
        catalog.begin()
        rows = [catalog.value(f"SELECT {what}") for what in ("max(pixels) FROM files", "count(*) FROM notes")]
        catalog.end()
        return rows

    with closing(Catalog(old)) as catalog:
        assert read() == [160 * 64, 0]
        with writing(old) as writer:
            writer.db.execute("INSERT INTO notes VALUES ('a note')")
        assert read() == [160 * 64, 1]
