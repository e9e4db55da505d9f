"""The whole flow, through the command line, against a real Prefect server."""

import html
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from safetensors.numpy import load
from sklearn.metrics import roc_auc_score
from support import QUICK, ROOT, contents, rebuilt, stages_in, wandb_log

import seqtab
from seqtab.data.tables import SIMULATED
from seqtab.demo import write_ads_project

NASTY = "<script>|[red]$x^$"
COLUMN = 'a"; drop table x'
TAB = "sequence-tab-mlm"
MODELS = ["seqtab", "sequence-mlm", TAB]
LAST = {"bundle predictors", "report"}  # these follow any change of a bundle


@pytest.fixture(scope="module")
def first(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    project = write_ads_project(folder, users=300)
    labels = pl.read_parquet(folder / "labels.parquet")
    labels.rename({"came_back": NASTY}).write_parquet(folder / "labels.parquet")
    events = pl.read_parquet(folder / "events.parquet")
    values = pl.col("placement").replace({"home": "<script>", "search": "=1+1"})
    events = events.with_columns(values).rename({"placement": COLUMN})
    events.write_parquet(folder / "events.parquet", metadata={SIMULATED: "yes"})
    project.write_text(
        project.read_text()
        .replace("placement", f"'{COLUMN}'")
        .replace("[purchased, ", "[")  # each label's baselines take ten seconds
        .replace("came_back", f'"{NASTY}"')
        .replace("0.05", "0.2")
        .replace("sequence-gpt, ", "")
    )
    output = server.run(project, *QUICK)
    tasks = server.latest_tasks(len(stages_in(output)))
    return SimpleNamespace(folder=folder, out=folder / "runs/project", output=output, tasks=tasks)


@pytest.fixture
def again(first, server, tmp_path):
    """Runs a copy of the first run's folder, store and all."""
    folder = shutil.copytree(
        first.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("wandb")
    )

    def run(*arguments, **options):
        return server.run(folder / "project.yaml", *QUICK, *arguments, **options)

    return SimpleNamespace(folder=folder, out=folder / "runs/project", run=run)


def each(*stages):
    return {f"{stage} {model}" for stage in stages for model in MODELS}


def test_the_outputs(first):
    assert {path.name for path in first.out.iterdir()} == {
        "report.html",
        "metrics.json",
        "run.json",
        *MODELS,
    }
    for model in MODELS:
        table = pq.read_table(first.out / model / "embeddings.parquet")
        assert table.schema.names == ["user_id", "embedding"]
        assert table.schema.types == [
            pa.int64(),
            pa.list_(pa.float32(), 64),
        ]
        assert table.schema.metadata[b"seqtab.format_version"] == b"1"
        assert table["user_id"].to_pylist() == list(range(100_000, 100_300))
        bots = pq.read_table(first.out / model / "bots.parquet")
        assert bots.schema.names == ["user_id", "cluster", "score", "flagged", "reasons"]


def test_the_table_reaches_terminal_json_page_and_prefect(first, server):
    models = json.loads((first.out / "metrics.json").read_text())["models"]
    auc, base = (models[name]["probe"]["subscribed"] for name in (TAB, "sequence-mlm"))
    expected = auc["absolute"]["value"] / base["absolute"]["value"]
    assert auc["relative"]["value"] == pytest.approx(expected)
    recall = models[TAB]["bots"]["methods"]["clusters"]["recall"]
    assert (auc["paper_relative"], recall["paper_relative"]) == (1.05, 1.1)
    assert "width 64 (paper: 256)" in models[TAB]["differs_from_paper"]

    task = {"task_run_id": {"any_": [first.tasks["report"]["id"]]}}
    (artifact,) = server.query("artifacts", artifacts=task)
    page = (first.out / "report.html").read_text()
    for shown in (first.output, page, artifact["data"]):
        assert f"{expected:.3f}" in shown and "simulated" in shown
    assert re.search(r"\| 0\.\d+ \[0\.\d+, 0\.\d+\] \|", artifact["data"])
    assert COLUMN in html.unescape(page) and COLUMN not in page
    assert NASTY in first.output and "<script>" not in page + artifact["data"]


def test_prefect_knows_the_graph(first):
    names = {task["id"]: name for name, task in first.tasks.items()}
    inputs = first.tasks[f"export {TAB}"]["task_inputs"].values()
    assert {names[i["id"]] for found in inputs for i in found} == {"encode", f"pretrain {TAB}"}


def test_wandb_has_one_group_with_losses_tables_and_no_users(first):
    runs = sorted(first.folder.glob(".seqtab/wandb/*/wandb/offline-run-*"))
    assert len(runs) == 4 and "wandb" not in first.output  # the project does not mention it
    logs = [wandb_log(run) for run in runs]
    assert all(run.parents[1].name in log for run, log in zip(runs, logs, strict=True))
    for log in logs[:3]:
        assert "train/total" in log and "validation/total" in log and "learning_rate" in log
    for part in (f"{TAB}/auc/subscribed", "table-file", "image-file", "report.html", "model.json"):
        assert part in logs[3]
    tables = [file.read_text() for run in runs for file in run.rglob("*.table.json")]
    (uploaded,) = first.folder.glob(".seqtab/report/*/public/report.html")
    user = re.compile(r"(?<![\w.+/-])100[0-2]\d\d(?![\w.+/-])")
    assert user.search((first.out / "report.html").read_text())
    assert tables and not user.search("".join([*logs, *tables, uploaded.read_text()]))


def test_the_report_compares_with_trees_first(first):
    rows = json.loads((first.out / "metrics.json").read_text())["labels"]["subscribed"]["rows"]
    trees = "trees on aggregates"
    assert list(rows) == [
        trees,
        "regression on aggregates",
        "seqtab, untrained",
        *MODELS,
        "seqtab + aggregates",
        "predictions",
    ]
    gain = rows["sequence-mlm"]["score"]["value"] - rows[trees]["score"]["value"]
    assert rows["sequence-mlm"]["minus_trees"]["value"] == pytest.approx(gain) and gain < -0.1
    trained = rows["seqtab"]["score"]["value"] - rows["seqtab, untrained"]["score"]["value"]
    assert rows["seqtab"]["minus_untrained"]["value"] == pytest.approx(trained)
    page = (first.out / "report.html").read_text()
    assert page.index("better than aggregates") < page.index("Table 1")
    assert "For <code>subscribed</code>, " in page and "boosted trees (0." in page
    assert page.count("data:image/png") == 4


@pytest.mark.parametrize("model", ["seqtab", TAB])
def test_a_model_folder_gives_the_runs_own_embeddings_and_scores_when_moved(first, model, tmp_path):
    folder = first.out / model / "model"
    tables = (first.folder / "events.parquet", first.folder / "users.parquet")
    loaded = seqtab.load(shutil.copytree(folder, tmp_path / "moved"))
    expected = pl.read_parquet(first.out / model / "embeddings.parquet")
    assert_frame_equal(loaded.embed(*tables), expected, abs_tol=1e-5)

    scores, flags = loaded.score(*tables), pl.read_parquet(first.out / model / "bots.parquet")
    assert_frame_equal(scores[flags.columns].drop("flagged"), flags.drop("flagged"), abs_tol=1e-4)
    # The cut is one known human's own score, which rounding may move across it.
    assert flags["flagged"].any() and (scores["flagged"] != flags["flagged"]).sum() <= 1
    labels = pl.read_parquet(first.folder / "labels.parquet").sort("user_id")
    assert roc_auc_score(labels["subscribed"], scores["probe_subscribed"]) > 0.7
    assert scores["probe_subscribed"].mean() == pytest.approx(labels["subscribed"].mean(), abs=0.01)


def test_pretraining_continues_from_a_model_folder(first, again):
    start = first.out / "seqtab/model"
    users = pl.read_parquet(again.folder / "users.parquet")
    users.with_columns(tier=pl.lit("new")).write_parquet(again.folder / "users.parquet")
    settings = (f"start_from={start}", "models=[seqtab]", "labels=null", "bots=null")
    rest = ("train.size=null", "train.learning_rate=1e-5", "train.seed=5", "wandb.mode=disabled")
    again.run("--stage=bundle", *(f"--set={each}" for each in (*settings, *rest)))
    old, new = (contents(folder) for folder in (start, again.out / "seqtab/model"))
    assert new[Path("vocabularies.json")] == old[Path("vocabularies.json")]
    before, after = (load(each[Path("weights.safetensors")]) for each in (old, new))
    assert 0 < max(np.abs(after[name] - before[name]).max() for name in before) < 1e-4


def test_a_second_run_is_cached_at_every_stage_whatever_the_ranks(first, again, server):
    (again.out / TAB / "embeddings.parquet").unlink()
    output = again.run("--set=train.processes=2", cold=True)
    assert stages_in(output) == dict.fromkeys(first.tasks, "Cached")
    assert {t["state_name"] for t in server.latest_tasks(len(first.tasks)).values()} == {"Cached"}
    assert contents(again.out) == contents(first.out)


def test_the_false_positive_rate_reruns_only_bots_bundle_and_report(again):
    assert rebuilt(again.run("--set=bots.fpr=0.3")) == each("bots", "bundle") | LAST


def test_changed_labels_do_not_retrain(again):
    labels = pl.read_parquet(again.folder / "labels.parquet")
    labels.with_columns(pl.col(NASTY).reverse()).write_parquet(again.folder / "labels.parquet")
    ingests = {"ingest labels", "ingest humans", "ingest known_bots"}
    assert rebuilt(again.run()) == ingests | each("probe", "bots", "bundle") | {
        "validate",
        "baseline trees",
        "baseline regression",
        "leaks",
        "probe untrained",
        "blend labels",
        "predict seqtab",
        *LAST,
    }


def test_changed_attributes_retrain_only_the_models_that_read_them(again):
    users = pl.read_parquet(again.folder / "users.parquet")
    users.with_columns(pl.col("devices").reverse()).write_parquet(again.folder / "users.parquet")
    expected = {"ingest users", "validate", "encode"} | each("views", "pretrain")
    expected -= {"views sequence-mlm", "pretrain sequence-mlm"}
    assert rebuilt(again.run("--stage=pretrain")) == expected


def test_deleted_outputs_rerun_only_their_own_stages(again):
    for pattern in ("encode/*/times.npy", "probe/*/probe.json", "pretrain/*/weights.*"):
        next((again.folder / ".seqtab").glob(pattern)).unlink()
    assert sorted(name.split()[0] for name in rebuilt(again.run())) == [
        "encode",
        "pretrain",
        "probe",
    ]


def test_one_stage_builds_what_it_needs_and_nothing_else(again, tmp_path):
    output = again.run("--stage=bots", "--set=models=[sequence-mlm]", "--out", tmp_path / "out")
    assert [name.split()[0] for name in stages_in(output)][5:] == [
        *("validate", "encode", "views", "pretrain", "export", "bots")
    ]
    assert {file.name for file in contents(tmp_path / "out")} == {
        "embeddings.parquet",
        "bots.parquet",
    }


def test_without_labels_and_bots_their_old_outputs_go(again):
    again.run("--set=labels=null", "--set=bots=null", "--set=wandb.mode=disabled")
    names = {file.name for file in contents(again.out / TAB)}
    assert names == {"embeddings.parquet", "model.json", "weights.safetensors", "vocabularies.json"}
    assert not (again.folder / ".seqtab/wandb").exists()


def test_a_sweep_reuses_what_a_run_has_trained(first, again, server):
    arguments = (again.folder / "project.yaml", *QUICK, f"--vary=models=[[{TAB}], [seqtab]]")
    done = server.call("seqtab", "sweep", *arguments)
    assert rebuilt(done.stdout) == {f"score {TAB}", "score seqtab", "report"}, done.stderr
    trials = json.loads((again.folder / "runs/project-sweep/metrics.json").read_text())["trials"]
    auc = json.loads((first.out / "metrics.json").read_text())["models"][TAB]["probe"]["subscribed"]
    assert trials[0]["scores"]["figures"]["AUC: subscribed"] == auc["absolute"]


def test_bad_input_is_not_retried_and_leaves_results_whole(first, again, server):
    users = pl.read_parquet(again.folder / "users.parquet")
    pl.concat([users, users[:1]]).write_parquet(again.folder / "users.parquet")
    done = server.call("seqtab", "run", again.folder / "project.yaml", *QUICK)
    assert done.returncode == 2 and "Traceback" not in done.stdout + done.stderr
    assert "users.parquet, column 'user_id', row 301: duplicate user" in done.stderr
    task = server.latest_tasks(2)["ingest users"]
    assert (task["state_type"], task["run_count"]) == ("FAILED", 1)
    assert contents(again.out) == contents(first.out)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("seqtab", "flows", "tasks", "schemas"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "-m", "test", "--no-gpg-sign"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return folder


def pip(*arguments):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *arguments, *options], check=True)


def test_installed_from_a_wheel_changed_code_reruns_what_imports_it(again, repository, tmp_path):
    pip("wheel", repository, "--wheel-dir", tmp_path)
    pip("install", next(tmp_path.glob("*.whl")), "--target", tmp_path / "site")
    installed = {path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"}
    assert installed == {"bin", "seqtab"}
    with (tmp_path / "site/seqtab/bots/heuristics.py").open("a") as module:
        module.write("\n_PRIOR_HUMANS = 50.0\n")
    output = again.run(env={"PYTHONPATH": str(tmp_path / "site")}, cwd=tmp_path)
    assert rebuilt(output) == each("bots", "bundle") | LAST


def test_installed_from_a_git_url_it_trains(again, repository, tmp_path):
    pip("install", f"git+{repository.as_uri()}", "--target", tmp_path / "site")
    with (tmp_path / "site/seqtab/train/optimisers.py").open("a") as module:
        module.write("\n_WARMUP_SHARE = 0.9\n")
    environment = {"PYTHONPATH": str(tmp_path / "site")}
    settings = ("--set=models=[seqtab]", "--set=labels=null", "--set=bots=null")
    output = again.run(*settings, env=environment, cwd=tmp_path)
    stages = {name.split()[0] for name in rebuilt(output)}
    assert stages >= {"pretrain", "export", "bundle", "report"} and "encode" not in stages
