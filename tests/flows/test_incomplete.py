"""A comparison, a plot or an upload that fails never costs the user the results."""

import html
import json
import shutil

import numpy as np
import polars as pl
import pytest
from support import QUICK, rebuilt, write_project

import seqtab
from seqtab.demo import write_ads_project

ARGUMENTS = (*QUICK, "--set=models=[seqtab]", "--set=labels.columns=[subscribed]")


def sabotaged(server, project, folder, code, *arguments):
    """Run with `code` executed first, and without the waits between a stage's retries."""
    program = (
        "import sys",
        "def fail(*_, **__): raise OSError('<b>broken</b> on purpose')",
        "from seqtab.tasks.stages.retries import RETRIED; RETRIED['retries'] = 0",
        *code,
        "from seqtab.cli import main; sys.exit(main())",
    )
    (script := folder / "sabotaged.py").write_text("\n".join(program))
    return server.call(script, "run", project, *arguments)


def page_of(out):
    page = (out / "report.html").read_text()
    assert "<b>broken" not in page
    return html.unescape(page)


@pytest.fixture(scope="module")
def spoiled(server, tmp_path_factory):
    """A run in which LightGBM and matplotlib cannot load, and both uploads fail."""
    project = write_ads_project(folder := tmp_path_factory.mktemp("spoiled"), users=80)
    code = (
        "sys.modules['lightgbm'] = sys.modules['matplotlib.figure'] = None",
        "import wandb; wandb.Run.log_artifact = fail",
        "import prefect.artifacts; prefect.artifacts.create_markdown_artifact = fail",
    )
    return folder, sabotaged(server, project, folder, code, *ARGUMENTS)


@pytest.fixture
def again(spoiled, tmp_path):
    return shutil.copytree(spoiled[0], tmp_path / "copy", ignore=shutil.ignore_patterns("wandb"))


def test_the_results_are_written_and_the_report_and_the_exit_code_say_what_failed(spoiled):
    (folder, done), out = spoiled, spoiled[0] / "runs/project"
    assert done.returncode == 3 and "Traceback" not in done.stdout + done.stderr, done.stderr
    scores = seqtab.load(out / "seqtab/model").score(
        folder / "events.parquet", folder / "users.parquet"
    )
    assert len(scores) == len(pl.read_parquet(out / "seqtab/embeddings.parquet")) == 80
    metrics = json.loads((out / "metrics.json").read_text())
    for told in (page_of(out), done.stderr, str(metrics["failures"])):
        for words in (
            "trees on aggregates",
            "lightgbm",
            "losses.png",
            "W&B",
            "Prefect",
            "on purpose",
        ):
            assert words in told
    rows = metrics["labels"]["subscribed"]["rows"]
    assert list(rows) == ["regression on aggregates", "seqtab, untrained", "seqtab"]
    assert rows["seqtab"]["minus_trees"] is None
    for uploaded in folder.glob(".seqtab/report/*/public/report.html"):
        assert "incomplete" in uploaded.read_text() and "on purpose" not in uploaded.read_text()


def test_the_next_run_repeats_only_what_failed_and_a_failed_plot_is_not_cached(again, server):
    project, out = again / "project.yaml", again / "runs/project"
    code = ["import matplotlib.figure; matplotlib.figure.Figure.savefig = fail"]
    done = sabotaged(server, project, again, code, *ARGUMENTS, "--set=wandb.mode=disabled")
    needs_trees = {"blend labels", "predict seqtab", "bundle predictors"}
    assert (
        done.returncode == 3 and rebuilt(done.stdout) == {"baseline trees", "report"} | needs_trees
    )
    assert rebuilt(server.run(project, *ARGUMENTS, "--set=wandb.mode=disabled")) == {"report"}
    assert "incomplete" not in page_of(out)
    assert json.loads((out / "metrics.json").read_text())["failures"] == []


def test_a_model_is_written_without_its_probe_its_bot_rule_and_even_its_figures(again, server):
    code = (
        "import seqtab.evaluate.probe as probe; probe.probe = fail",
        "import seqtab.bots.stage as bots; bots.find_bots = fail",
        "import seqtab.report.ads as ads; ads.report = fail",
    )
    for stage in ("probe", "bots"):
        shutil.rmtree(again / ".seqtab" / stage)
    done, out = (
        sabotaged(server, again / "project.yaml", again, code, *ARGUMENTS),
        again / "runs/project",
    )
    assert done.returncode == 3, done.stderr
    for words in ("The probe of seqtab", "The bot detection of seqtab", "The report failed"):
        assert words in page_of(out)
    assert (
        len(
            seqtab.load(out / "seqtab/model").embed(
                again / "events.parquet", again / "users.parquet"
            )
        )
        == 80
    )
    assert not (out / "metrics.json").exists() and not (out / "seqtab/bots.parquet").exists()


def test_the_results_outlive_a_comparison_that_kills_the_process(again, server):
    (again / "runs/project/seqtab/embeddings.parquet").unlink()
    code = ["import os, lightgbm; lightgbm.Dataset.construct = lambda _: os.kill(os.getpid(), 9)"]
    assert sabotaged(server, again / "project.yaml", again, code, *ARGUMENTS).returncode == -9
    assert (again / "runs/project/seqtab/embeddings.parquet").exists()
    assert [path.name for path in (again / "runs/project").iterdir()] == ["seqtab"]


def test_sequences_get_their_model_when_no_test_of_it_can_run(server, tmp_path):
    settings = {"synthetic": {"count": 60, "length": 12}, "cases": {"test": 5, "ranking": 20}}
    project = write_project(tmp_path, {}, flow="bertis", wandb={"mode": "disabled"}, **settings)
    code = ["import seqtab.evaluate.sequences.stages as s; s.evaluate = s.baselines = fail"]
    done = sabotaged(server, project, tmp_path, code, *QUICK, "--set=train.size=tiny")
    assert done.returncode == 3, done.stderr
    page = page_of(out := tmp_path / "runs/project")
    assert "The tests of bertis failed" in page and "data:image/png" in page
    assert seqtab.load(out / "bertis/model").predict("1, 2, 3, 4, 5, 6, 7, ?") == 8


def test_columns_that_hardly_any_user_has_end_in_a_complete_report(server, tmp_path):
    """A column may be empty in the part of a fold that the trees are fitted on."""
    rng, users = np.random.default_rng(0), np.arange(700)
    rare = {f"test{n}": np.where(users == 20 * n, rng.random(700), np.nan) for n in range(8)}
    events = pl.DataFrame({"user_id": users, "time": 1.7e9 + users, **rare})
    events.write_parquet(tmp_path / "e.parquet")
    pl.DataFrame({"user_id": users, "label": users % 2}).write_csv(tmp_path / "l.csv")
    section = {"path": "e.parquet", "features": dict.fromkeys(rare, "numeric")}
    project = write_project(tmp_path, {}, events=section, labels={"path": "l.csv"})
    server.run(project, *QUICK, "--set=train.size=tiny", "--set=wandb.mode=disabled")
    assert "trees on aggregates" in page_of(tmp_path / "runs/project")
