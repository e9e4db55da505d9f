"""Helpers that several test files share."""

import atexit
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import warm
import yaml

from seqtab.data.capacity import Capacity
from seqtab.data.tables import Tables
from seqtab.pipeline import ads_stages
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.runner import Runner
from seqtab.project.loading import load_project
from seqtab.registry import model_named
from seqtab.schemas.recipes import ModelSettings
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import ONLY_RECORDING, free_port

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored/format-1"
PYTHON, BIN = sys.executable, Path(sys.executable).parent
_ENVIRONMENT = dict(os.environ)  # before any test changes it
QUICK = ["--set=train.steps=4", "--set=train.batch=16"]
# The names of the exact rules, which users see and saved rankings store.
RULES = (
    "polynomial",
    "quasi-polynomial",
    "linear-recurrence",
    "polynomial-recurrence",
    "quadratic-recurrence",
    "algebraic-recurrence",
    "halving-recurrence",
    "triangle-recurrence",
    "period",
    "repetition",
    "reflection",
    "lookup",
    "scaled-lookup",
    "transformed-lookup",
    "multiplicative",
    "triangle",
    "copy",
    "mean",
    "geometric",
    "smooth",
    "unused",
    "sieve",
)


def pipeline_of(project: Path, *overrides: str) -> AdsPipeline:
    """A project's stages without Prefect, in a new folder beside it."""
    settings, folder = load_project(project, overrides), Path(tempfile.mkdtemp(dir=project.parent))
    return AdsPipeline(Runner(folder, Capacity(settings.scale.memory)), settings)


def ingested(sources, folder: Path) -> Tables:
    return ads_stages.folders_of(ads_stages.ingest_all(Runner(folder), sources))


def build_tables(project: Path, *overrides: str) -> tuple[Tables, Path]:
    """Ingest and validate. Returns the tables, and the folder of the profile."""
    pipeline = pipeline_of(project, *overrides)
    return ads_stages.folders_of(pipeline.ingest()), pipeline.validate().folder


def build_arrays(project: Path, *overrides: str) -> Path:
    """Returns the folder of the arrays, with the tables, the profile and the samples in it."""
    pipeline = pipeline_of(project, *overrides)
    folder = pipeline.encode().folder
    for name, table in pipeline.ingest().items():
        table.folder.rename(folder / name)
    return shutil.copytree(pipeline.validate().folder, folder, dirs_exist_ok=True)


def recipe_for(arrays, name="seqtab", **settings):
    return model_named(name).recipe(arrays, ModelSettings(**settings))


def sequence_recipe(name, sequences, **settings):
    """`settings` are those of `train`, and any other fields of the model's recipe."""
    train = {key: settings.pop(key) for key in ModelSettings.model_fields if key in settings}
    recipe = model_named(name).recipe_for(sequences, ModelSettings(**train))
    return recipe.model_validate(recipe.model_dump() | settings)


def pretraining(arrays, recipe, ranks):
    return model_named(recipe.name).objective(arrays, recipe, ranks)


def embedder_for(network, arrays, recipe, ranks):
    return model_named(recipe.name).embedder(network, arrays, recipe, ranks)


def write_project(folder: Path, files: dict[str, str], **settings) -> Path:
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
    project = folder / "project.yaml"
    project.write_text(yaml.safe_dump({"flow": "ads", **settings}, sort_keys=False))
    return project


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return result


def trainers(folder):
    """The processes of a job in `folder`: torchrun, if there is one, and then the ranks."""
    everyone = psutil.process_iter(["cmdline"])
    found = [p for p in everyone if str(folder) in " ".join(p.info["cmdline"] or [])]
    return sorted(found, key=lambda p: "torch.distributed.run" not in p.info["cmdline"])


@functools.cache
def warm_python() -> Path:
    """A program to use in place of `python`, which starts at once: see warm.py."""
    atexit.register((stack := ExitStack()).close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warm-")))
    address, stand_in = folder / "socket", folder / "python"
    parts = {"python": PYTHON, "program": warm.__file__, "address": address}
    stand_in.write_text(warm.STAND_IN.format(**{n: shlex.quote(str(p)) for n, p in parts.items()}))
    stand_in.chmod(0o700)
    environment = _ENVIRONMENT | {"STAND_IN": str(stand_in), "PYTHONPATH": ""}
    command = [PYTHON, "-P", warm.__file__, "serve", address]
    stack.enter_context(child_process(command, environment, folder / "log"))
    wait_for(address.exists)
    ready = subprocess.run([stand_in, "-c", "pass"]).returncode == 0
    assert ready, (folder / "log").read_text()
    return stand_in


def command_of(program, *arguments, cold=False) -> list[str]:
    """The command that starts an installed program: as users do if `cold`, or else quickly."""
    return [str(part) for part in (PYTHON if cold else warm_python(), BIN / program, *arguments)]


class Server(NamedTuple):
    url: str
    folder: Path
    pid: int

    def call(self, program, *arguments, cold=False, **options) -> subprocess.CompletedProcess:
        environment = {**os.environ, "PREFECT_API_URL": self.url, **options.pop("env", {})}
        return subprocess.run(
            command_of(program, *arguments, cold=cold),
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
            **options,
        )

    def run(self, project, *arguments, **options) -> str:
        done = self.call("seqtab", "run", project, *arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def query(self, what, **body):
        response = httpx.post(f"{self.url}/{what}/filter", json=body, trust_env=False)
        return response.raise_for_status().json()

    def log(self):
        """Of the latest flow run."""
        latest = self.query("flow_runs", sort="START_TIME_DESC", limit=1)[0]["id"]
        lines = self.query("logs", logs={"flow_run_id": {"any_": [latest]}})
        return "\n".join(line["message"] for line in lines)

    def latest_tasks(self, count):
        """The task runs of the latest flow run, once the server has recorded `count` as ended."""
        latest = self.query("flow_runs", sort="START_TIME_DESC", limit=1)[0]["id"]

        def ended():
            runs = self.query("task_runs", flow_runs={"id": {"any_": [latest]}})
            done = [run for run in runs if run["state_type"] in ("COMPLETED", "FAILED")]
            return {run["name"]: run for run in done} if len(done) >= count else None

        return wait_for(ended)


def wandb_log(run: Path) -> str:
    """All that an offline run of W&B would upload."""
    command = command_of("wandb", "leet", "inspect", "--json", run)
    return subprocess.check_output(command, text=True)


def contents(folder):
    """A run's files. Its record also holds paths, so only a repeat in place would give the same."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != "run.json")
    return {file.relative_to(folder): file.read_bytes() for file in files}


def stages_in(output: str) -> dict[str, str]:
    """`Cached` or `Completed`, by the name of each stage that a run printed."""
    found = re.findall(r"^(\w+) +(\S*) +(Cached|Completed)", output, re.MULTILINE)
    return {f"{stage} {name}".strip(): state for stage, name, state in found}


def rebuilt(output: str) -> set[str]:
    stages = stages_in(output)
    assert stages
    return {name for name, state in stages.items() if state != "Cached"}


@contextmanager
def served(folder: Path):
    port = free_port()
    log = folder / "serve.log"
    command = ["sh", "-c", 'cd "$0" && exec "$@"', folder]
    command += command_of("seqtab", "serve", f"--port={port}")
    # With its schedules, and a poll each second, an idle server would take a tenth of a core.
    idle = ONLY_RECORDING | {"PREFECT_RUNNER_POLL_FREQUENCY": "4"}
    with child_process(command, os.environ | idle, log) as process:
        wait_for(lambda: "deployment run" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Server(f"http://127.0.0.1:{port}/api", folder, process.pid)
