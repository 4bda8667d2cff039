"""Where models run, and in which precision. With `auto`, a GPU that cannot be used never stops a command."""

import ctypes
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from retrieval.errors import ModelError, first_sentence
from retrieval.terminal import log

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda")

Started = TypeVar("Started")


class DeviceChoice(NamedTuple):
    device: str
    """`cpu` or `cuda`."""
    reason: str
    is_fault: bool = False
    """Whether this machine has a GPU that cannot be used."""


def choose_device(wanted: str = "auto") -> str:
    if wanted not in DEVICES:
        raise ModelError(f"Unknown device {wanted!r}. Choose among {', '.join(DEVICES)}.")
    if wanted == "cpu":
        return wanted
    device, reason, is_fault = best_device()
    if wanted == "cuda" and device != "cuda":
        raise ModelError(f"No GPU can be used: {reason}. Leave out --device to run on the CPU.")
    if is_fault:
        _warn_once(reason)
    return device


def on_best_device(start: Callable[[str], Started], wanted: str = "auto") -> Started:
    """`start(device)`. If it fails on a GPU that the user did not ask for by name, it is tried on the CPU."""
    if choose_device(wanted) == "cuda":
        try:
            return start("cuda")
        except (RuntimeError, OSError, ImportError) as error:  # torch raises the first for every CUDA error.
            reason = f"the model failed to start on the GPU ({first_sentence(error)})"
        if wanted == "cuda":
            raise ModelError(f"No GPU can be used: {reason}. Leave out --device to run on the CPU.")
        _warn_once(reason)
    return start("cpu")


def has_cuda() -> bool:
    return best_device().device == "cuda"


@cache
def best_device() -> DeviceChoice:
    """What `auto` stands for on this machine, and why."""
    if not _has_driver():  # Asking this first spares most machines the seconds that importing torch takes.
        return DeviceChoice("cpu", "no NVIDIA driver is installed")
    # torch explains a driver that is too old in a warning, and warns at length of a GPU that it has no kernels for.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return _try_gpu(caught)
        except Exception as error:  # Broken installations raise errors of many classes.
            return DeviceChoice("cpu", f"the GPU failed to start ({first_sentence(error)})", is_fault=True)


def fast_dtype(device: str, training: bool = False) -> "torch.dtype":
    """16 bits where the chip is fast at them."""
    import torch

    if device == "cuda" and not training:
        return torch.float16
    # Gradients underflow in float16, so training takes bfloat16 or stays in float32.
    native = (
        torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu.get_capabilities().get("avx512_bf16")
    )
    return torch.bfloat16 if native else torch.float32


def fast_precision(device: str, training: bool = False) -> AbstractContextManager[Any]:
    import torch

    dtype = fast_dtype(device, training)
    return nullcontext() if dtype == torch.float32 else torch.autocast(device, dtype)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _try_gpu(caught: list[warnings.WarningMessage]) -> DeviceChoice:
    import torch

    if not torch.version.cuda:
        return DeviceChoice("cpu", f"torch {torch.__version__} was built without CUDA", is_fault=True)
    caught.clear()
    if not torch.cuda.is_available():
        if caught:
            return DeviceChoice(
                "cpu", f"CUDA {torch.version.cuda} failed to start ({first_sentence(caught[0].message)})", True
            )
        return DeviceChoice("cpu", "no GPU is visible to CUDA")
    name, (major, minor) = torch.cuda.get_device_name(), torch.cuda.get_device_capability()
    try:  # is_available() is true for a GPU that this build of torch has no kernels for.
        image = torch.ones(1, 8, 8, 8, device="cuda", dtype=torch.half)
        torch.conv2d(image @ image, image).sum().item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        reason = f"torch {torch.__version__} has no kernels for the {name} (sm_{major}{minor})"
        return DeviceChoice("cpu", f"{reason}; install a build of torch that has", is_fault=True)
    return DeviceChoice("cuda", f"{name}, CUDA {torch.version.cuda}")


@cache
def _warn_once(reason: str) -> None:
    log.warning("Running on the CPU, because %s.", reason)
