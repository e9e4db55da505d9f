"""Two nodes of a real Ray cluster, each a process group on loopback."""

import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from support import BIN, wait_for

from seqtab.data.outputs import read_embeddings
from seqtab.demo import write_ads_project
from seqtab.errors import ServerError
from seqtab.schemas.settings import Scale
from seqtab.tasks.cluster import Cluster
from seqtab.tasks.processes import child
from seqtab.tasks.server import free_port

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Ray then binds 127.0.0.1, on Linux too
SETTINGS = [
    "models=[seqtab]",
    "labels=null",
    "bots=null",
    "wandb.mode=disabled",
    "scale.memory=2MB",
]
ARGUMENTS = ["--stage=export", *(f"--set={each}" for each in SETTINGS), "--set=train.steps=6"]


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("prefect_ray")
    port = free_port()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        # Without this file, the head asks the clouds' metadata addresses where it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | LOOPBACK | {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0"}
        shared = ["--block", "--node-ip-address=127.0.0.1", "--num-cpus=1", "--memory=1000000000"]
        shared += ["--object-store-memory=80000000", "--dashboard-agent-listen-port=0"]
        shared += ["--min-worker-port=0", "--max-worker-port=0"]
        roles = {
            "head": ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"],
            "worker": [f"--address=127.0.0.1:{port}"],
        }
        for name, role in roles.items():
            stack.enter_context(
                child([BIN / "ray", "start", *shared, *role], environment, log := home / name)
            )
            wait_for(lambda log=log: "Ray runtime started" in log.read_text())
        yield f"127.0.0.1:{port}"


def test_two_nodes_give_the_single_nodes_result(server, cluster, tmp_path):
    alone, spread = (write_ads_project(tmp_path / name, users=301) for name in ("alone", "spread"))
    server.run(alone, *ARGUMENTS)
    on_ray = [f"--set=scale.ray='{cluster}'", "--set=scale.nodes=2"]
    server.run(spread, *ARGUMENTS, *on_ray, env=LOOPBACK)
    shards = {"sort shard 3/3", "tally shard 2/3", "encode shard 1/3", "export shard 2/2"}
    assert shards <= set(server.latest_tasks(18))
    one, two = (
        [*project.parent.glob(".seqtab/encode/*/manifest.json")] for project in (alone, spread)
    )
    assert one[0].read_text() == two[0].read_text()
    record = json.loads((spread.parent / "runs/project/run.json").read_text())
    assert record["models"]["seqtab"]["ranks"] == 2
    vectors = (
        read_embeddings(p.parent / "runs/project/seqtab/embeddings.parquet")
        for p in (alone, spread)
    )
    np.testing.assert_allclose(*vectors, atol=2e-3)


def test_a_cluster_that_does_not_answer_is_said_at_once():
    pytest.importorskip("prefect_ray")
    with pytest.raises(ServerError, match="no Ray cluster answers"):
        Cluster(Scale(ray=f"127.0.0.1:{free_port()}")).on_nodes(print, print)
