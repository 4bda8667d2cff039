import numpy as np
import onnxruntime
import pytest
import torch

from indexer.training.eight_bits import eight_bit_graph
from indexer.training.graphs import as_tensor, borrow_weights, pack_in_place
from retrieval.models.archive import Archive, write_archive
from retrieval.models.graphs import Graph, graph_key, has_vnni
from retrieval.models.registry import find_model


class Tiny(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(32, 32, 3, bias=False)

    def forward(self, pixels):
        return self.conv(pixels.permute(0, 3, 1, 2))


@pytest.mark.parametrize("vnni", [False, True])
@pytest.mark.parametrize("bits", [7, 8])
def test_only_8_bit_weights_without_vnni_take_the_slow_sums_that_cannot_overflow(tmp_path, monkeypatch, bits, vnni):
    monkeypatch.setattr("retrieval.models.graphs.has_vnni", lambda: vnni)
    torch.manual_seed(0)
    network, samples = Tiny().eval(), torch.rand(2, 8, 8, 32)
    tensors, owners = pack_in_place(network)
    graph = eight_bit_graph(network, samples.numpy(), ("/conv/",))
    slots = borrow_weights(graph, owners)
    assert list(slots.values()) == [("conv.weight", True), ("conv.weight.zero", True)]
    assert 2 * 255 * int(np.abs(tensors["conv.weight"]).max()) < 2**15
    if bits == 8:  # As older files have them.
        tensors["conv.weight"][0, 0, 0, 0] = 127
    write_archive(tmp_path / "m", {"graphs": {"net": slots}}, tensors | {graph_key("net"): as_tensor(graph)})
    entries = {}
    monkeypatch.setattr(onnxruntime.SessionOptions, "add_session_config_entry", lambda _, *pair: entries.update([pair]))
    output = Graph(Archive.open(tmp_path / "m"), "net")(samples.numpy())
    assert ("session.x64quantprecision" in entries) == (bits == 8 and not vnni)
    assert output[:, 1:] == pytest.approx(network(samples).detach().numpy()[:, 1:], abs=0.03)


@pytest.mark.parametrize("size", [(32, 48), (15, 21)])
def test_a_resnets_first_convolution_keeps_its_result_in_the_graph(size):
    torch.manual_seed(0)
    network, samples = Tiny().eval(), torch.rand(2, *size, 3)
    network.conv = torch.nn.Conv2d(3, 8, 7, stride=2, padding=3)
    graph = eight_bit_graph(network, samples.numpy(), ("/conv/",))
    [output] = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"input": samples.numpy()})
    assert output == pytest.approx(network(samples).detach().numpy(), abs=0.03)


@pytest.mark.skipif(not has_vnni(), reason="without VNNI, the shifted weights could overflow")
def test_weights_that_are_shifted_for_amx_give_the_same_result(monkeypatch):
    pixels, lowest, outputs = np.random.default_rng(0).integers(256, size=(2, 160, 160, 3), dtype=np.uint8), [], []
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    monkeypatch.setattr(onnxruntime.OrtValue, "ortvalue_from_numpy", lambda one: lowest.append(one.min()) or wrap(one))
    for amx in (False, True):
        monkeypatch.setattr("retrieval.models.graphs.has_amx", lambda amx=amx: amx)
        outputs.append(Graph(find_model(None, "scene").archive(), "image")(pixels))
        assert min(lowest) == -64 - amx
    assert np.array_equal(*outputs)
