import json

import pytest

from indexer.datasets.dataset import Dataset


@pytest.fixture
def dataset(folder):
    """Write files and read the folder. Images can be empty, since no reader opens them."""

    def make(files, captions=None):
        for name, content in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Dataset.read(folder, captions)

    return make
