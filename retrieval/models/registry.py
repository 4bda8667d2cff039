"""From what a user types after --model to a model, and the record by which a collection finds it again."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from retrieval.errors import ModelError
from retrieval.files import checksum
from retrieval.models.archive import Archive
from retrieval.models.device import choose_device
from retrieval.models.hub import download_transformer
from retrieval.models.protocol import SceneEncoder

if TYPE_CHECKING:
    from retrieval.models.clip.towers import Towers
    from retrieval.models.region.model import RegionModel

BUNDLED = "bundled"
Kind = Literal["scene", "region"]

_CHECKPOINT = re.compile(r"([\w-]{2,}):(.+)")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class ModelSource:
    name: str
    fingerprint: str
    """A checksum of the weights, or a hub model's revision."""
    file: Path | None = None
    """The file that `skyseek train` made. Otherwise `name` is a hub name, a folder or ARCHITECTURE:FILE."""

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint[:8]})"

    def archive(self) -> Archive:
        if not self.file:
            raise ModelError(f"{self.name} was not made by `skyseek train`.")
        return Archive.open(self.file)

    def base(self) -> "ModelSource | None":
        """The CLIP-like model that this is, or that it adapts. None for skyseek's own networks."""
        record = self.archive().about.get("base") if self.file else {"name": self.name, "fingerprint": self.fingerprint}
        return ModelSource(record["name"], record["fingerprint"]) if record else None


def find_model(given: str | Path | None, kind: Kind) -> ModelSource:
    if given in (None, BUNDLED):
        file = Path(__file__).with_name("bundled") / f"{kind}.safetensors"
        return ModelSource(BUNDLED, checksum(file), file)
    path = Path(str(given))
    if path.is_file():
        if (actual := Archive.open(path).about["kind"]) != kind:
            raise ModelError(f"{given} is a {actual} model, and a {kind} model is needed here.")
        return ModelSource(path.name, checksum(path), path)
    if kind == "scene" and (match := _CHECKPOINT.fullmatch(str(given))) and Path(match[2]).is_file():
        return ModelSource(f"{match[1]}:{Path(match[2]).resolve()}", _fingerprint(Path(match[2])))
    if kind == "scene" and (path / "config.json").is_file():
        return ModelSource(str(path.resolve()), _fingerprint(path))
    # A mistyped local path must not be sent to the hub.
    if (
        kind == "scene"
        and _HUB_NAME.fullmatch(str(given))
        and not path.parent.exists()
        and path.suffix != ".safetensors"
    ):
        return ModelSource(str(given), download_transformer(str(given)).name)
    others = ", a Hugging Face name or folder, ARCHITECTURE:CHECKPOINT" if kind == "scene" else ""
    raise ModelError(f"{given}: no such model. Give a file made by `skyseek train`{others}, or `{BUNDLED}`.")


def load_scene_model(source: ModelSource, device: str = "auto") -> SceneEncoder:
    if not source.base():
        from retrieval.models.scene.model import SceneModel

        return SceneModel(source.archive(), choose_device(device))

    from retrieval.models.clip.adapters import AdaptedModel, Adapters

    towers = load_towers(source, choose_device(device))
    return AdaptedModel(towers, Adapters.open(source.archive())) if source.file else towers


def load_region_model(source: ModelSource, device: str = "auto") -> "RegionModel":
    from retrieval.models.region.model import RegionModel

    return RegionModel.open(source.archive(), choose_device(device))


def load_towers(source: ModelSource, device: str) -> "Towers":
    """A CLIP-like model, tuned if `source` tuned it, but without the MLPs on top."""
    from retrieval.models.clip.adapters import Adapters

    base = source.base() or source
    match = _CHECKPOINT.fullmatch(base.name)
    path = Path(match[2] if match else base.name)
    if path.is_absolute() and _fingerprint(path) != base.fingerprint:
        raise ModelError(f"The model at {path} is gone or has changed, so its vectors would not match. Put it back.")
    towers: Towers
    if match:
        from retrieval.models.clip.checkpoint import OpenClipModel

        towers = OpenClipModel(match[1], path, device)
    else:
        from retrieval.models.clip.transformer import TransformerModel

        towers = TransformerModel(base.name, base.fingerprint, device)
    if source.file:
        Adapters.open(source.archive()).merge_updates(towers.network)
    return towers


def _fingerprint(path: Path) -> str:
    files = [path] if path.is_file() else sorted(path.glob("*.safetensors"))
    return hashlib.sha256("".join(map(checksum, files)).encode()).hexdigest()
