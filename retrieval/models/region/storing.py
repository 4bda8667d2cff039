"""Folding a region's confidence into its vector.

Nearness to a query is not confidence that a box is an object, and ranking needs both. A stored vector is
(w·v, √(1 − w²)) with w its confidence, and a query is (q, 0): both have unit length, and their product is
w times the cosine. So regions need no ranking code of their own.
"""

import numpy as np


def as_stored(vectors: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    return np.hstack([vectors * confidences[:, None], np.sqrt(1 - confidences**2)[:, None]])


def as_query(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 1)))


def from_stored(stored: np.ndarray) -> np.ndarray:
    vectors = stored[:, :-1].astype(np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
