"""The deployments, served and on a work pool."""

import json

from support import ROOT, STORED, Server

from seqtab.demo import write_ads_project
from seqtab.flows.embed import embed
from seqtab.flows.serving import DEPLOYMENTS
from seqtab.tasks.launch.server import local_server

WATCH = ("--watch", "--watch-interval=1", "--watch-timeout=800")


def test_seqtab_full_completes_both_flows_on_simulated_data(server):
    overrides = json.dumps(["train.steps=4", "wandb.mode=disabled", "scale.memory=40MB"])
    done = server.call(
        "prefect", "deployment", "run", "seqtab/full", "-p", f"overrides={overrides}", *WATCH
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for flow in ("ads", "bertis"):
        metrics = json.loads((server.folder / "seqtab-demo" / flow / "metrics.json").read_text())
        assert metrics["flow"] == flow and metrics["data"]["simulated"]
    assert "back-test" in (server.folder / "seqtab-demo/shop/report.html").read_text()


def test_seqtab_stage_runs_one_stage(server, tmp_path):
    project = write_ads_project(tmp_path, users=50)
    parameters = ("-p", f"project={project}", "-p", "stage=encode")
    done = server.call("prefect", "deployment", "run", "seqtab/stage", *parameters, *WATCH)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / ".seqtab/encode").exists() and not (tmp_path / ".seqtab/views").exists()


def test_seqtab_embed_writes_a_dated_file(server, tmp_path):
    given = {"model": "seqtab/model", "events": "events.csv", "users": "users.csv"}
    paths = {name: STORED / file for name, file in given.items()}
    paths |= {"out": tmp_path / "e-{date}.parquet", "scores": tmp_path / "s.csv"}
    parameters = json.dumps({name: str(path) for name, path in paths.items()})
    done = server.call(
        "prefect", "deployment", "run", "seqtab/embed", "--params", parameters, *WATCH
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(list(tmp_path.glob("e-2???-??-??.parquet"))) == 1
    assert "probe_subscribed" in (tmp_path / "s.csv").read_text()


def test_a_work_pool_runs_prefect_yaml(tmp_path, warm_children):
    project = write_ads_project(tmp_path, users=50)
    # A server of its own, because these deployments replace the served ones.
    with local_server(tmp_path / "server.log", home=tmp_path / "prefect") as url:
        server = Server(url, tmp_path, 0)
        for command in (
            ["work-pool", "create", "seqtab", "--type", "process"],
            ["deploy", "--all", "--prefect-file", ROOT / "deployments/prefect.yaml"],
            ["deployment", "run", "seqtab/stage", "-p", f"project={project}"],
            ["worker", "start", "--pool", "seqtab", "--run-once"],
        ):
            done = server.call("prefect", "--no-prompt", *command, cwd=tmp_path)
            assert done.returncode == 0, done.stdout + done.stderr
        deployments = {
            d["name"]: (d["description"], d["parameters"]) for d in server.query("deployments")
        }
        assert deployments == DEPLOYMENTS
        (schedule,) = (each for d in server.query("deployments") for each in d["schedules"])
        assert set(schedule["parameters"]) <= set(embed.parameters.properties)
        assert {run["state_type"] for run in server.query("flow_runs")} == {"COMPLETED"}

        command = ["deploy", "--all", "--prefect-file", ROOT / "deployments/nightly.yaml"]
        server.call(
            "prefect", "--no-prompt", *command, cwd=tmp_path, env={"SEQTAB_PROJECT": str(project)}
        )
        nightly, prune = (
            d for d in server.query("deployments", sort="NAME_ASC") if d["name"] not in DEPLOYMENTS
        )
        assert nightly["parameters"] == {"project": str(project), "overrides": ["as_of=today"]}
        assert prune["parameters"]["project"] == str(project)
        for each in (nightly, prune):
            assert each["work_pool_name"] == "seqtab" and each["schedules"][0]["active"]
    assert list(tmp_path.glob(".seqtab/validate/*/profile.json"))
