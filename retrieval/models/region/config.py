"""The shape of a region model, as saved with its weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RegionConfig:
    trunk: str = "resnet18"
    width: int = 128
    head_width: int = 512
    proposals: int = 150
    deformable: bool = True
    filter_pool: bool = True

    text_backbone: str = "sentence-transformers/all-MiniLM-L6-v2"
    text_revision: str | None = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    text_width: int = 384
    prompt: str = "transport: {}"
    """Tells the text backbone which sense of a word is meant."""
    tokens: int = 32
    tdfc: bool = True
    distance_sign: int = -1
    """The paper's softmax of plain distance, +1, favours the farthest token; -1 favours the nearest."""
    ffc: bool = True

    dimension: int = 255
    """A stored vector has one more, for confidence."""
    temperature: float = 0.07
