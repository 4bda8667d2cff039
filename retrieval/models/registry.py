"""The types of model that skyseek can use: how a user names each, and how it is loaded. A type is a row of TYPES."""

import hashlib
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from retrieval.errors import ModelError
from retrieval.files import checksum
from retrieval.models.archive import Archive
from retrieval.models.device import on_best_device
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
    """The record by which a collection finds its model again."""

    name: str
    fingerprint: str
    """A checksum of the weights, or a hub model's revision."""
    file: Path | None = None
    """The file that `skyseek train` made. Without one, `name` says where the model is."""

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint[:8]})"

    def archive(self) -> Archive:
        if not self.file:
            raise ModelError(f"{self.name} was not made by `skyseek train`.")
        return Archive.open(self.file)

    @cached_property
    def about(self) -> dict[str, Any]:
        """The header of its file, or nothing for another library's model."""
        return self.archive().about if self.file else {}

    def base(self) -> "ModelSource | None":
        """The CLIP-like model that this is, or that it adapts. None for skyseek's own networks."""
        if not self.file:
            return self
        return ModelSource(base["name"], base["fingerprint"]) if (base := self.about.get("base")) else None


@dataclass(frozen=True)
class ModelType:
    kind: Kind
    matches: Callable[[ModelSource], object]
    """Whether a source is of this type. The first row that matches is used."""
    load: Callable[[ModelSource, str], Any]
    """From a source and `cpu` or `cuda` to a SceneEncoder or a RegionModel. It imports what it needs."""
    find: Callable[[str], ModelSource | None] | None = None
    """From what the user typed to a source, for a model that is not one of skyseek's own files."""
    written_as: str | None = None


def find_model(given: str | Path | None, kind: Kind) -> ModelSource:
    """The model that a user names after --model or --region-model."""
    if given in (None, BUNDLED):
        file = Path(__file__).with_name("bundled") / f"{kind}.safetensors"
        return ModelSource(BUNDLED, checksum(file), file)
    if (path := Path(str(given))).is_file():
        if (actual := Archive.open(path).about["kind"]) != kind:
            raise ModelError(f"{given} is a {actual} model, and a {kind} model is needed here.")
        return ModelSource(path.name, checksum(path), path)
    types = [row for row in TYPES if row.kind == kind]
    for row in types:
        if row.find and (source := row.find(str(given))):
            return source
    others = "".join(f", {row.written_as}" for row in types if row.written_as)
    raise ModelError(f"{given}: no such model. Give a file made by `skyseek train`{others}, or `{BUNDLED}`.")


def load_model(source: ModelSource, device: str = "auto") -> Any:
    """With `auto`, a model that fails to start on the GPU is loaded for the CPU."""
    row = _type_of(source)

    def start(chosen: str) -> Any:
        model = row.load(source, chosen)
        if chosen == "cuda":
            _try_out(model, row.kind)
        return model

    return on_best_device(start, device)


def load_scene_model(source: ModelSource, device: str = "auto") -> SceneEncoder:
    return cast(SceneEncoder, load_model(source, device))


def load_region_model(source: ModelSource, device: str = "auto") -> "RegionModel":
    return cast("RegionModel", load_model(source, device))


def load_towers(source: ModelSource, device: str) -> "Towers":
    """A CLIP-like model, tuned if `source` tuned it, but without the MLPs on top."""
    from retrieval.models.clip.adapters import Adapters

    base = source.base() or source
    towers: Towers = _type_of(base).load(base, device)
    if source.file:
        Adapters.open(source.archive()).merge_updates(towers.network)
    return towers


def _type_of(source: ModelSource) -> ModelType:
    if not (row := next((row for row in TYPES if row.matches(source)), None)):
        raise ModelError(f"{source} is a type of model that this skyseek does not know. Upgrade skyseek.")
    return row


def _try_out(model: Any, kind: Kind) -> None:
    """Run a model once, since a GPU that is full or lacks a library fails only then."""
    from PIL import Image

    from retrieval.imagery.open import open_image

    Image.radial_gradient("L").save(file := io.BytesIO(), "PNG")
    with open_image(file.getvalue()) as image:
        if kind == "scene":
            model.embed_images(np.stack([model.view(image, None)]))
        else:
            model.find(image)


def _load_scene(source: ModelSource, device: str) -> SceneEncoder:
    from retrieval.models.scene.model import SceneModel

    return SceneModel(source.archive(), device)


def _load_region(source: ModelSource, device: str) -> "RegionModel":
    from retrieval.models.region.model import RegionModel

    return RegionModel.open(source.archive(), device)


def _load_adapted(source: ModelSource, device: str) -> SceneEncoder:
    from retrieval.models.clip.adapters import AdaptedModel, Adapters

    return AdaptedModel(load_towers(source, device), Adapters.open(source.archive()))


def _find_open_clip(given: str) -> ModelSource | None:
    if (match := _CHECKPOINT.fullmatch(given)) and (path := Path(match[2])).is_file():
        return ModelSource(f"{match[1]}:{path.resolve()}", _fingerprint(path))
    return None


def _load_open_clip(source: ModelSource, device: str) -> "Towers":
    from retrieval.models.clip.checkpoint import OpenClipModel

    architecture, _, path = source.name.partition(":")
    _check_unchanged(Path(path), source)
    return OpenClipModel(architecture, Path(path), device)


def _find_transformer(given: str) -> ModelSource | None:
    if ((path := Path(given)) / "config.json").is_file():
        return ModelSource(str(path.resolve()), _fingerprint(path))
    # A mistyped local path must not be sent to the hub.
    if _HUB_NAME.fullmatch(given) and not path.parent.exists() and path.suffix != ".safetensors":
        return ModelSource(given, download_transformer(given).name)
    return None


def _load_transformer(source: ModelSource, device: str) -> "Towers":
    from retrieval.models.clip.transformer import TransformerModel

    _check_unchanged(Path(source.name), source)
    return TransformerModel(source.name, source.fingerprint, device)


def _check_unchanged(path: Path, source: ModelSource) -> None:
    if path.is_absolute() and _fingerprint(path) != source.fingerprint:
        raise ModelError(f"The model at {path} is gone or has changed, so its vectors would not match. Put it back.")


def _fingerprint(path: Path) -> str:
    files = [path] if path.is_file() else sorted(path.glob("*.safetensors"))
    return hashlib.sha256("".join(map(checksum, files)).encode()).hexdigest()


TYPES = [
    ModelType("region", lambda source: source.about.get("kind") == "region", _load_region),
    ModelType("scene", lambda source: source.about.get("base"), _load_adapted),
    ModelType("scene", lambda source: source.about.get("kind") == "scene", _load_scene),
    ModelType(
        "scene",
        lambda source: not source.file and _CHECKPOINT.fullmatch(source.name),
        _load_open_clip,
        _find_open_clip,
        written_as="an open_clip ARCHITECTURE:CHECKPOINT",
    ),
    ModelType(
        "scene",
        lambda source: not source.file,
        _load_transformer,
        _find_transformer,
        written_as="a Hugging Face name or folder",
    ),
]
