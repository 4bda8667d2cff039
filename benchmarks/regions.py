"""`skyseek index --regions` beside OWL-ViT B/32 on the same frames.

python -m benchmarks.regions FRAMES
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import row, skyseek

PEER_FRAMES = 12

frames = sorted(Path(sys.argv[1]).rglob("*.jpg"))
with tempfile.TemporaryDirectory() as scratch:
    ours = len(frames) / skyseek("index", sys.argv[1], "-o", Path(scratch, "a.sky"), "--regions").seconds

import torch  # noqa: E402
from PIL import Image  # noqa: E402
from transformers import OwlViTConfig, OwlViTForObjectDetection, OwlViTImageProcessor  # noqa: E402

# The defaults are B/32 at 768 px, and random weights take as long as trained ones. Its start-up is not counted.
model, processor = OwlViTForObjectDetection(OwlViTConfig()).eval(), OwlViTImageProcessor()
with torch.no_grad():
    for number, frame in enumerate(frames[: PEER_FRAMES + 1]):
        if number == 1:
            start = time.perf_counter()
        model(input_ids=torch.ones(3, 16, dtype=torch.long), **processor(Image.open(frame), return_tensors="pt"))
peer = PEER_FRAMES / (time.perf_counter() - start)
row(f"{len(frames)} frames, frames/s", "skyseek", ours, "OWL-ViT", peer, f"{ours / peer:.1f}x")
