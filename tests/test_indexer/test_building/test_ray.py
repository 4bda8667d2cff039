import shutil

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

from indexer import build
from indexer.building import encode, regions
from indexer.building.executors import quiet_home
from retrieval.store import writer
from tests.generated_data import contents, stored


@pytest.fixture
def cluster():
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**28}
    with quiet_home():
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def test_two_nodes_that_lose_a_worker_give_the_local_collection(
    cluster, sample, mosaic, folder, sky, tmp_path, monkeypatch
):
    for path in [*sorted((sample / "images").iterdir())[::4], mosaic[0]]:
        shutil.copy(path, folder)
    monkeypatch.setattr(encode, "MIN_IMAGES_PER_JOB", 1)
    monkeypatch.setattr(regions, "PIXELS_PER_JOB", 10**6)
    build(folder, local := tmp_path / "local.sky", regions=True)
    killed, commit_if_due = [], writer.Writer.commit_if_due

    def commit_and_kill_a_worker(self):
        commit_if_due(self)
        if not killed and self.catalog.value("SELECT count(*) FROM files WHERE regions NOT NULL") == 5:
            workers = [p for p in psutil.Process().children(recursive=True) if "MapWorker" in " ".join(p.cmdline())]
            workers[-1].kill()
            killed.append(len(workers))

    monkeypatch.setattr(writer.Writer, "commit_if_due", commit_and_kill_a_worker)
    build(folder, sky, regions=True, ray=cluster.address)
    assert killed
    assert contents(sky) == contents(local)
    assert [key for key, _ in stored(sky, "regions").values()] == [key for key, _ in stored(local, "regions").values()]
