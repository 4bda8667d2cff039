"""Making a card's batches of tensors ahead of it, in processes."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader

from indexer.parallel import Job, Result
from indexer.processes import die_with_parent, spare_processes

SHARED_BYTES_A_PROCESS = 128 * 2**20


def made_ahead(make: Callable[[Job], Result], steps: Sequence[Job]) -> Iterator[Result]:
    if not spare_processes() or not (room := shutil.disk_usage("/dev/shm").free // SHARED_BYTES_A_PROCESS):
        return map(make, steps)

    def run(place: Any) -> Result:
        return make(steps[place])

    places: Any = range(len(steps))
    forking: dict[str, Any] = {"multiprocessing_context": "fork", "worker_init_fn": die_with_parent}
    return iter(DataLoader(places, None, collate_fn=run, num_workers=min(room, spare_processes()), **forking))
