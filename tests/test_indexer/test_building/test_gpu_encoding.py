"""Encoding on a GPU. Without one the CPU simulates it, so that all but CUDA and nvJPEG themselves is tested."""

import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

from indexer import build
from retrieval.imagery.open import open_image
from retrieval.models.nvjpeg import JpegEncoder, jpeg_encoder, resized
from retrieval.models.registry import find_model, load_scene_model
from retrieval.store.catalog import Catalog
from retrieval.store.files import read_files
from tests.fake_gpu import fake_gpu, read_in_processes
from tests.generated_data import difference, save, scene, stored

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
        assert read_files(first) == read_files(second)


@pytest.mark.parametrize("in_processes", [False, True])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_gpu_takes_just_the_plain_jpegs_and_gives_the_same_collection(
    mixed, sky, tmp_path, monkeypatch, device, in_processes
):
    plain, taken, embed = build(mixed, sky, device="cpu"), [], JpegEncoder.__call__

    def noting(self, data, lengths):
        vectors = embed(self, data, lengths)
        taken.extend(lengths)
        return vectors

    if device == "cpu":
        fake_gpu(monkeypatch)
    monkeypatch.setattr(JpegEncoder, "__call__", noting)
    if in_processes:
        read_in_processes(monkeypatch)
    assert build(mixed, tmp_path / "b.sky", device=device) == plain
    assert [entry["path"] for entry in plain["skipped"]] == ["16-cut.jpg"]
    assert sorted(taken) == sorted((mixed / name).stat().st_size for name in PLAIN)
    assert_alike(sky, tmp_path / "b.sky")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_jpegs_vector_does_not_depend_on_its_batch(mixed, monkeypatch, device):
    if device == "cpu":
        fake_gpu(monkeypatch)
    model, files = load_scene_model(find_model(None, "scene"), device), [(mixed / n).read_bytes() for n in PLAIN[:7]]

    def embed(places):
        chosen = [files[place] for place in places]
        return jpeg_encoder(model)(np.frombuffer(bytearray().join(chosen), np.uint8), list(map(len, chosen)))

    alone = np.vstack([embed([place]) for place in range(7)])
    for count in (model.batch_size // 2, model.batch_size - 1, model.batch_size + 1):
        places = np.arange(count) % 7
        assert np.vecdot(embed(places), alone[places]).min() > 0.999


@pytest.mark.parametrize("fault", ["wrong colours", "no nvJPEG", "fails later"])
def test_pillow_reads_for_a_gpu_whose_decoder_is_at_fault(mixed, sky, tmp_path, monkeypatch, caplog, fault):
    from torchcodec.decoders import decode_jpeg

    def decode(files):
        batches.append(len(files))
        if fault == "no nvJPEG" or len(files) > 1:
            raise RuntimeError
        return [image.flip(0) if fault == "wrong colours" else image for image in decode_jpeg(files)]

    plain, batches = build(mixed, sky, device="cpu"), []
    fake_gpu(monkeypatch, decode)
    read_in_processes(monkeypatch)
    assert build(mixed, tmp_path / "b.sky", device="cpu") == plain
    assert ("nvJPEG did not start" in caplog.text) == (fault != "fails later")
    assert (max(batches) > 1) == (fault == "fails later")
    assert_alike(sky, tmp_path / "b.sky")


@pytest.mark.gpu
def test_a_build_goes_on_when_the_gpu_has_little_room(mixed, sky, tmp_path):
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
    with open_image(tmp_path / "a.png") as opened:
        assert difference(ours.numpy(), opened.pixels(None, 160)) < 0.3
