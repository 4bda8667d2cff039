"""Saving a region network with the ONNX graphs that run its detector and its text side on the CPU."""

from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from indexer.training.eight_bits import eight_bit_graph, make_gains_positive
from indexer.training.graphs import Owners, as_tensor, borrow_weights, exported, pack_in_place
from retrieval.models.archive import write_archive
from retrieval.models.graphs import graph_key
from retrieval.models.region.network import RegionNetwork
from retrieval.models.region.runtimes import TOKENIZER, backbone_weights, tokenised
from retrieval.models.region.text import TextBackbone, TextEncoder

EIGHT_BIT_PARTS = (
    *("/pyramid/conv1", "/pyramid/relu", "/pyramid/maxpool", "/pyramid/layer", "/pyramid/deformable/narrow"),
    *("/pyramid/fpn", "/pyramid/filter_pool", "/rpn/head/conv", "/head/head.1"),
)
"""All but the scaling of pixels, the deformable convolution, and the last layers of the RPN and the head."""


def save_region_model(
    path: Path, network: RegionNetwork, backbone: TextBackbone, about: dict[str, Any], samples: np.ndarray
) -> None:
    """`samples` are training images [N, side, side, 3]."""
    make_gains_positive(network.cpu().eval().pyramid)
    tensors, owners = pack_in_place(network, seven_bits=["head.1.weight"])
    calls = [(image[None], np.array(0.5, np.float32), np.array([[0, 0, 32, 32]], np.float32)) for image in samples]
    detector = eight_bit_graph(network, calls, EIGHT_BIT_PARTS, [(None, "height", "width"), (), ("given",)])
    slots = {"detector": borrow_weights(_with_short_names(detector), owners)}
    tensors[graph_key("detector")] = as_tensor(detector)
    # Other backbones may not trace rightly, and run in torch.
    if backbone.bert.config.model_type == "bert" and backbone.bert.dtype == torch.float32:
        slots["text"], more = _text_graph(network.text, backbone, owners)
        tensors |= more
    write_archive(path, about | {"graphs": slots}, tensors)


def _text_graph(
    encoder: TextEncoder, backbone: TextBackbone, owners: Owners
) -> tuple[dict[str, tuple[str, bool]], dict[str, np.ndarray]]:
    config, own = encoder.config, backbone.tokenizer
    tokenizer = Tokenizer.from_str(own.backend_tokenizer.to_str())
    tokenizer.enable_truncation(config.tokens)
    tokenizer.enable_padding(pad_id=own.pad_token_id, pad_token=own.pad_token, length=config.tokens)
    example = torch.from_numpy(tokenised(tokenizer, ["a red car", "a bus"]))
    graph = exported(_TextSide(backbone.bert, encoder).eval(), example, ("batch",), fold=False)
    lent = {weight.tobytes(): (name, False) for name, weight in backbone_weights(config).items()}
    slots = borrow_weights(_with_short_names(graph), owners | lent)
    return slots, {graph_key("text"): as_tensor(graph), TOKENIZER: np.frombuffer(tokenizer.to_str().encode(), np.uint8)}


def _with_short_names(model: onnx.ModelProto) -> onnx.ModelProto:
    """Number a graph's values in place. The exporter's names are most of its size."""
    graph, names = model.graph, defaultdict(map(str, count()).__next__, {"": ""})  # The empty name means no input.
    graph.ClearField("value_info")
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names[value.name]
    for node in graph.node:
        node.name, node.input[:], node.output[:] = "", [names[n] for n in node.input], [names[n] for n in node.output]
    return model


class _TextSide(nn.Module):
    def __init__(self, bert: nn.Module, encoder: TextEncoder) -> None:
        super().__init__()
        self.bert, self.encoder = bert, encoder

    def forward(self, tokens: Tensor) -> Tensor:
        ids, mask = tokens.unbind(1)
        vectors: Tensor = self.encoder(self.bert(input_ids=ids, attention_mask=mask).last_hidden_state, mask.bool())
        return vectors
