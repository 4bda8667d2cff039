"""The last, cheap stages of extending a model. Blending weights leaves its parts a little out of step."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from indexer.training.scene.losses import Prototypes, imitation_loss
from indexer.training.scene.task import SceneTask
from retrieval.terminal import progress

PROJECTION_RATE, PROJECTION_BATCH, STEPS_PER_EMBEDDED_BATCH, RETENTION = 2e-3, 512, 5, 110
TEXT_RATE, CAPTIONS, PHRASES, CAPTION_WEIGHT = 3e-4, 176, 112, 18


def refit(task: SceneTask, steps: int) -> None:
    if task.prototypes:
        _refit_projection(task, task.prototypes, steps)
        _refit_text(task, task.prototypes.vectors().detach(), steps)


def _refit_projection(task: SceneTask, prototypes: Prototypes, steps: int) -> None:
    """Fit the image encoder's last layer and the concepts' vectors, on images that are embedded once.

    Satellite chips differ along directions in which other images hardly vary. A linear map can stretch those, and leave
    the other images where they are.
    """
    task.network.eval()
    examples = torch.arange(min(task.recipe.schedule.batch_size, len(task.data)))
    batches = (task.data.batch(task.data.rows(examples)) for _ in range(math.ceil(steps / STEPS_PER_EMBEDDED_BATCH)))
    with torch.no_grad():
        embedded = [(task.embed_images(batch.pixels), batch.labels, batch.chips) for batch in batches]
    images, labels, chips = map(torch.cat, zip(*embedded, strict=True))
    spread = images[~chips].T @ images[~chips] / (~chips).sum().clamp(min=1)
    change = nn.Parameter(torch.zeros_like(spread))

    def loss() -> Tensor:
        some = images[rows := torch.randperm(len(images))[:PROJECTION_BATCH]]
        moved = ((change @ spread) * change).sum()  # The mean squared shift of the other images.
        return prototypes.loss(functional.normalize(some + some @ change.T), labels[rows]) + RETENTION * moved

    _descend("Refitting the last layer", [change, *prototypes.parameters()], loss, steps, PROJECTION_RATE)
    with torch.no_grad():
        for tensor in task.encoders.image.project.parameters():
            tensor.add_(torch.tensordot(change, tensor, 1))


def _refit_text(task: SceneTask, prototypes: Tensor, steps: int) -> None:
    """Train the text encoder alone, mostly on the teacher's vectors of whole captions."""
    if (taught := task.extra.caption_targets) is None:
        return

    def loss() -> Tensor:
        rows = torch.randint(len(taught), (CAPTIONS,))
        total = CAPTION_WEIGHT * imitation_loss(task.embed_words(task.captions[rows]), taught[rows].to(prototypes))
        for table in task.extra.phrases:
            words, targets = table.sample(PHRASES, prototypes)
            total = total + imitation_loss(task.embed_words(words), targets)
        return total

    _descend("Refitting the text encoder", list(task.encoders.text.train().parameters()), loss, steps, TEXT_RATE)
    task.encoders.text.eval()


def _descend(title: str, parameters: list[nn.Parameter], loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    with progress(title, steps) as advance:
        for _ in range(steps):
            optimiser.zero_grad()
            torch.autograd.backward(loss())
            optimiser.step()
            schedule.step()
            advance(1)
