"""Saving a region network with the graph of its text side."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from indexer.training.graphs import Owners, as_tensor, borrow_weights, exported, pack_in_place
from retrieval.models.archive import write_archive
from retrieval.models.graphs import graph_key
from retrieval.models.region.network import RegionNetwork
from retrieval.models.region.text import TextBackbone, TextEncoder
from retrieval.models.region.text_graph import TOKENIZER, backbone_weights, tokenised


def save_region_model(path: Path, network: RegionNetwork, backbone: TextBackbone, about: dict[str, Any]) -> None:
    tensors, owners = pack_in_place(network.cpu().eval())
    # Other backbones may not trace rightly, and run in torch.
    if backbone.bert.config.model_type == "bert" and backbone.bert.dtype == torch.float32:
        slots, more = text_graph(network.text, backbone, owners)
        about, tensors = about | {"graphs": {"text": slots}}, tensors | more
    write_archive(path, about, tensors)


def text_graph(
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


class _TextSide(nn.Module):
    def __init__(self, bert: nn.Module, encoder: TextEncoder) -> None:
        super().__init__()
        self.bert, self.encoder = bert, encoder

    def forward(self, tokens: Tensor) -> Tensor:
        ids, mask = tokens.unbind(1)
        vectors: Tensor = self.encoder(self.bert(input_ids=ids, attention_mask=mask).last_hidden_state, mask.bool())
        return vectors
