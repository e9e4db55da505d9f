import os
import sys
import tempfile
from pathlib import Path

import pytest

from seqtab.interpreter import collect_garbage_less_often

# Before Prefect is imported: tests touch no server, store or account of whoever runs them.
_HOME = tempfile.TemporaryDirectory(prefix="seqtab-tests-")
for _name in [n for n in os.environ if n.startswith(("PREFECT_", "WANDB_", "SEQTAB_"))]:
    del os.environ[_name]
os.environ["PREFECT_HOME"] = f"{_HOME.name}/prefect"
for _name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
    os.environ[_name] = f"{_HOME.name}/wandb"
os.environ["NETRC"] = f"{_HOME.name}/netrc"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the models are tiny
collect_garbage_less_often()
pytest.register_assert_rewrite("support")

from support import build_arrays, served, warm_python  # noqa: E402

from seqtab.demo import write_ads_project  # noqa: E402


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `seqtab serve` for all tests."""
    with served(tmp_path_factory.mktemp("serving")) as running:
        yield running


@pytest.fixture
def warm_children(monkeypatch):
    """Have the processes that seqtab starts during the test skip their imports."""
    monkeypatch.setattr(sys, "executable", str(warm_python()))


@pytest.fixture
def few_trees(monkeypatch):
    """Limit the trees of a fit. On a label that follows exactly from a column, they never stop."""
    monkeypatch.setattr("seqtab.evaluate.baselines.trees._MAX_ROUNDS", 50)
    monkeypatch.setattr("seqtab.predict.blend.trees._MAX_ROUNDS", 100)


@pytest.fixture(scope="session")
def arrays(tmp_path_factory) -> Path:
    """Simulated clicks of 120 users, encoded."""
    return build_arrays(write_ads_project(tmp_path_factory.mktemp("arrays"), users=120))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


def pytest_collection_modifyitems(items):
    """The files that run flows take longest, so they start first and the others fill the gaps."""
    slow = {item.path for item in items if "server" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in slow, item.path.name != "test_ads.py"))
