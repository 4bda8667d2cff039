"""Where a build's jobs run: on this machine's threads, or on a Ray cluster. A job is the same function on both."""

import logging
import os
import pickle
import secrets
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from platformdirs import user_cache_path

from indexer.parallel import Job, Result, ordered_map
from retrieval.errors import SkyseekError
from retrieval.models.device import choose_device
from retrieval.models.protocol import SceneEncoder
from retrieval.models.registry import Kind, ModelSource, load_model

if TYPE_CHECKING:
    from retrieval.models.region.model import RegionModel

RAY_JOBS_PER_ROUND = 4096
"""A round's jobs are held in memory. Each round starts its own workers."""


class Models:
    """A build's models. Each is loaded when it is first needed, so a rerun with nothing to do loads none."""

    def __init__(self, sources: Mapping[Kind, ModelSource], device: str = "auto") -> None:
        self.sources, self.device = sources, device
        self._loaded: dict[Kind, Any] = {}
        self._lock = threading.Lock()

    @property
    def scene(self) -> SceneEncoder:
        return cast(SceneEncoder, self._load("scene"))

    @property
    def region(self) -> "RegionModel":
        return cast("RegionModel", self._load("region"))

    def _load(self, kind: Kind) -> Any:
        with self._lock:
            if kind not in self._loaded:
                self._loaded[kind] = load_model(self.sources[kind], self.device)
            return self._loaded[kind]


class Executor:
    """Runs jobs on a thread for each core."""

    is_remote = False

    def __init__(self, models: Models) -> None:
        self.models = models

    @property
    def uses_local_gpu(self) -> bool:
        return not self.is_remote and choose_device(self.models.device) == "cuda"

    def map(self, work: Callable[[Models, Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        """`work(models, job)` for each job, in order."""
        return ordered_map(partial(work, self.models), jobs)

    def close(self) -> None:
        """Threads leave nothing to release."""


class RayExecutor(Executor):
    """Ray schedules the jobs, retries them and moves their data. It is contacted only if there is a job."""

    is_remote = True

    def __init__(self, models: Models, address: str) -> None:
        super().__init__(models)
        self._address, self._connection = address, ExitStack()

    def map(self, work: Callable[[Models, Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
        jobs = iter(jobs)
        while batch := [{"job": pickle.dumps(job)} for job in islice(jobs, RAY_JOBS_PER_ROUND)]:
            yield from self._run_round(work, batch)

    def close(self) -> None:
        self._connection.close()

    def _run_round(self, work: Callable[[Models, Any], Result], batch: list[dict[str, bytes]]) -> Iterator[Result]:
        ray, weights = self._cluster
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0)) if self.models.device != "cpu" else 0
        workers = min(len(batch), gpus or int(resources["CPU"]))
        results = ray.data.from_items(batch, override_num_blocks=len(batch)).map_batches(
            _RayWorker,
            batch_size=None,
            fn_constructor_args=(self.models.sources, weights, self.models.device, work),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            num_cpus=1,
            num_gpus=1 if gpus else 0,
        )
        try:
            yield from (pickle.loads(row["result"]) for row in results.iter_rows())
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise SkyseekError(f"Ray could not finish: {cause} The last commit stands, and a rerun resumes.") from error

    @cached_property
    def _cluster(self) -> tuple[Any, dict[Kind, Any]]:
        """The connected `ray` module, and the model files in its object store: workers may not see the collection."""
        self._connection.enter_context(_connected(self._address))
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        sources = self.models.sources
        return ray, {kind: ray.put(source.file.read_bytes()) for kind, source in sources.items() if source.file}


class _RayWorker:
    def __init__(
        self,
        sources: dict[Kind, ModelSource],
        weights: dict[Kind, Any],
        device: str,
        work: Callable[[Models, Any], Any],
    ) -> None:
        import ray

        self._folder, local = tempfile.TemporaryDirectory(), dict(sources)
        for kind, reference in weights.items():
            (file := Path(self._folder.name, kind)).write_bytes(ray.get(reference))
            local[kind] = replace(sources[kind], file=file)
        self._work = partial(work, Models(local, device))

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"result": np.array([pickle.dumps(self._work(pickle.loads(job))) for job in batch["job"]], object)}


@contextmanager
def _connected(address: str) -> Iterator[None]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite its name, what keeps Ray on loopback.
    try:
        import ray
    except ImportError as error:
        raise SkyseekError("--ray needs skyseek's `ray` extra.") from error
    if ray.is_initialized():  # The calling program has its own connection.
        yield
        return
    own: dict[str, Any] = {"include_dashboard": False, "runtime_env": {"env_vars": {"HOME": str(Path.home())}}}
    try:
        with quiet_home() if address == "local" else nullcontext():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own if address == "local" else {})
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise SkyseekError(f"Could not reach Ray at {address}: {str(error).splitlines()[0]}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def quiet_home() -> Iterator[None]:
    """Start a head node within this. Even with usage reporting off, it asks the clouds' metadata services
    where it is, unless it finds a cluster configuration in its home folder."""
    home = user_cache_path("skyseek") / "ray-home"
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Ray would keep its own in the home folder.
    real, os.environ["HOME"] = str(Path.home()), str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = real
