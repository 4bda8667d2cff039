"""The settings of a training run, whatever the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from indexer.training.loop import Schedule

FINE_TUNING_RATE = 1 / 3


@dataclass(frozen=True)
class TrainingOptions:
    recipe: str = "default"
    start: str | None = None
    """The model to fine-tune."""
    teacher: str | None = None
    """A scene model, CLIP-like or skyseek's own, whose vectors the new one also learns to imitate."""
    imagery: Sequence[str | Path] = ()
    """Folders of uncaptioned images, which the teacher describes."""
    words: str | Path | None = None
    """A file of further words, which the teacher explains."""
    lora: int | None = None
    """The rank at which to tune a CLIP-like model's towers."""
    exclude: Sequence[str | Path] = ()
    """Folders whose images are left out of training, under whatever name: their test split if they have one."""
    captions: str | Path | None = None
    classes: str | Path | None = None
    """For regions: the classes to learn, as a file of `name: description` lines or a list with commas."""
    background: Sequence[str | Path] = ()
    """For regions: folders whose images hold no object, or as `FOLDER=ship,bus` none of some classes."""
    text_backbone: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    rate: float | None = None
    image_size: int | None = None
    without: tuple[str, ...] = ()
    """Parts of the network to leave out, for ablations."""
    pretrained: bool = True
    seed: int = 0
    device: str = "auto"

    def adjust(self, schedule: Schedule, fine_tuning: bool) -> Schedule:
        factor = self.rate / schedule.rate if self.rate else FINE_TUNING_RATE if fine_tuning else 1
        return replace(
            schedule,
            epochs=self.epochs or schedule.epochs,
            batch_size=self.batch_size or schedule.batch_size,
            rate=schedule.rate * factor,
            trunk_rate=schedule.trunk_rate * factor,
        )
