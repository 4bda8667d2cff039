"""The training loop that every model shares: seeded, resumable, and keeping its best epoch on val."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from indexer.training.checkpoint import Checkpoint
from retrieval.errors import ModelError
from retrieval.terminal import log, progress

SECONDS_BETWEEN_CHECKPOINTS = 60
LATE_DECAY_SHARE = 0.4


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float
    trunk_rate: float
    weight_decay: float
    optimiser: Literal["adamw", "sgd"] = "adamw"
    decay: Literal["cosine", "steps", "late"] = "cosine"
    warm_up: float = 0.05
    """As a share of all steps."""

    def for_examples(self, count: int) -> "Schedule":
        """A small set gets smaller batches, or an epoch would be a single step."""
        return replace(self, batch_size=min(self.batch_size, max(16, count // 8)))

    def rate_factor(self, step: int, steps: int) -> float:
        rising = min(1, (step + 1) / max(1, self.warm_up * steps))
        if self.decay == "steps":
            return rising * float(0.7 ** (step * self.epochs // steps // 20))
        if self.decay == "late":  # Constant, and then linear over the last part.
            return rising * min(1, (1 - step / steps) / LATE_DECAY_SHARE)
        return rising * (1 + math.cos(math.pi * step / steps)) / 2


class Step(NamedTuple):
    examples: Tensor
    seed: int
    """Each step has its own, so that a resumed run draws what an unbroken one would."""


class Task(Protocol):
    """What is to be learnt. All its randomness comes from torch's generator, which the loop seeds."""

    network: nn.Module
    trunk: nn.Module
    """The pretrained part of the network, which learns at its own rate."""
    metric: str

    def __len__(self) -> int:
        """The number of examples in an epoch."""

    def loss(self, batch: Any, /) -> Tensor: ...

    def validate(self) -> float:
        """The score on val; higher is better."""


def _examples_of(steps: Sequence[Step]) -> Iterable[Tensor]:
    return (step.examples for step in steps)


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


def fit(
    task: Task,
    schedule: Schedule,
    seed: int,
    output: Path,
    settings: str,
    batches: Callable[[Sequence[Step]], Iterable[Any]] = _examples_of,
    starting_score: float | None = None,
    blend: float = 1,
) -> list[float]:
    """Train, leave the best epoch's weights in the network, and return each epoch's score on val.

    `batches` gives what `task.loss` takes at each step, and may work ahead. `starting_score` is that of the model
    being fine-tuned, which is shown beside each epoch's. `blend` is the share of each weight's change that is kept.
    """
    initial = _weights(task.network)
    optimiser = _optimiser(task, schedule)
    rates = [group["lr"] for group in optimiser.param_groups]
    state = Checkpoint(checkpoint_path(output), settings, task.network, optimiser)
    steps = _plan(len(task), schedule, seed)
    if state.path.exists():
        state.restore()
        log.info("Resuming at step %d of %d.", state.step, len(steps))
    saved, losses = time.monotonic(), []
    with progress("Training", len(steps), state.step) as advance:
        for batch in batches(steps[state.step :]):
            torch.manual_seed(steps[state.step].seed)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * schedule.rate_factor(state.step, len(steps))
            losses.append(_step(task, optimiser, batch))
            state.step += 1
            advance(1)
            epoch, within = divmod(state.step, len(steps) // schedule.epochs)
            if not within:
                score = f"val {task.metric} {_validate(task, state):.2f}"
                score += "" if starting_score is None else f" (the starting model: {starting_score:.2f})"
                log.info("Epoch %d of %d: loss %.3f, %s", epoch, schedule.epochs, np.mean(losses), score)
                losses.clear()
            if time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS:
                state.save()
                saved = time.monotonic()
    blended = {
        name: best.lerp(initial[name], 1 - blend) for name, best in state.best.items() if best.is_floating_point()
    }
    task.network.load_state_dict(state.best | blended)
    task.network.eval()
    return state.scores


def _plan(examples: int, schedule: Schedule, seed: int) -> list[Step]:
    chance, batches = np.random.default_rng(seed), math.ceil(examples / schedule.batch_size)
    return [
        Step(torch.from_numpy(batch), int(chance.integers(2**62)))
        for _ in range(schedule.epochs)
        for batch in np.array_split(chance.permutation(examples), batches)
    ]


def _step(task: Task, optimiser: torch.optim.Optimizer, batch: Any) -> float:
    task.network.train()
    optimiser.zero_grad()
    try:
        torch.autograd.backward(loss := task.loss(batch))
    except torch.OutOfMemoryError as error:
        raise ModelError("The GPU ran out of memory. Try a smaller --batch-size.") from error
    nn.utils.clip_grad_norm_(task.network.parameters(), 5)
    optimiser.step()
    if not math.isfinite(value := loss.item()):
        raise ModelError("Training diverged: the loss is not a number. Try a lower --rate.")
    return value


@torch.no_grad()
def score_on_val(task: Task) -> float:
    task.network.eval()
    return task.validate()


def _validate(task: Task, state: Checkpoint) -> float:
    score = score_on_val(task)
    if score >= max(state.scores, default=score):
        state.best = _weights(task.network)
    state.scores.append(score)
    return score


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}


def _optimiser(task: Task, schedule: Schedule) -> torch.optim.Optimizer:
    trunk = set(task.trunk.parameters())
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in task.network.parameters():
        if parameter.requires_grad:
            rate = schedule.trunk_rate if parameter in trunk else schedule.rate
            groups.setdefault((rate, schedule.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    settings = [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(settings, momentum=0.9)
    return torch.optim.AdamW(settings, fused=True)
