"""Running a model file's ONNX graphs on the CPU.

A graph is exported from the torch definition when the model is saved. To keep the file small, a graph holds no large
weights. `graphs[name]` in the header maps each of its empty initializers to one of the file's tensors, and says whether
that is used as stored (integers) or scaled back to floats.
"""

from collections.abc import Mapping

import numpy as np

from retrieval.models.archive import CONVOLUTION_LIMIT, ZERO_POINTS, Archive

SMALLEST_AMX_FILTER = 128 * 3 * 3
"""With fewer weights to a filter, VNNI is as fast."""


def graph_key(name: str) -> str:
    return f"graph/{name}"


def has_graph(archive: Archive, name: str) -> bool:
    return name in archive.about.get("graphs", {})


def has_vnni() -> bool:
    return not {"AVX512_CLX", "AVX512_ICL"}.isdisjoint(instructions())


def has_amx() -> bool:
    return "AVX512_SPR" in instructions()


def instructions() -> list[str]:
    """The CPU's groups of instructions, which numpy names after the first Intel chips that had them."""
    return list(np.show_config("dicts")["SIMD Extensions"].get("found", ()))


class Graph:
    def __init__(self, archive: Archive, name: str, lent: Mapping[str, np.ndarray] = {}) -> None:
        """`lent` are tensors from outside the file."""
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1  # Callers run a job on each core.
        slots = archive.about["graphs"][name]
        weights = {
            slot: lent[tensor] if tensor in lent else (archive.stored if packed else archive.weight)(tensor)
            for slot, (tensor, packed) in slots.items()
        }
        if has_amx():
            # ONNX Runtime takes AMX only for weights whose zero point is not 0. Shifting both changes no result.
            of_tensor = {tensor: slot for slot, (tensor, packed) in slots.items() if packed}
            for tensor, slot in of_tensor.items():
                if (zeros := of_tensor.get(tensor + ZERO_POINTS)) and weights[slot][0].size >= SMALLEST_AMX_FILTER:
                    weights[slot], weights[zeros] = weights[slot] - 1, weights[zeros] - 1
        if not has_vnni() and any(one.dtype == np.int8 and one.max() > CONVOLUTION_LIMIT for one in weights.values()):
            # Format 1 has 8-bit weights, whose fastest sums overflow on such a CPU. The safe ones are slower on all.
            options.add_session_config_entry("session.x64quantprecision", "1")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in weights.values()]
        if slots:
            options.add_external_initializers(list(slots), values)
        graph = archive.stored(graph_key(name)).tobytes()
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = [input.name for input in self._session.get_inputs()]

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self.outputs(batch)[0]

    def outputs(self, *inputs: np.ndarray) -> list[np.ndarray]:
        arrays = (np.asarray(array, order="C") for array in inputs)
        return list(self._session.run(None, dict(zip(self._inputs, arrays, strict=True))))
