"""Every feature through the command line, Python and HTTP, on a small collection and a large one, with peak memory.

python -m benchmarks.features CAPTIONED_FOLDER BOXES_FOLDER LARGE_COLLECTION

BOXES_FOLDER has a `test` folder. The command line's figures are whole processes. The others are medians,
with the collection open.
"""

import http.client
import json
import shutil
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from urllib3 import encode_multipart_formdata

from benchmarks.measure import median_ms, row, run, serving, skyseek
from indexer.datasets.dataset import Dataset
from retrieval import Collection, Query
from retrieval.terminal import log

TIMES, BATCH = 30, 500
FLAGS = {"target": "in", "not_texts": "not"}


def whole_jobs(captioned, boxes, scratch):
    shutil.copytree(captioned, folder := scratch / "captioned")
    row("job", "seconds", "peak MB")
    row(f"index {captioned.name}", *skyseek("index", folder, "-o", scratch / "small.sky"))
    row("the same, nothing changed", *skyseek("index", folder, "-o", scratch / "small.sky"))
    shutil.copy(next(folder.rglob("*.jpg")), folder / "added.jpg")
    row("the same, one file added", *skyseek("index", folder, "-o", scratch / "small.sky"))
    row("info --check", *skyseek("info", scratch / "small.sky", "--check"))
    row('python -c "import torch"', *run(sys.executable, "-c", "import torch", times=3))
    row("eval", *skyseek("eval", captioned))
    row("train, one epoch", *skyseek("train", captioned, "-o", scratch / "model", "--from", "bundled", "--epochs", 1))
    row("index --regions", *skyseek("index", boxes / "test", "-o", scratch / "regions.sky", "--regions"))
    row("annotate", *skyseek("annotate", boxes / "test", "-o", scratch / "labels.json"))
    row("eval --regions", *skyseek("eval", boxes, "--regions"))


def searches(path, kinds, texts, scratch):
    with Collection.open(path) as collection, serving(path) as (port, _):
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def fetch(address, body=None, media=None):
            connection.request("POST" if body else "GET", address, body, {"Content-Type": media} if media else {})
            response = connection.getresponse()
            if not response.read() or response.status != 200:
                raise SystemExit(f"{address} gave {response.status}.")

        def over_http(text=None, image=None, **options):
            named = {FLAGS.get(name, name): value for name, value in options.items()} | ({"q": text} if text else {})
            upload = encode_multipart_formdata({"image": (image.name, image.read_bytes())}) if image else ()
            fetch(f"/api/search?{urlencode(named)}", *upload)

        for name, options in kinds.items():
            asks = [{"text": text} | options for text in texts[:TIMES]]
            flags = [f"--{FLAGS.get(key, key)}={value}" for key, value in options.items() if key not in ("text", "k")]
            words = [asks[0]["text"]] if asks[0]["text"] else []
            cold = skyseek("search", path, *words, *flags, "-k", options.get("k", 10))
            warm = median_ms(lambda ask: collection.search(**ask), asks), median_ms(lambda ask: over_http(**ask), asks)
            row(path.stem, name, *cold, *warm)
        if "by text" in kinds:
            (scratch / "lines.txt").write_text("\n".join(texts))
            cold = skyseek("search", path, "--queries", scratch / "lines.txt", "--format", "json")
            batch = median_ms(lambda queries: collection.answer(queries, strict=False), [list(map(Query, texts))] * 3)
            body = json.dumps({"queries": [{"q": text} for text in texts]})
            served = median_ms(lambda body: fetch("/api/batch", body, "application/json"), [body] * 3)
            row(path.stem, f"{len(texts)} texts at once", *cold, batch, served)
        if path.parent == scratch:
            hits = collection.search("road", TIMES, target="images" if "by text" in kinds else "regions")
            drawing = median_ms(lambda hit: fetch(f"/api/items/{hit.id}/thumbnail"), hits)
            row(path.stem, "a thumbnail, first drawn", "", "", "", drawing)


def main(captioned, boxes, large):
    log.setLevel("ERROR")
    dataset = Dataset.read(captioned)
    texts = sorted({text for own in dataset.captioned().values() for text in own})[::3][:BATCH]
    image = captioned / dataset.paths()[0]
    with tempfile.TemporaryDirectory() as folder:
        whole_jobs(captioned, boxes, scratch := Path(folder))
        row("collection", "search", "command, seconds", "its peak MB", "Python, ms", "HTTP, ms")
        for path, narrow in ((scratch / "small.sky", {"split": "test"}), (large, {"path": "0"})):
            with Collection.open(path) as collection:
                [hit] = collection.search("road", k=1)
            kinds = {
                "by text": {},
                "by image": {"text": None, "image": image},
                "image to text": {"text": None, "image": image, "target": "captions"},
                "refined": {"like": hit.id, "not_texts": "trees"},
                "filtered": narrow,
                "1,000 hits": {"k": 1000},
            }
            searches(path, kinds, texts, scratch)
        kinds = {
            "objects": {"text": "a red truck", "target": "regions"},
            "objects, filtered": {"text": "a red truck", "target": "regions", "label": "truck"},
            "by count": {"text": "at least 3 trucks"},
        }
        searches(scratch / "regions.sky", kinds, texts, scratch)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
