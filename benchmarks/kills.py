"""Kill builds at random moments, checking each time that the last commit is whole and the rerun ends right.

python -m benchmarks.kills [COUNT]
"""

import random
import sys
import tempfile
from pathlib import Path

from tests.killing import kill_builds

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        landed = kill_builds(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200, random.Random(1))
    print(f"{landed} kills: nothing committed was lost, and each resumed build equalled a clean one.")
