"""Finding objects and matching them with descriptions, as a task for the training loop."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from indexer.training.region.crops import Annotated, Crop, random_crop
from indexer.training.region.losses import description_loss, sample_boxes
from indexer.training.region.recipes import Recipe
from indexer.training.region.wordings import Wordings
from retrieval.models.region.network import BOX_CODER, RegionNetwork

ANYWHERE_SHARE = 0.15
RPN_WEIGHT, HEAD_WEIGHT = 1.0, 1.0  # The paper's α and β.
FROZEN = ("conv1", "bn1", "layer1")


class RegionTask:
    metric = "mAP50"

    def __init__(
        self,
        network: RegionNetwork,
        recipe: Recipe,
        examples: Sequence[Annotated],
        wordings: Wordings,
        validate: Callable[[], float],
        device: str,
    ) -> None:
        self.detector = network.to(device)
        self.network: nn.Module = network
        self.trunk: nn.Module = network.pyramid.trunk
        self.recipe, self.examples, self.wordings, self.device = recipe, examples, wordings, device
        self.validate = validate
        # The first layers find edges as well as they ever will, and cost a third of the backward pass.
        self._frozen = nn.ModuleList(getattr(self.trunk, name) for name in FROZEN).requires_grad_(False)
        self._objects = [(row, place) for row, example in enumerate(examples) for place in range(len(example.boxes))]
        self._chances = _object_chances(examples)

    def __len__(self) -> int:
        return len(self.examples) * self.recipe.crops_an_image

    def loss(self, examples: Tensor) -> Tensor:
        self._frozen.eval()
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        crops = [self._crop(example % len(self.examples), random) for example in examples.tolist()]
        pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops])).to(self.device)
        truth = [torch.from_numpy(crop.boxes).to(self.device) for crop in crops]
        maps = self.detector.maps(pixels)
        proposals, rpn_losses = self.detector.propose(pixels, maps, truth)
        return RPN_WEIGHT * sum(rpn_losses.values()) + HEAD_WEIGHT * self._head_loss(
            pixels, maps, proposals, truth, crops
        )

    def _head_loss(
        self, pixels: Tensor, maps: dict[str, Tensor], proposals: list[Tensor], truth: list[Tensor], crops: list[Crop]
    ) -> Tensor:
        samples = [
            sample_boxes(proposed, true, torch.from_numpy(crop.fragments).to(self.device))
            for proposed, true, crop in zip(proposals, truth, crops, strict=True)
        ]
        reading = self.detector.read(pixels, maps, [sample.boxes for sample in samples])
        found = torch.cat([sample.objects >= 0 for sample in samples])
        starts = np.cumsum([0, *map(len, truth)])
        objects = torch.cat([sample.objects + start for sample, start in zip(samples, starts, strict=False)])[found]
        deltas = BOX_CODER.encode_single(
            torch.cat(truth)[objects], torch.cat([sample.boxes for sample in samples])[found]
        )
        box_loss = functional.smooth_l1_loss(reading.box_deltas[found], deltas, beta=0.1, reduction="sum") / len(found)
        object_loss = functional.binary_cross_entropy_with_logits(reading.object_logits, found.float())
        classes = torch.from_numpy(np.concatenate([crop.classes for crop in crops]))[objects.cpu()]
        colours = torch.from_numpy(np.concatenate([crop.colours for crop in crops]))[objects.cpu()]
        return box_loss + 2 * object_loss + self._contrastive_loss(reading.vectors[found], classes, colours)

    def _contrastive_loss(self, vectors: Tensor, classes: Tensor, colours: Tensor) -> Tensor:
        """Against plain descriptions, and against coloured ones, which keep a class from collapsing to a point."""
        texts = self.detector.text(*(part.to(self.device) for part in self.wordings.draw()))
        logits, plain = vectors @ texts.T / self.recipe.config.temperature, len(self.wordings.coloured)
        coloured = torch.where(colours >= 0, self.wordings.coloured[classes, colours] - plain, -1)
        loss = description_loss(logits[:, :plain], classes.to(self.device))
        return loss + 0.4 * description_loss(logits[:, plain:], coloured.to(self.device))

    def _crop(self, row: int, random: np.random.Generator) -> Crop:
        around = None
        if random.random() > ANYWHERE_SHARE:
            row, around = self._objects[random.choice(len(self._objects), p=self._chances)]
        return random_crop(self.examples[row], around, self.recipe.crop_size, random)


def _object_chances(examples: Sequence[Annotated]) -> np.ndarray:
    """How often to centre a crop on each object. Rare classes and lone objects come up more than their share."""
    classes = np.concatenate([example.classes for example in examples])
    crowds = np.concatenate([np.bincount(example.classes)[example.classes] for example in examples])
    weights = crowds**-0.5
    weights *= np.bincount(classes, weights)[classes] ** -0.6
    return np.asarray(weights / weights.sum())
