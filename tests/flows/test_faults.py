"""Runs that are killed, cancelled, starved or doubled. benchmarks/faults.py has many more kills."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from support import BIN, contents, stages_in, trainers, wait_for

from seqtab.cli import main
from seqtab.demo import write_ads_project
from seqtab.project.loading import load_project
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port
from seqtab.tasks.launch.torchrun import TrainerError, torchrun

SETTINGS = ["models=[seqtab]", "labels=null", "bots=null", "wandb.mode=disabled", "lookback=1300d"]
SETTINGS += ["train={size: tiny, steps: 120, batch: 8}"]
ARGUMENTS = ["--stage=bundle", *(f"--set={each}" for each in SETTINGS)]


@pytest.fixture(scope="module")
def unbroken(server, tmp_path_factory):
    project = write_ads_project(folder := tmp_path_factory.mktemp("unbroken"), users=60)
    server.run(project, *ARGUMENTS)
    return folder / "runs/project"


@pytest.fixture
def fresh(tmp_path):
    project = write_ads_project(tmp_path, users=60)
    return SimpleNamespace(
        project=project, out=tmp_path / "runs/project", store=tmp_path / ".seqtab"
    )


def started(server, fresh, name="log", arguments=ARGUMENTS):
    environment = {**os.environ, "PREFECT_API_URL": server.url}
    return child_process(
        [BIN / "seqtab", "run", fresh.project, *arguments],
        environment,
        fresh.project.with_name(name),
    )


def checkpoint_in(store, name="checkpoint.pt"):
    return wait_for(lambda: next(store.glob(f"pretrain/*.scratch/{name}"), None))


def test_kills_of_the_trainer_and_the_flow_leave_no_process_and_the_same_bytes(
    server, unbroken, fresh
):
    with started(server, fresh) as flow:
        checkpoint_in(fresh.store)
        (trainer,) = trainers(fresh.store)
        trainer.kill()
        wait_for(lambda: "The training process was killed by signal 9" in server.log())
        checkpoint = checkpoint_in(fresh.store)
        before = checkpoint.stat().st_mtime_ns
        wait_for(lambda: checkpoint_in(fresh.store).stat().st_mtime_ns > before)
        flow.send_signal(signal.SIGKILL)
        wait_for(lambda: not trainers(fresh.store), 20)
    assert not fresh.out.exists()

    damaged = bytearray(checkpoint.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    checkpoint.write_bytes(damaged)
    next(fresh.store.glob("encode/*/times.npy")).write_bytes(b"")
    # Two runs at once finish it.
    with ExitStack() as stack:
        runs = [stack.enter_context(started(server, fresh, name)) for name in "ab"]
        assert [run.wait(300) for run in runs] == [0, 0]
    logs = [fresh.project.with_name(name).read_text() for name in "ab"]
    assert sorted(stages_in(log)["pretrain seqtab"] for log in logs) == ["Cached", "Completed"]
    said = "\n".join(line["message"] for line in server.query("logs", sort="TIMESTAMP_DESC"))
    for words in (
        "checkpoint.pt is damaged",
        "from its checkpoint at step",
        "entry",
        "Waiting for another",
    ):
        assert words in said
    assert contents(fresh.out) == contents(unbroken)


def test_cancelling_in_prefect_leaves_no_process(server, fresh):
    overrides = json.dumps([*SETTINGS, "train.steps=100000"])
    parameters = ("-p", f"project={fresh.project}", "-p", f"overrides={overrides}")
    created = server.call("prefect", "deployment", "run", "seqtab/full", *parameters)
    (run,) = re.findall(r"UUID: (\S+)", created.stdout)
    wait_for(lambda: trainers(fresh.store))
    assert server.call("prefect", "flow-run", "cancel", run).returncode == 0
    wait_for(lambda: not trainers(fresh.store), 60)
    wait_for(
        lambda: (
            server.query("flow_runs", flow_runs={"id": {"any_": [run]}})[0]["state_type"]
            == "CANCELLED"
        )
    )
    assert not fresh.out.exists() and not list(fresh.store.glob("pretrain/*/manifest.json"))


def test_a_record_repeats_to_the_same_bytes_and_notices_changed_input(
    server, unbroken, tmp_path, capsys
):
    record = json.loads((unbroken / "run.json").read_text())
    assert record["versions"].keys() >= {"torch", "duckdb", "python"} and len(record["inputs"]) == 2
    assert record["outputs"].keys() == set(map(str, contents(unbroken)))
    done = server.call("seqtab", "repeat", unbroken / "run.json", "--out", tmp_path / "again")
    assert done.returncode == 0 and "byte for byte" in done.stdout, done.stderr
    assert set(stages_in(done.stdout).values()) == {"Completed"}

    record["inputs"] = dict.fromkeys(record["inputs"], "0" * 64)
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert main(["repeat", str(tmp_path / "run.json")]) == 2
    assert "events.parquet: this file has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    "settings",
    [
        "{flow: bertis, synthetic: {}, scale: {memory: 3GB}}",
        "{flow: bertis, sequences: {path: 's3://b/*.gz'}, labels: {path: l.csv}}",
        "{flow: ads, events: {path: e}, as_of: today, lookback: 99999w, compare: {path: c},"
        " labels: {derived: {a: {within: 2h}}}, bots: {humans: h.csv, known_bots: {path: k}}}",
        "{flow: ads, events: {path: e, nulls: [x]}, labels: {path: l, columns: {a: numeric}},"
        " bots: {humans: {label: b, value: '1'}}, timezone: Asia/Tokyo, start_from: m}",
    ],
)
def test_a_resolved_project_reads_back_as_itself(tmp_path, settings):
    (tmp_path / "a.yaml").write_text(settings)
    project = load_project(tmp_path / "a.yaml")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/b.yaml").write_text(project.model_dump_json())
    assert load_project(tmp_path / "elsewhere/b.yaml") == project


def test_a_full_disk_is_named_in_prefects_log(server, fresh):
    fresh.store.mkdir()
    mount = 'mount -t tmpfs -o size=150k none "$0" && exec "$@"'
    own_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, fresh.store]
    if not shutil.which("unshare") or subprocess.run([*own_disk, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    command = [*own_disk, BIN / "seqtab", "run", fresh.project, *ARGUMENTS]
    environment = {**os.environ, "PREFECT_API_URL": server.url}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    cause = f"No space left on the disk of {fresh.store}"
    assert done.returncode == 1 and done.stderr.startswith(f"seqtab: {cause}"), done.stderr
    assert cause in server.log() and not fresh.out.exists()


def test_a_gpu_out_of_memory_names_its_cure(tmp_path):
    (tmp_path / "rank.py").write_text(
        "import torch\nfrom torch.distributed.elastic.multiprocessing.errors import record\n"
        "@record\ndef main(): raise torch.OutOfMemoryError('CUDA out of memory.')\nmain()"
    )
    with pytest.raises(TrainerError, match=r"^A GPU ran out of memory. Lower `train.batch`"):
        torchrun([str(tmp_path / "rank.py")], 1, tmp_path)


def test_an_unreachable_or_broken_wandb_is_noted_and_training_goes_on(tmp_path):
    program = f"""
import pathlib, psutil
from seqtab.tasks.tracking.weights_and_biases import Progress, Tracker, Tracking
tracker = Tracker(Tracking(mode="online"), pathlib.Path({str(tmp_path)!r}), {{}})
with tracker.training("a", {{}}) as log:
    log(Progress(step=1, split="train", losses={{"total": 1.0}}))
    print(tracker.mode)
    for service in psutil.Process().children():
        service.kill()
        service.wait()
    log(Progress(step=2, split="train", losses={{"total": 1.0}}))
print(tracker.mode, *(failure.what for failure in tracker.failures), sep="; ")
"""
    closed = {"WANDB_BASE_URL": f"http://127.0.0.1:{free_port()}", "WANDB_INIT_TIMEOUT": "2"}
    environment = os.environ | closed | {"WANDB_API_KEY": "0" * 40}
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"cannot go online.*\noffline\nW&B failed.*\ndisabled", done.stdout, re.DOTALL)
    assert "; The upload to W&B; Logging to W&B" in done.stdout


def test_wandb_needs_no_home_folder(tmp_path):
    program = f"""
import pathlib
from seqtab.report.page import write_failures_alone
from seqtab.tasks.tracking.weights_and_biases import Tracker, Tracking
folder = pathlib.Path({str(tmp_path)!r})
write_failures_alone([], folder)
(folder / "metrics.json").write_text("{{}}")
(tracker := Tracker(Tracking(), folder, {{}})).report(folder, {{}}, {{}})
print(tracker.failures, bool(tracker.sync_command()))
"""
    usual = {name: x for name, x in os.environ.items() if not name.startswith(("WANDB_", "XDG_"))}
    command, environment = [sys.executable, "-c", program], usual | {"HOME": os.devnull}
    assert subprocess.check_output(command, env=environment, text=True) == "[] True\n"
