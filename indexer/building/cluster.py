"""Running a build's jobs on a Ray cluster. Ray schedules, retries and moves the data; the jobs are the local ones."""

import logging
import os
import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from retrieval.errors import SkyseekError
from retrieval.models.registry import ModelSource

JOBS_A_ROUND = 4096
"""A round's jobs are held in memory. Each round starts its own workers."""

Load = Callable[[ModelSource, str], Any]


@contextmanager
def connected(address: str) -> Iterator[None]:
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


def on_cluster(
    source: ModelSource, load: Load, device: str, work: Callable[[Any, Any], Any], jobs: Iterable[Any]
) -> Iterator[Any]:
    """`work(model, job)` for each job, in order."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context, resources = ray.data.DataContext.get_current(), ray.cluster_resources()
    context.execution_options.preserve_order, context.enable_progress_bars = True, False
    cards = int(resources.get("GPU", 0)) if device != "cpu" else 0
    # Workers need not see the collection's disk, so the model travels through Ray's object store.
    weights = ray.put(source.file.read_bytes() if source.file else None)
    jobs = iter(jobs)
    while batch := [{"job": pickle.dumps(job)} for job in islice(jobs, JOBS_A_ROUND)]:
        workers = min(len(batch), cards or int(resources["CPU"]))
        results = ray.data.from_items(batch, override_num_blocks=len(batch)).map_batches(
            _Worker,
            batch_size=None,
            fn_constructor_args=(source, [weights], load, device, work),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            num_cpus=1,
            num_gpus=1 if cards else 0,
        )
        try:
            yield from (pickle.loads(row["result"]) for row in results.iter_rows())
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise SkyseekError(f"Ray could not finish: {cause} The last commit stands, and a rerun goes on.") from error


class _Worker:
    def __init__(
        self, source: ModelSource, weights: list[Any], load: Load, device: str, work: Callable[[Any, Any], Any]
    ) -> None:
        import ray

        self._work = work
        with tempfile.NamedTemporaryFile() as file:
            if data := ray.get(weights[0]):
                file.write(data)
                file.flush()
            self._model = load(replace(source, file=Path(file.name)) if data else source, device)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        results = [pickle.dumps(self._work(self._model, pickle.loads(job))) for job in batch["job"]]
        return {"result": np.array(results, object)}
