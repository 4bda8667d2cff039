"""Where models run, and in which precision."""

import ctypes
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from retrieval.errors import ModelError

if TYPE_CHECKING:
    import torch

DEVICES = ("auto", "cpu", "cuda")


def choose_device(wanted: str = "auto") -> str:
    if wanted not in DEVICES:
        raise ModelError(f"Unknown device {wanted!r}. Choose among {', '.join(DEVICES)}.")
    if wanted == "cuda" and not has_cuda():
        raise ModelError("No CUDA card was found. Leave out --device to run on the CPU.")
    return "cuda" if wanted != "cpu" and has_cuda() else "cpu"


@cache
def has_cuda() -> bool:
    try:  # Asking the driver first spares machines without one the seconds that importing torch takes.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def fast_dtype(device: str, training: bool = False) -> "torch.dtype":
    """16 bits where the chip is fast at them."""
    import torch

    if device == "cuda" and not training:
        return torch.float16
    # Gradients underflow in float16, so training takes bfloat16 or stays in float32.
    native = torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fast_precision(device: str, training: bool = False) -> AbstractContextManager[Any]:
    import torch

    dtype = fast_dtype(device, training)
    return nullcontext() if dtype == torch.float32 else torch.autocast(device, dtype)
