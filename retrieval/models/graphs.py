"""Running a model file's ONNX graphs on the CPU.

A graph is exported from the torch definition when the model is saved. It carries no large weights of its own,
but borrows the file's: `graphs[name]` in the header says which tensor, 8-bit or restored, fills which slot.
"""

from collections.abc import Mapping

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from retrieval.models.archive import Archive


def graph_key(name: str) -> str:
    return f"graph/{name}"


def has_graph(archive: Archive, name: str) -> bool:
    return name in archive.about.get("graphs", {})


class Graph:
    def __init__(self, archive: Archive, name: str, lent: Mapping[str, np.ndarray] = {}, threads: int = 1) -> None:
        """`lent` are tensors from outside the file. Small inputs scale best with a caller's thread to each batch."""
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the cores next.
        if not __cpu_features__.get("AVX512VNNI"):  # Without it the fastest 8-bit sums saturate, so take slower ones.
            options.add_session_config_entry("session.x64quantprecision", "1")
        slots = archive.about["graphs"][name]
        weights = [
            lent[tensor] if tensor in lent else (archive.stored if packed else archive.weight)(tensor)
            for tensor, packed in slots.values()
        ]
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in weights]
        if slots:
            options.add_external_initializers(list(slots), values)
        graph = archive.stored(graph_key(name)).tobytes()
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self.outputs(batch)[0]

    def outputs(self, batch: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, {"input": np.ascontiguousarray(batch)}))
