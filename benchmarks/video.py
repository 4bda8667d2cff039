"""`skyseek index --regions` on videos: how many times faster than they play, start-up included, and what it counts.

python -m benchmarks.video VIDEO...
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measure import row, skyseek
from retrieval import Collection
from retrieval.imagery.video import probe

if __name__ == "__main__":
    row("video", "plays for, s", "indexed in, s", "times as fast", "peak MB", "objects")
    for video in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            run = skyseek("index", video, "-o", path := Path(scratch, "a.sky"), "--regions")
            with Collection.open(path, "cpu") as collection:
                labels = Counter(hit.label for hit in collection.search(target="regions", min_confidence=0.01, k=10**6))
        length, counts = probe(video).duration, ", ".join(f"{count} {label}" for label, count in labels.most_common())
        row(video.name, length, run.seconds, length / run.seconds, run.megabytes, counts)
