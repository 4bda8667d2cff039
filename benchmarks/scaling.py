"""What Ray, S3 and Milvus cost on one machine, beside the embedded default.

python -m benchmarks.scaling FOLDER
"""

import os
import sys
import tempfile
from pathlib import Path

import s3fs

from benchmarks.measure import median_ms, row, skyseek
from indexer.building.captions import DESCRIPTIONS
from retrieval import Collection
from tests.generated_data import contents
from tests.servers import server

folder = sys.argv[1]
with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)

    def index(title, source, *flags):
        seconds = skyseek("index", source, "-o", scratch / title, *flags).seconds
        row(f"index, {title}", seconds, "s", "the same:", contents(scratch / title) == contents(scratch / "local"))

    index("local", folder)
    index("Ray", folder, "--ray", "local")
    with server("moto_server") as address:
        os.environ.update(AWS_ENDPOINT_URL=address, AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
        (bucket := s3fs.S3FileSystem()).mkdir("imagery")
        bucket.put(f"{folder}/", "imagery/", recursive=True, batch_size=4)
        index("S3", "s3://imagery")
    with server("milvus-lite", "server", "--data-dir", scratch / "milvus") as address:
        row("publish", skyseek("publish", scratch / "local", "--milvus", address).seconds, "s")
        for title, uri in (("embedded", None), ("Milvus", address)):
            with Collection.open(scratch / "local", milvus=uri) as collection:
                row(f"a query, {title}", median_ms(collection.search, DESCRIPTIONS), "ms")
