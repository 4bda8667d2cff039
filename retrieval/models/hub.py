"""Files from Hugging Face, fetched once and only when a command needs them."""

from collections.abc import Sequence
from pathlib import Path

from retrieval.errors import ModelError
from retrieval.terminal import log

# Configuration, tokenizer and safetensors: no code and no pickle.
TRANSFORMER_FILES = ("*config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "model*.safetensors*")


def download(repository: str, patterns: Sequence[str], revision: str | None = None) -> Path:
    """The folder of a repository's files that match `patterns`. Its name is the revision."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    for offline in (True, False):
        try:
            folder = Path(
                snapshot_download(
                    repository, revision=revision, allow_patterns=list(patterns), local_files_only=offline
                )
            )
            if any(folder.glob("*.safetensors")):
                return folder
        except Exception as error:  # The hub's errors come from whichever HTTP library its version uses.
            log.debug("%s", error)
        if offline:
            log.info("Downloading %s from Hugging Face, once.", repository)
    raise ModelError(
        f"Could not download safetensors weights of {repository} from Hugging Face. Check the name and the network."
    )


def download_transformer(name: str, revision: str | None = None) -> Path:
    """The folder of a transformers model, given one or a name on the hub."""
    return Path(name) if Path(name).is_dir() else download(name, TRANSFORMER_FILES, revision)


def quieten_transformers() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
