"""A model and the place where it works: this machine's threads, or a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, TypeVar

from indexer.building.cluster import connected, on_cluster
from indexer.parallel import Job, Result, in_order
from retrieval.models.loading import ModelSource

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

    def map(self, work: Callable[[Model, Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        if self.ray:
            with connected(self.ray):
                yield from on_cluster(self.source, self.load, self.device, work, jobs)
        else:
            yield from in_order(partial(work, self.model), jobs)
