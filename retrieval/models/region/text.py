"""SIAM-CML's text side: a frozen BERT, then distance-aware fusion of its tokens (TDFC and FFC)."""

import threading
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from retrieval.errors import ModelError
from retrieval.models.hub import download_transformer, quieten_transformers
from retrieval.models.region.config import RegionConfig

FFC_WIDTH = 256


class TextBackbone:
    """Texts to token features [N, S, D] and a mask [N, S] of the real tokens. It is never trained or stored."""

    def __init__(self, config: RegionConfig) -> None:
        from transformers import AutoModel, AutoTokenizer

        quieten_transformers()
        folder = download_transformer(config.text_backbone, config.text_revision)
        self._config, self._lock = config, threading.Lock()
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self.bert = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False).eval()
        except (OSError, ValueError) as error:
            raise ModelError(f"{config.text_backbone} is not a BERT with safetensors weights.") from error
        self.width: int = self.bert.config.hidden_size

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        prompts = [self._config.prompt.format(text) for text in texts]
        with self._lock:  # A fast tokenizer cannot be shared by threads.
            inputs = self.tokenizer(
                prompts, padding=True, truncation=True, max_length=self._config.tokens, return_tensors="pt"
            )
        features, mask = self.bert(**inputs).last_hidden_state, inputs["attention_mask"].bool()
        missing = self._config.tokens - mask.shape[1]
        return functional.pad(features, (0, 0, 0, missing)), functional.pad(mask, (0, missing))


def token_distances(tokens: Tensor, mask: Tensor, sign: int) -> Tensor:
    """TDFC: a softmax of the distance between every two tokens, [N, S, S], in which padding has no share."""
    return (sign * torch.cdist(tokens, tokens)).masked_fill(~mask[:, None, :], -torch.inf).softmax(-1)


class TextEncoder(nn.Module):
    def __init__(self, config: RegionConfig) -> None:
        super().__init__()
        self.config = config
        self.ffc = nn.Sequential(
            nn.Linear(config.text_width + config.tokens * config.tdfc, FFC_WIDTH),
            nn.LayerNorm(FFC_WIDTH),
            nn.GELU(),
            nn.Linear(FFC_WIDTH, FFC_WIDTH),
            nn.LayerNorm(FFC_WIDTH),
            nn.GELU(),
            nn.Linear(FFC_WIDTH, config.text_width),
        )
        self.project = nn.Linear(config.text_width, config.dimension)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Token features [N, S, D] to unit vectors [N, dimension]."""
        joined = tokens
        if self.config.tdfc:
            joined = torch.cat([tokens, token_distances(tokens, mask, self.config.distance_sign)], dim=-1)
        # Added to the tokens, so that what BERT knows of words outside the training wordings survives.
        fused = tokens + self.ffc(joined) if self.config.ffc else tokens
        pooled = (fused * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return functional.normalize(self.project(pooled))
