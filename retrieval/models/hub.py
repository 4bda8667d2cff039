"""Files from Hugging Face, fetched once and only when a command needs them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from retrieval.errors import ModelError, first_sentence
from retrieval.terminal import log

# Configuration, tokenizer and safetensors: no code and no pickle.
TRANSFORMER_FILES = ("*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "model*.safetensors*")
LONGEST_WAIT_SECONDS = 24 * 3600


def download(
    repository: str,
    patterns: Sequence[str],
    revision: str | None = None,
    is_complete: Callable[[Path], bool] | None = None,
) -> Path:
    """The folder of a repository's files that match `patterns`. Its name is the revision.

    The cache may hold a download that was cut short, so it is used only if `is_complete`, or all weights are there.
    """
    from huggingface_hub import constants

    is_complete = is_complete or _has_weights
    pinned = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots", str(revision))
    if revision and is_complete(pinned):  # Importing the hub's client would double the time of a cold search.
        return pinned
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    # Users set this very high to mean no limit, which overflows the timer of the hub's HTTP library.
    constants.HF_HUB_ETAG_TIMEOUT, cause = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT_SECONDS), ""
    for offline in (True, False):
        try:
            folder = Path(
                snapshot_download(
                    repository, revision=revision, allow_patterns=list(patterns), local_files_only=offline
                )
            )
            if is_complete(folder):
                return folder
        except Exception as error:  # The hub's errors come from whichever HTTP library its version uses.
            cause = "" if offline else f" ({first_sentence(error)})"
        if offline:
            log.info("Downloading %s from Hugging Face, once.", repository)
    raise ModelError(
        f"Could not download {repository} from Hugging Face{cause}. Check the name and the network, "
        "and that it has safetensors weights."
    )


def download_transformer(name: str, revision: str | None = None) -> Path:
    """The folder of a transformers model, given one or a name on the hub."""
    return Path(name) if Path(name).is_dir() else download(name, TRANSFORMER_FILES, revision, _is_whole_transformer)


def quieten_transformers() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()


def _has_weights(folder: Path) -> bool:
    if (index := folder / "model.safetensors.index.json").is_file():
        return all((folder / shard).is_file() for shard in set(json.loads(index.read_bytes())["weight_map"].values()))
    return (folder / "model.safetensors").is_file()


def _is_whole_transformer(folder: Path) -> bool:
    def has(*names: str) -> bool:
        return all((folder / name).is_file() for name in names)

    if not has("config.json") or not _has_weights(folder):
        return False
    has_tokenizer = (
        has("tokenizer.json") or has("vocab.txt") or has("vocab.json", "merges.txt") or any(folder.glob("*.model"))
    )
    takes_images = "vision_config" in json.loads((folder / "config.json").read_bytes())
    return has_tokenizer and (not takes_images or any(folder.glob("*processor_config.json")))
