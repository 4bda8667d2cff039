"""`skyseek index --regions` beside YOLOv8s in ONNX Runtime, on the same frames and as whole processes.

    python -m benchmarks.regions FRAMES YOLO_ONNX

Untrained weights take as long as trained ones. Export them in a virtual environment of Ultralytics's own:
`YOLO_OFFLINE=true yolo export model=yolov8s.yaml format=onnx imgsz=640 simplify=False`. The peer only decodes,
resizes and runs its network, on a thread for each core. skyseek also encodes the scenes and writes a collection.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import cpu_description, row, run, skyseek

PEER = """
import os, sys, numpy, onnxruntime
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from PIL import Image
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[2], options)
def detect(path):
    pixels = numpy.asarray(Image.open(path).convert("RGB").resize((640, 640)), "f") / 255
    session.run(None, {"images": pixels.transpose(2, 0, 1)[None].copy()})
list(ThreadPoolExecutor(len(os.sched_getaffinity(0))).map(detect, Path(sys.argv[1]).rglob("*.jpg")))
"""

frames = len(list(Path(sys.argv[1]).rglob("*.jpg")))
with tempfile.TemporaryDirectory() as scratch:
    ours = skyseek("index", sys.argv[1], "-o", Path(scratch, "a.sky"), "--regions")
peer = run(sys.executable, "-c", PEER, *sys.argv[1:3])
print(cpu_description())
row(f"{frames} frames", "frames/s", "peak MB", "skyseek is")
row("skyseek index --regions", frames / ours.seconds, ours.megabytes, "")
row("YOLOv8s", frames / peer.seconds, peer.megabytes, f"{peer.seconds / ours.seconds:.1f}x")
