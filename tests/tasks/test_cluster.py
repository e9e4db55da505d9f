"""Two nodes of a real Ray cluster, on loopback."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, wait_for

from seqtab.data.outputs import read_embeddings
from seqtab.demo import write_ads_project
from seqtab.errors import InputError, ServerError
from seqtab.schemas.project.settings import Scale
from seqtab.tasks.cache.code import source_digest
from seqtab.tasks.launch.cluster import RayCluster, check_node
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port

RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then binds 127.0.0.1, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}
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
    # Not pytest's folder: the paths of Ray's sockets have to be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file, the head asks the clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment, log = os.environ | RAY | {"HOME": home, "RAY_TMPDIR": home}, Path(home, "log")
        with child_process(
            [sys.executable, ROOT / "tests/tasks/ray_nodes.py"], environment, log
        ) as nodes:
            wait_for(lambda: "head at" in log.read_text() or nodes.poll() is not None)
            assert nodes.poll() is None, log.read_text()
            yield re.findall(r"head at (\S+)", log.read_text())[0]


def test_two_nodes_give_the_single_nodes_result(server, cluster, tmp_path):
    alone, spread = (write_ads_project(tmp_path / name, users=301) for name in ("alone", "spread"))
    server.run(alone, *ARGUMENTS)
    on_ray = [f"--set=scale.ray='{cluster}'", "--set=scale.nodes=2"]
    server.run(spread, *ARGUMENTS, *on_ray, env=RAY)
    shards = {"sort shard 3/3", "factor shard 2/3", "encode shard 1/3", "export shard 2/2"}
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


def test_a_task_that_reserves_no_gpu_sees_none(cluster):
    program = f"""
import os, ray
from seqtab.tasks.launch.cluster import _task_options
ray.init({cluster!r})
task = ray.remote(**_task_options(1, 0))(lambda: os.environ.get("CUDA_VISIBLE_DEVICES"))
print("sees", repr(ray.get(task.remote())))
"""
    command = [sys.executable, "-c", program]
    assert "sees ''" in subprocess.check_output(command, env=os.environ | RAY, text=True)


def test_a_head_without_gpus_does_not_train_beside_nodes_with_them(monkeypatch):
    nodes = [{"CPU": 64}, {"CPU": 16, "GPU": 4}, {"CPU": 8, "GPU": 8}]
    monkeypatch.setattr(RayCluster, "_resources", lambda _: nodes)
    assert RayCluster(Scale(ray="127.0.0.1:1", nodes=2))._training_node_size() == (8, 4)
    with pytest.raises(InputError, match="it is 3, but the cluster has 2 with GPUs"):
        RayCluster(Scale(ray="127.0.0.1:1", nodes=3))._training_node_size()


def test_a_node_that_cannot_use_its_reserved_gpu_is_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    check_node(source_digest(), needs_gpu=False)
    with pytest.raises(InputError, match="torch cannot use the GPUs of"):
        check_node(source_digest(), needs_gpu=True)


def test_a_cluster_that_does_not_answer_is_said_at_once():
    pytest.importorskip("prefect_ray")
    with pytest.raises(ServerError, match="No Ray cluster answers"):
        RayCluster(Scale(ray=f"127.0.0.1:{free_port()}")).on_nodes(print, print)
