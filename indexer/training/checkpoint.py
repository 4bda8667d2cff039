"""The state of an unfinished training, in a safetensors file beside the model to be."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from retrieval.errors import ModelError
from retrieval.files import replacing


@dataclass
class Checkpoint:
    path: Path
    settings: str
    """All that decides the result. Only a run with the same settings may go on from here."""
    network: nn.Module
    optimiser: torch.optim.Optimizer
    step: int = 0
    scores: list[float] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self) -> None:
        groups = {"network": self.network.state_dict(), "best": self.best}
        groups |= {str(place): state for place, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, state in groups.items()
            for name, tensor in state.items()
        }
        about = {"settings": self.settings, "step": str(self.step), "scores": json.dumps(self.scores)}
        with replacing(self.path) as scratch:
            scratch.write_bytes(save(tensors, about))

    def restore(self) -> None:
        groups: dict[str, dict[str, Tensor]] = {"best": {}}
        try:
            with safe_open(self.path, "pt") as file:
                about = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key)
        except SafetensorError as error:
            raise ModelError(f"{self.path} is damaged. Delete it to train from the start.") from error
        if about.get("settings") != self.settings:
            raise ModelError(
                f"{self.path} is an unfinished training with other data or settings. "
                "Repeat that command to finish it, or delete the file to start anew."
            )
        self.step, self.scores, self.best = (int(about["step"]), json.loads(about["scores"]), groups.pop("best"))
        self.network.load_state_dict(groups.pop("network"))
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        state = {
            # Fused optimisers need each state in its parameter's own memory layout.
            int(place): {name: _laid_out_like(parameters[int(place)], value) for name, value in values.items()}
            for place, values in groups.items()
        }
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state})


def _laid_out_like(parameter: Tensor, value: Tensor) -> Tensor:
    return torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
