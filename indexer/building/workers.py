"""A model and the place where it works: this machine's threads, or a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

from indexer.building.cluster import connected, on_cluster
from indexer.parallel import Job, Result, ordered_map
from indexer.processes import spare_processes
from retrieval.location import is_remote
from retrieval.models.device import choose_device
from retrieval.models.registry import ModelSource

MANY_IMAGES = 2000

Model = TypeVar("Model")


@dataclass
class Workers(Generic[Model]):
    source: ModelSource
    load: Callable[[ModelSource, str], Model]
    device: str = "auto"
    ray: str | None = None

    @cached_property
    def model(self) -> Model:
        """Loaded only when there is work for it."""
        return self.load(self.source, self.device)

    def readers(self, root: Path, images: int) -> int:
        """How many processes should read for the model. Threads keep a CPU busy, but not a card."""
        worthwhile = images >= MANY_IMAGES and not self.ray and not is_remote(root)
        return spare_processes() if worthwhile and choose_device(self.device) == "cuda" else 0

    def map(self, work: Callable[[Model, Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        if self.ray:
            with connected(self.ray):
                yield from on_cluster(self.source, self.load, self.device, work, jobs)
        else:
            yield from ordered_map(partial(work, self.model), jobs)
