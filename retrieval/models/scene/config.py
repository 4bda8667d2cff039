"""The shape of a scene model, as saved with its weights."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SceneConfig:
    image_size: int = 160
    colour_cell: int = 8
    """The side in pixels over which colour, but not brightness, is averaged. 1 leaves it alone."""
    dimension: int = 512
    dilations: tuple[int, ...] = (2, 4, 6)
    aspp_width: int = 128
    saliency_threshold: float = 0.8
    suppression: Literal["both", "forward", "none"] = "both"
    word_dimension: int = 300
    gru_width: int = 256
    drop_stop_words: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "dilations", tuple(self.dilations))  # JSON gives a list.
