"""Saving a region network with the graphs that run its trunk and its text side on the CPU."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from indexer.training.eight_bits import eight_bit_graph, make_gains_positive
from indexer.training.graphs import Owners, as_tensor, borrow_weights, exported, pack_in_place
from retrieval.models.archive import write_archive
from retrieval.models.graphs import graph_key
from retrieval.models.region.network import RegionNetwork
from retrieval.models.region.pyramid import Pyramid
from retrieval.models.region.text import TextBackbone, TextEncoder
from retrieval.models.region.text_graph import TOKENIZER, backbone_weights, tokenised

EIGHT_BIT_PARTS = ("/conv1/", "/relu/", "/maxpool/", "/layer")
"""All of the ResNet, but not the scaling of its pixels."""


def save_region_model(
    path: Path, network: RegionNetwork, backbone: TextBackbone, about: dict[str, Any], samples: np.ndarray
) -> None:
    """`samples` are training crops [N, side, side, 3]."""
    make_gains_positive(network.cpu().eval().pyramid.trunk)
    tensors, owners = pack_in_place(network)
    trunk = eight_bit_graph(_Trunk(network.pyramid).eval(), samples, EIGHT_BIT_PARTS)
    slots = {"trunk": borrow_weights(trunk, owners)}
    tensors[graph_key("trunk")] = as_tensor(trunk)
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
    slots = borrow_weights(graph, owners | lent)
    return slots, {graph_key("text"): as_tensor(graph), TOKENIZER: np.frombuffer(tokenizer.to_str().encode(), np.uint8)}


class _Trunk(nn.Module):
    """Its maps are channels-last, as both runtimes lay them out."""

    def __init__(self, pyramid: Pyramid) -> None:
        super().__init__()
        self.pyramid = pyramid

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return [stage.permute(0, 2, 3, 1) for stage in self.pyramid.stages(pixels)]


class _TextSide(nn.Module):
    def __init__(self, bert: nn.Module, encoder: TextEncoder) -> None:
        super().__init__()
        self.bert, self.encoder = bert, encoder

    def forward(self, tokens: Tensor) -> Tensor:
        ids, mask = tokens.unbind(1)
        vectors: Tensor = self.encoder(self.bert(input_ids=ids, attention_mask=mask).last_hidden_state, mask.bool())
        return vectors
