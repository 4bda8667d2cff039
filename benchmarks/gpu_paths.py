"""`skyseek index` on a GPU, beside the same build without each of its GPU paths, as whole processes.

python -m benchmarks.gpu_paths scenes|objects JPEG_FOLDER
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import row, run

# A patch is applied when the GPU starts. Importing torch for it any sooner would slow that build alone.
PROGRAM = """
from retrieval.cli import main
from retrieval.models import device
def try_gpu(caught, unpatched=device._try_gpu):
    from indexer.building import encode
    from retrieval.models import nvjpeg
    {patch}
    return unpatched(caught)
device._try_gpu = try_gpu
main()
"""
SIMPLER = {
    "scenes": {
        "Pillow in place of nvJPEG": "nvjpeg.jpeg_encoder = lambda model: None",
        "no CUDA graph": "nvjpeg.CapturedGraph = lambda f, blank: "
        "type('Plain', (), {'size': len(blank), '__call__': staticmethod(f)})()",
        "threads in place of processes": "encode.loader_processes = lambda: 0",
    },
    "objects": {},
}


def seconds(folder, kind, device="cuda", patch=""):
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-o", Path(scratch, "a.sky"), "--device", device, *["--regions"] * (kind == "objects")]
        return run(sys.executable, "-c", PROGRAM.format(patch=patch), "-q", "index", folder, *options).seconds


if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2])
    count, ours = len(list(folder.rglob("*.jpg"))), seconds(folder, kind)
    row(f"{count:,} images", "seconds", "images/s", "skyseek is")
    row("skyseek index", ours, count / ours, "")
    others = {name: {"patch": patch} for name, patch in SIMPLER[kind].items()} | {"the CPU": {"device": "cpu"}}
    for name, how in others.items():
        other = seconds(folder, kind, **how)
        row(name, other, count / other, f"{other / ours:.2f}x")
