import json
import selectors
import socket

import huggingface_hub
import pytest

from retrieval import SkyseekError
from retrieval.models.hub import download_transformer

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
FILES = {
    "config.json": json.dumps({"vision_config": {}}),
    "preprocessor_config.json": "{}",
    "tokenizer.json": "{}",
    "model.safetensors.index.json": json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}),
    **dict.fromkeys(SHARDS, ""),
}


@pytest.mark.parametrize("missing", [None, *FILES])
def test_a_download_that_was_cut_short_is_resumed_or_refused(folder, monkeypatch, missing):
    def snapshot_download(*_, local_files_only, **__):
        """As the hub's client does without a network, it returns whatever is in the cache."""
        if not local_files_only and online:
            requests.append(missing)
            (folder / missing).write_text(FILES[missing])
        return folder

    for name in FILES.keys() - {missing}:
        (folder / name).write_text(FILES[name])
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    online, requests = False, []
    if missing:
        with pytest.raises(SkyseekError, match="Could not download"):
            download_transformer("owner/model")
    online = True
    assert {path.name for path in download_transformer("owner/model").iterdir()} == FILES.keys()
    assert len(requests) == bool(missing)


def test_a_failed_download_names_its_cause_and_an_endless_timeout_is_not_one(monkeypatch):
    def snapshot_download(*_, **__):
        with selectors.DefaultSelector() as selector, socket.socket() as unconnected:
            selector.register(unconnected, selectors.EVENT_WRITE)
            selector.select(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
        raise OSError("The proxy refused. Details follow.")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    with pytest.raises(SkyseekError, match=r"Hugging Face \(The proxy refused\)\. Check"):
        download_transformer("owner/model")
