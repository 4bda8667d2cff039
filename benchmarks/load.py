"""32 clients on a loopback server, with an `index` update half-way. Every answer is checked.

python -m benchmarks.load COLLECTION CAPTIONED_FOLDER [SECONDS]
"""

import http.client
import json
import logging
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks.measure import row, serving, skyseek
from benchmarks.peers import private_megabytes
from indexer.datasets.dataset import Dataset
from retrieval import Collection, Query

CLIENTS = 32


def ask(port, texts, seconds):
    """Each request's text, start, end and ids; None for an error."""
    connection, log, end = http.client.HTTPConnection("127.0.0.1", port, timeout=30), [], time.monotonic() + seconds
    for text in cycle(texts):
        if (start := time.monotonic()) > end:
            break
        connection.request("GET", f"/api/search?{urlencode({'q': text})}")
        response = connection.getresponse()
        ids = [hit["id"] for hit in json.load(response)["hits"]] if response.status == 200 else response.read() and None
        log.append((text, start, time.monotonic(), ids))
    return log


def expected(collection, texts):
    answers = collection.answer([Query(text) for text in texts], strict=False)
    return {text: answer.hits for text, answer in zip(texts, answers, strict=True) if answer.hits}


def ids_of(hits):
    return [hit.id for hit in hits]


def main(path, captioned, seconds=300):
    logging.getLogger("skyseek").setLevel(logging.ERROR)
    collection, seconds = Collection.open(path), int(seconds)
    folder, dataset = Path(collection.info()["folder"]), Dataset.read(captioned)
    skyseek("index", folder, "-o", path)
    before = expected(collection, sorted({text for own in dataset.captioned().values() for text in own})[::3])
    texts, added = list(before), folder / "train" / "added-under-load"
    with serving(path) as (port, pid):
        try:
            alone = [1000 * (end - start) for _, start, end, _ in ask(port, texts, 5)]
            with ThreadPoolExecutor(CLIENTS) as pool:
                clients = [pool.submit(ask, port, texts[client::CLIENTS], seconds) for client in range(CLIENTS)]
                begun, memory = time.monotonic(), []
                for tenth in range(1, 11):
                    time.sleep(max(0, begun + tenth * seconds / 10 - time.monotonic()))
                    memory.append(private_megabytes(pid))
                    if tenth == 5:
                        added.mkdir()
                        for name in dataset.paths()[::20]:
                            shutil.copy(dataset.root / name, added)
                        update_began = time.monotonic()
                        skyseek("index", folder, "-o", path)
                        update_ended = time.monotonic()
                log = [entry for client in clients for entry in client.result()]
        finally:
            shutil.rmtree(added, ignore_errors=True)
    after = expected(collection, texts)

    def is_right(text, start, end, ids):
        if (ids == ids_of(before[text]) and start < update_ended) or (
            ids == ids_of(after[text]) and end > update_began
        ):
            return True
        if not ids or start > update_ended or end < update_began:
            return False
        # The update commits as it goes, in the order of ids, so this must be the answer at one of its commits.
        new = [hit for hit in collection.search(text, k=10**6, path=added.name) if hit.id <= max(ids)]
        hits = [*before[text], *new]
        return ids == ids_of(sorted(hits, key=lambda hit: (-hit.score, hit.id))[:10])

    wrong = sum(not is_right(*entry) for entry in log)
    row("one client, median and p95 ms", *np.percentile(alone, [50, 95]).tolist())
    row(f"{CLIENTS} clients, queries/s", len(log) / seconds, f"{len(texts):,} distinct texts")
    row("errors", sum(ids is None for *_, ids in log), "wrong answers", wrong, "of", len(log))
    row("texts whose answer the update changed", sum(before[text] != after[text] for text in texts))
    row("server's private MB over time", *memory)


if __name__ == "__main__":
    main(*sys.argv[1:])
