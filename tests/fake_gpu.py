"""The parts of CUDA that nvJPEG decoding uses, simulated on the CPU."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from indexer import parallel
from indexer.building import encode, plan
from indexer.building.executors import Executor
from retrieval.models import nvjpeg
from retrieval.models.scene.model import SceneModel
from retrieval.models.scene.torch_runner import ImageRunner

NEEDS_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Graph(TorchDispatchMode):
    """Like a CUDA graph, it repeats kernels on the memory that it recorded, and runs none of the Python."""

    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        if NEEDS_THE_HOST & set(kernel.tags) or kernel is torch.ops.aten.lift_fresh.default:
            raise RuntimeError(f"{kernel} cannot be recorded")
        result = kernel(*args, **kwargs or {})
        if not kernel.is_view:
            self.kernels.append((partial(kernel, *args, **kwargs or {}), result))
        return result

    def replay(self):
        for kernel, result in self.kernels:
            for old, new in zip(tree_leaves(result), tree_leaves(kernel()), strict=True):
                old.copy_(new)


def fake_gpu(monkeypatch, decode=None):
    """A CPU model then takes JPEGs as a GPU's does. `decode` stands for nvJPEG."""
    from torchcodec import decoders

    decode = decode or decoders.decode_jpeg
    monkeypatch.setattr(decoders, "decode_jpeg", lambda files, device: decode(files))
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(torch.cuda, "Stream", type("Stream", (SimpleNamespace,), {"synchronize": lambda _: None}))
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, capture_error_mode: graph)
    monkeypatch.setattr(nvjpeg, "SMALL_BATCH", 2)
    monkeypatch.setattr(SceneModel, "gpu_runner", property(lambda model: ImageRunner(model._archive, "cpu")))
    monkeypatch.setattr(encode, "gpu_jpeg_encoder", nvjpeg.jpeg_encoder)


def read_in_processes(monkeypatch):
    """A build then reads headers and pixels in forked processes, as it does for many images on a GPU."""
    monkeypatch.setattr(Executor, "uses_local_gpu", True)
    monkeypatch.setattr(encode, "MIN_IMAGES_FOR_PROCESSES", 0)
    monkeypatch.setattr(plan, "HEADERS_PER_JOB", 16)
    monkeypatch.setattr(parallel, "cores", lambda: 3)
