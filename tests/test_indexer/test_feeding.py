"""How a card is fed. Without one, the CPU acts its part, so that all but CUDA and nvJPEG themselves is tested."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from indexer import build, processes
from indexer.building import images
from indexer.building.reading import Batch
from indexer.building.workers import Workers
from indexer.processes import in_processes
from retrieval import SkyseekError
from retrieval.imagery.open import open_image
from retrieval.models.registry import find_model, load_scene_model
from retrieval.models.scene.card_jpegs import CardJpegs, resized
from retrieval.models.turns import InTurns
from retrieval.store.catalog import Catalog
from tests.generated_data import difference, save, scene, stored
from tests.pretend_card import pretend_card

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks readers")
PLAIN = ["grey.jpg", "wide.jpg", "444.jpg", *(f"{n}.jpg" for n in range(40))]


@pytest.fixture
def mixed(folder):
    for n in range(40):
        save(folder / f"{n}.jpg", n)
    save(folder / "444.jpg", 41, subsampling=0)
    scene(42).convert("L").save(folder / "grey.jpg")
    scene(43, size=600).resize((700, 333)).save(folder / "wide.jpg")
    scene(44).convert("CMYK").save(folder / "10-cmyk.jpg")
    save(folder / "11-rgb.jpg", 45, keep_rgb=True)
    save(folder / "12-progressive.jpg", 46, progressive=True)
    (exif := Image.Exif())[0x0112] = 6
    save(folder / "13-turned.jpg", 47, exif=exif)
    save(folder / "14.png", 48)
    save(folder / "15-tiled.jpg", 0, size=2100)
    (folder / "16-cut.jpg").write_bytes((folder / "0.jpg").read_bytes()[:700])
    return folder


def assert_alike(one, other):
    rows = [stored(path) for path in (one, other)]
    assert [key for key, _ in rows[0].values()] == [key for key, _ in rows[1].values()]
    assert min(rows[0][id][1] @ rows[1][id][1] for id in rows[0]) > 0.99
    with closing(Catalog(one)) as first, closing(Catalog(other)) as second:
        assert [*map(tuple, first.db.execute("SELECT * FROM files"))] == [
            *map(tuple, second.db.execute("SELECT * FROM files"))
        ]


@pytest.mark.parametrize("readers", [0, 2])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_card_takes_just_the_plain_jpegs_and_gives_the_same_collection(
    mixed, sky, tmp_path, monkeypatch, device, readers
):
    plain, taken, embed = build(mixed, sky, device="cpu"), [], CardJpegs.__call__

    def noting(self, data, lengths):
        vectors = embed(self, data, lengths)
        taken.extend(lengths)
        return vectors

    if device == "cpu":
        pretend_card(monkeypatch)
    monkeypatch.setattr(CardJpegs, "__call__", noting)
    monkeypatch.setattr(Workers, "readers", lambda *_: readers)
    monkeypatch.setattr(images, "spare_processes", lambda: readers)
    monkeypatch.setattr(images, "CHUNK", 16)
    assert build(mixed, tmp_path / "b.sky", device=device) == plain
    assert [entry["path"] for entry in plain["skipped"]] == ["16-cut.jpg"]
    _trial, *sizes = taken
    assert sorted(sizes) == sorted((mixed / name).stat().st_size for name in PLAIN)
    assert_alike(sky, tmp_path / "b.sky")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_jpegs_vector_does_not_depend_on_its_batch(mixed, monkeypatch, device):
    if device == "cpu":
        pretend_card(monkeypatch)
    model, files = load_scene_model(find_model(None, "scene"), device), [(mixed / n).read_bytes() for n in PLAIN[:7]]

    def embed(places):
        batch = Batch.of([files[place] for place in places])
        return model.jpeg_encoder()(batch.jpegs, batch.lengths)

    alone = np.vstack([embed([place]) for place in range(7)])
    for count in (model.batch_size // 2, model.batch_size - 1, model.batch_size + 1):
        places = np.arange(count) % 7
        assert np.vecdot(embed(places), alone[places]).min() > 0.999


@pytest.mark.parametrize("fault", ["wrong colours", "no nvJPEG", "fails later"])
def test_pillow_reads_for_a_card_whose_decoder_is_at_fault(mixed, sky, tmp_path, monkeypatch, fault):
    from torchcodec.decoders import decode_jpeg

    def decode(files):
        batches.append(len(files))
        if fault == "no nvJPEG" or len(files) > 1:
            raise RuntimeError
        return [image.flip(0) if fault == "wrong colours" else image for image in decode_jpeg(files)]

    plain, batches = build(mixed, sky, device="cpu"), []
    pretend_card(monkeypatch, decode)
    monkeypatch.setattr(Workers, "readers", lambda *_: 2)
    assert build(mixed, tmp_path / "b.sky", device="cpu") == plain
    assert (max(batches) > 1) == (fault == "fails later")
    assert_alike(sky, tmp_path / "b.sky")


@pytest.mark.gpu
def test_a_build_goes_on_when_the_card_has_little_room(mixed, sky, tmp_path):
    build(mixed, sky, device="cpu")
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 300e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        build(mixed, tmp_path / "b.sky", device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_alike(sky, tmp_path / "b.sky")


@pytest.mark.parametrize("size", [(96, 96), (700, 333)])
def test_torch_resizes_as_pillow_does(tmp_path, size):
    (image := scene(1, size=600).resize(size)).save(tmp_path / "a.png")
    [ours] = resized([torch.tensor(np.asarray(image)).permute(2, 0, 1)], 160)
    with open_image(tmp_path / "a.png") as picture:
        assert difference(ours.numpy(), picture.pixels(None, 160)) < 0.3


def test_arrays_come_back_whole_even_if_they_outgrow_shared_memory(monkeypatch):
    def work(job):
        return [np.full(size, job) for size in (10, job, 20)]

    monkeypatch.setattr(processes, "SLOT_BYTES", 1000)
    with in_processes(work, range(0, 400, 7), 3, lambda _, arrays: np.concatenate(arrays).tolist()) as results:
        assert list(results) == [[job] * (30 + job) for job in range(0, 400, 7)]


def test_a_killed_reader_gets_one_line():
    with (
        pytest.raises(SkyseekError, match="was killed"),
        in_processes(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(9), 2, print) as results,
    ):
        list(results)


def test_reading_processes_end_when_their_parent_is_killed():
    script = """
import os, time
from indexer.processes import in_processes
with in_processes(lambda job: os.getpid(), range(99), 1, lambda job, pid: pid) as results:
    print(next(results), flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        # The pipe closes when the last process that holds it has ended.
        assert parent.communicate(timeout=3)[0] == b""
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_a_batch_that_does_not_fit_is_encoded_in_halves():
    def encode(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return 2 * batch

    room = 3
    assert InTurns("cpu")(encode, np.arange(11)).tolist() == list(range(0, 22, 2))
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        InTurns("cpu")(encode, np.arange(11))
