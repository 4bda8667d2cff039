"""From what a user types after --model to a model, and the record by which a collection finds it again."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from retrieval.errors import ModelError
from retrieval.files import checksum
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.protocol import SceneEncoder

if TYPE_CHECKING:
    from retrieval.models.region.model import RegionModel

BUNDLED = "bundled"
Kind = Literal["scene", "region"]


@dataclass(frozen=True)
class ModelSource:
    name: str
    fingerprint: str
    """A file's checksum, or a hub model's revision."""
    file: Path | None
    """None for a hub model."""

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint[:8]})"


def find_model(given: str | Path | None, kind: Kind) -> ModelSource:
    if given in (None, BUNDLED):
        file = Path(__file__).with_name("bundled") / f"{kind}.safetensors"
        return ModelSource(BUNDLED, checksum(file), file)
    file = Path(str(given))
    if not file.is_file():
        raise ModelError(f"{given}: no such model. Give a file made by `skyseek train`, or `{BUNDLED}`.")
    if (actual := Archive.open(file).about["kind"]) != kind:
        raise ModelError(f"{given} is a {actual} model, and a {kind} model is needed here.")
    return ModelSource(file.name, checksum(file), file)


def load_scene_model(source: ModelSource, device: str = "auto") -> SceneEncoder:
    from retrieval.models.scene.model import SceneModel

    return SceneModel(open_archive(source), choose_device(device))


def load_region_model(source: ModelSource, device: str = "auto") -> "RegionModel":
    from retrieval.models.region.model import RegionModel

    return RegionModel.open(open_archive(source), choose_device(device))


def open_archive(source: ModelSource) -> Archive:
    if not source.file:
        raise ModelError(f"{source.name} was not made by `skyseek train`.")
    return Archive.open(source.file)
