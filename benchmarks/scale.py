"""Time and memory of large builds. It leaves WORK/200k.sky and WORK/100k.sky for the other benchmarks.

python -m benchmarks.scale WORK
"""

import shutil
import sqlite3
import sys
from pathlib import Path

from benchmarks.measure import row, skyseek

work = Path(sys.argv[1])
for old in work.glob("*.sky"):
    shutil.rmtree(old)
row("input", "vectors", "seconds", "vectors/s", "peak MB")
builds = {"10k-px": "scene-10000", "40k-px": "scene-40000", "20k": "crops/train/0", "200k": "crops"}
for name, folder in builds.items():
    seconds, megabytes = skyseek("index", work / folder, "-o", work / f"{name}.sky")
    catalog = sqlite3.connect(work / f"{name}.sky/skyseek.sqlite")
    [(count,)] = catalog.execute("SELECT count(*) FROM items WHERE target = 'images'")
    catalog.close()
    row(folder, count, seconds, count / seconds, megabytes)

shutil.copytree(work / "200k.sky", work / "100k.sky")
skyseek("index", work / "crops", "-o", work / "100k.sky", "--split", "train", "--prune")
added = Path(shutil.copy(work / "crops/val/9/0.jpg", work / "crops/train/added.jpg"))
seconds, megabytes = skyseek("index", work / "crops", "-o", work / "100k.sky")
row("adding 1 file to 100,000", 1, seconds, "", megabytes)
added.unlink()
