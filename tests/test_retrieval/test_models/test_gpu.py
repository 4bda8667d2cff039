"""Choosing a device, and surviving a GPU's faults. The faults are simulated."""

import json
import re
import warnings

import numpy as np
import pytest
import torch

from indexer import build
from retrieval import SkyseekError
from retrieval.models import device
from retrieval.models.gpu import BatchRunner
from retrieval.models.scene.torch_runner import ImageRunner
from tests.generated_data import contents, save


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old. Please update it.", stacklevel=1)
    return False


NO_KERNELS = RuntimeError("CUDA error: no kernel image is available for execution on the device\nand more")
FAULTS = {
    r"no kernels for the Tesla V100 \(sm_70\)": (torch, "conv2d", raising(NO_KERNELS)),
    "driver on your system is too old": (torch.cuda, "is_available", old_driver),
    "built without CUDA": (torch.version, "cuda", None),
    "libcudnn": (torch, "conv2d", raising(OSError("libcudnn.so.9: cannot open shared object file"))),
    "out of memory": (ImageRunner, "__init__", raising(torch.OutOfMemoryError("CUDA out of memory. Tried to"))),
}


@pytest.fixture
def gpu(monkeypatch):
    """A machine that seems to have a working GPU."""
    ones = torch.ones
    monkeypatch.setattr(device, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    monkeypatch.setattr(torch, "ones", lambda *size, **_: ones(*size))
    device.best_device.cache_clear()
    yield
    device.best_device.cache_clear()
    device._warn_once.cache_clear()


@pytest.mark.parametrize("cause", FAULTS)
def test_a_gpu_that_fails_to_start_gives_one_line_and_the_cpus_result(gpu, monkeypatch, caplog, folder, sky, cause):
    save(folder / "a.jpg")
    build(folder, on_cpu := sky.with_name("cpu.sky"), device="cpu")
    monkeypatch.setattr(*FAULTS[cause])
    build(folder, sky)
    [warning] = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert re.fullmatch(f"Running on the CPU, because .*{cause}.*", warning)
    assert contents(sky) == contents(on_cpu)
    with pytest.raises(SkyseekError, match=f"No GPU can be used: .*{cause}"):
        build(folder, sky.with_name("gpu.sky"), device="cuda")


def test_info_says_which_device_would_be_used_and_why(gpu, monkeypatch, skyseek, folder, sky):
    save(folder / "a.jpg")
    build(folder, sky, device="cpu")
    facts = json.loads(skyseek("info", sky, "--format", "json").stdout)
    assert (facts["device"], facts["device_reason"]) == ("cuda", "Tesla V100, CUDA 13.0")
    device.best_device.cache_clear()
    monkeypatch.setattr(device, "_has_driver", lambda: False)
    assert "no NVIDIA driver" in skyseek("info", sky).stdout


def test_a_batch_that_does_not_fit_is_encoded_in_halves():
    def encode(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return 2 * batch

    room = 3
    assert BatchRunner("cpu")(encode, np.arange(11)).tolist() == list(range(0, 22, 2))
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        BatchRunner("cpu")(encode, np.arange(11))
