"""Runs that are killed, cancelled, starved or doubled. benchmarks/faults.py has many more kills."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import psutil
import pytest
from support import command_of, contents, rebuilt, stages_in, trainers, wait_for

from seqtab.cli import main
from seqtab.demo import write_ads_project
from seqtab.project.loading import load_project
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port
from seqtab.tasks.launch.torchrun import TrainerError, torchrun

SETTINGS = ["models=[seqtab]", "labels=null", "bots=null", "wandb.mode=disabled", "lookback=1300d"]
SETTINGS += ["train={size: tiny, steps: 64, batch: 8}"]
SETS = [f"--set={each}" for each in SETTINGS]
ARGUMENTS = ["--stage=bundle", *SETS]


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


def started(fresh, environment, name="log", cold=False):
    command = command_of("seqtab", "run", fresh.project, *ARGUMENTS, cold=cold)
    return child_process(command, environment, fresh.project.with_name(name))


def checkpoint_in(store, name="checkpoint.pt"):
    return wait_for(lambda: next(store.glob(f"pretrain/*.scratch/{name}"), None))


@contextmanager
def training_paused(store):
    """Keep a run in its training. That lasts as long as its process, even a stand-in, does."""
    (trainer,) = wait_for(lambda: trainers(store))
    trainer.suspend()
    assert not list(store.glob("pretrain/*/manifest.json"))
    try:
        yield
    finally:
        trainer.resume()


def test_kills_of_the_trainer_and_the_flow_leave_no_process_and_the_same_bytes(
    server, unbroken, fresh
):
    environment = os.environ | {"PREFECT_API_URL": server.url}
    with started(fresh, environment) as flow:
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
        runs = [stack.enter_context(started(fresh, environment, "a"))]
        with training_paused(fresh.store):
            runs.append(stack.enter_context(started(fresh, environment, "b")))
            wait_for(lambda: "Waiting for another" in fresh.project.with_name("b").read_text())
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


def test_a_run_behind_a_dead_proxy_outlives_its_server_and_the_next_one_starts_another(
    unbroken, fresh
):
    proxied = as_new_user(fresh.project.parent) | dead_proxy()
    with started(fresh, proxied, cold=True) as flow:
        checkpoint_in(fresh.store)
        with training_paused(fresh.store):
            (api,) = (p for p in psutil.Process(flow.pid).children() if "server" in p.cmdline())
            listening = {s.laddr.ip for s in api.net_connections() if s.status == "LISTEN"}
            assert listening == {"127.0.0.1"}
            assert api.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
            api.kill()
        wait_for(lambda: list(fresh.store.glob("pretrain/*/manifest.json")))
        code = flow.wait(60)
    log = fresh.project.with_name("log").read_text()
    assert code == 0 and log.count("has stopped answering. The run goes on") == 1, log
    assert not re.search("Traceback|Error|ERROR", log), log
    assert contents(fresh.out) == contents(unbroken)

    # A profile that names a server which is not running does not stand in the way.
    save_profile(fresh.project.parent, f"http://127.0.0.1:{free_port()}/api")
    with started(fresh, proxied) as flow:
        api = wait_for(lambda: processes_with(PREFECT_HOME=str(fresh.store / "prefect")))
        code = flow.wait(300)
    log = fresh.project.with_name("log").read_text()
    assert code == 0 and not rebuilt(log) and "profile names the server" in log, log
    assert "stopped answering" not in log and not any(each.is_running() for each in api)


def as_new_user(folder):
    """The environment of someone who has set none of the variables that seqtab sets."""
    ours = ("PREFECT_", "DO_NOT_TRACK", "no_proxy", "NO_PROXY")
    usual = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return usual | {"PREFECT_HOME": str(folder)}


def dead_proxy():
    address = f"127.0.0.1:{free_port()}"
    return {"HTTP_PROXY": f"http://{address}", "all_proxy": f"socks5://{address}"}


def save_profile(home, url):
    """Write what `prefect cloud login` does."""
    settings = f'PREFECT_API_URL = "{url}"\nPREFECT_API_KEY = "pnu_secret"\n'
    (home / "profiles.toml").write_text(f'active = "work"\n[profiles.work]\n{settings}')


def processes_with(**variables):
    everyone = psutil.process_iter(["environ"])
    return [p for p in everyone if variables.items() <= (p.info["environ"] or {}).items()]


def test_a_saved_profile_is_used_and_another_projects_results_are_warned_of(
    server, unbroken, fresh
):
    save_profile(fresh.project.parent, server.url)
    shutil.copytree(unbroken, out := unbroken.with_name("shared"))
    command = command_of("seqtab", "run", fresh.project, *SETS, "--stage=ingest", "--out", out)
    environment = as_new_user(fresh.project.parent) | dead_proxy()
    said = subprocess.check_output(command, env=environment, text=True)
    assert f"recorded on {server.url}" in said and "pnu_secret" not in said
    assert "ingest events" in server.latest_tasks(2) and not (fresh.store / "prefect").exists()
    theirs = unbroken.parents[1] / "project.yaml"
    assert f"{out} holds the results of another project, {theirs}." in said
    assert "another project" not in server.run(theirs, *SETS, "--stage=ingest", "--out", out)


@pytest.mark.parametrize("variable", ["PREFECT_API_URL", "HTTPS_PROXY"])
def test_a_server_or_a_proxy_that_cannot_be_used_is_one_line(server, fresh, variable):
    place = f"127.0.0.1:{free_port()}/api"
    given = f"{'ftp' if 'PROXY' in variable else 'http'}://ann:secret@{place}"
    done = server.call("seqtab", "run", fresh.project, env={variable: given})
    assert done.returncode == (2 if "PROXY" in variable else 1), done.stderr
    assert done.stderr.count("\n") == 1 and variable in done.stderr
    assert "secret" not in done.stdout + done.stderr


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


def test_a_gpu_out_of_memory_names_its_cure(tmp_path, warm_children):
    (tmp_path / "rank.py").write_text(
        "import torch\nfrom torch.distributed.elastic.multiprocessing.errors import record\n"
        "@record\ndef main(): raise torch.OutOfMemoryError('CUDA out of memory.')\nmain()"
    )
    with pytest.raises(TrainerError, match=r"^A GPU ran out of memory. Lower `train.batch`"):
        torchrun([str(tmp_path / "rank.py")], 1, tmp_path)
