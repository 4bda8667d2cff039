"""`skyseek index` beside the usual loop, as whole processes, on a GPU if there is one.

python -m benchmarks.indexing JPEG_FOLDER [same|resnet18|clip]...
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import row, run, skyseek


def speed(folder, peers):
    count = len(list(folder.rglob("*.jpg")))
    with tempfile.TemporaryDirectory() as scratch:
        ours = skyseek("index", folder, "-o", Path(scratch, "a.sky"), "--captions", "none")
    row(f"{count:,} images", "images/s", "peak MB", "skyseek is")
    row("skyseek index", count / ours.seconds, ours.megabytes, "")
    for name in peers:
        peer = run(sys.executable, "-m", "benchmarks.usual_loop", folder, name)
        row(f"usual loop, {name}", count / peer.seconds, peer.megabytes, f"{peer.seconds / ours.seconds:.1f}x")


if __name__ == "__main__":
    speed(Path(sys.argv[1]), sys.argv[2:] or ("same", "resnet18", "clip"))
