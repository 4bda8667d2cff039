import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from indexer import build
from retrieval import Collection, SkyseekError
from retrieval.store.writer import writing
from tests.generated_data import contents, save, write_captions
from tests.killing import kill_builds


@pytest.fixture
def built(folder, sky):
    write_captions(folder, {save(folder / f"{seed}.jpg", seed).name: ["a road"] for seed in range(3)})
    build(folder, sky)
    return contents(sky)


def test_kills_at_random_moments_lose_nothing_committed(tmp_path):
    assert kill_builds(tmp_path, 8, random.Random(0)) == 8


@pytest.mark.parametrize("largest_file", [33_000, 60_000])
def test_a_full_disk_leaves_the_last_commit_and_a_rerun_goes_on(tmp_path, folder, sky, built, largest_file):
    for seed in range(3, 70):
        save(folder / f"{seed}.jpg", seed % 5)
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({largest_file},) * 2)"
    command = [sys.executable, "-c", f"{limit}; from retrieval.cli import main; main()", "index", folder, "-o", sky]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "last commit stands" in result.stderr
    assert contents(sky) == built
    build(folder, sky), build(folder, tmp_path / "clean.sky")
    assert contents(sky) == contents(tmp_path / "clean.sky")


def test_a_second_writer_is_refused_while_readers_go_on(folder, sky, built):
    with writing(sky), Collection.open(sky) as collection:
        with pytest.raises(SkyseekError, match="Another `skyseek index`"):
            build(folder, sky)
        assert len(collection.search("road")) == 3


@pytest.mark.parametrize("pattern", ["images-*", "captions-*", "scene-*"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted"])
def test_a_damaged_file_is_named_and_the_next_index_repairs_it(skyseek, folder, sky, built, pattern, damage):
    [path] = (sky / "data").glob(pattern)
    data = path.read_bytes()
    path.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:] if damage == "flipped" else data[:-500])
    if damage == "deleted":
        path.unlink()
    assert path.name in skyseek("info", sky, "--check", fails=True).stderr
    if damage != "flipped":
        assert path.name in skyseek("search", sky, "road", fails=True).stderr
    skyseek("index", folder, "-o", sky)
    skyseek("info", sky, "--check")
    assert contents(sky) == built


def test_the_check_sees_rows_without_vectors(skyseek, sky, built):
    with writing(sky) as writer:
        writer.db.execute("INSERT INTO items (id, target, file) VALUES (99, 'images', 1)")
    assert "disagree" in skyseek("info", sky, "--check", fails=True).stderr


def test_a_damaged_catalog_gets_one_line(skyseek, sky, built):
    (sky / "skyseek.sqlite").write_bytes(b"junk" * 500)
    assert "Restore it" in skyseek("search", sky, "road", fails=True).stderr


def overwrite(path, text, replacement):
    data = path.read_bytes()
    assert text in data
    path.write_bytes(data.replace(text, replacement, 1))


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(sql)


CATALOG_DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:8192]),
    "segment renamed": lambda path: overwrite(path, b"images-", b"imagez-"),
    "settings garbled": lambda path: overwrite(path, b'{"name"', bytes(7)),
    "segment rows lost": lambda path: run_sql(path, "DELETE FROM segments"),
    "model row lost": lambda path: run_sql(path, "DELETE FROM meta WHERE key = 'scene_model'"),
}


@pytest.mark.parametrize("damage", CATALOG_DAMAGE)
def test_a_damaged_catalog_is_refused_and_costs_no_data_file(skyseek, folder, sky, built, damage):
    files = set((sky / "data").iterdir())
    CATALOG_DAMAGE[damage](sky / "skyseek.sqlite")
    for command in (("info", sky, "--check"), ("index", folder, "-o", sky)):
        assert "Restore it from a copy" in skyseek(*command, fails=True).stderr
    assert set((sky / "data").iterdir()) == files


@pytest.mark.parametrize("loss", [Path.unlink, lambda path: path.write_text("")], ids=["missing", "emptied"])
def test_losing_the_caption_file_needs_prune(folder, sky, built, loss):
    loss(folder / "dataset.json")
    with pytest.raises(SkyseekError, match=r"3 files.*lose their captions.*--prune"):
        build(folder, sky)
    assert contents(sky) == built
    assert build(folder, sky, prune=True)["captions"] == 0


def test_ctrl_c_ends_the_command_without_waiting_for_a_job(folder, sky, built):
    """The job never ends, as one large photo seems not to."""
    save(folder / "new.jpg", 9)
    script = """
from signal import SIGINT, default_int_handler, pthread_kill, signal
from threading import Event, main_thread
from retrieval.cli import main
from retrieval.models.scene.model import SceneModel
signal(SIGINT, default_int_handler)
SceneModel.view = lambda *_: pthread_kill(main_thread().ident, SIGINT) or Event().wait()
main()
"""
    command = [sys.executable, "-c", script, "index", folder, "-o", sky]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, "Interrupted" in result.stderr, contents(sky)) == (130, True, built)


def test_losing_a_small_caption_file_needs_prune_but_deleting_one_caption_does_not(folder, sky):
    rows = [f"{save(folder / f'{number}.jpg').name},a road\n" for number in range(12)]
    (folder / "most.csv").write_text("image,caption\n" + "".join(rows[:11]))
    (folder / "last.csv").write_text("image,caption\n" + rows[11])
    build(folder, sky)
    (folder / "most.csv").write_text("image,caption\n" + "".join(rows[:10]))
    assert build(folder, sky)["captions"] == 11
    (folder / "last.csv").write_text("")
    with pytest.raises(SkyseekError, match=r"11\.jpg.*--prune"):
        build(folder, sky)
