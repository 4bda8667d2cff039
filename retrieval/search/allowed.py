"""The rows of a segment that a search may return, in the form that each way of searching takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import faiss
import numpy as np


@dataclass(frozen=True)
class Allowed:
    total: int
    mask: np.ndarray | None = None
    """None, like `rows` and `selector`, where all are allowed."""

    @cached_property
    def rows(self) -> np.ndarray | None:
        return None if self.mask is None else np.flatnonzero(self.mask)

    @cached_property
    def selector(self) -> Any:
        if self.mask is None:
            return None
        return faiss.IDSelectorBitmap(np.packbits(self.mask, bitorder="little"))  # type: ignore[call-arg, arg-type]
