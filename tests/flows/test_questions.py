"""A run with questions, through the command line, against a real Prefect server."""

import html
import json
import os
import re
import shutil
from datetime import date, timedelta
from types import SimpleNamespace

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from support import QUICK, ROOT, rebuilt, wandb_log

from seqtab.demo import write_shop_project
from seqtab.predict.simulated import DAYS, START

NAME = "<b>lapses</b>"
WANDB = "wandb: {mode: offline}\n"
NIGHTLY = yaml.safe_load((ROOT / "deployments/nightly.yaml").read_text())["deployments"][0]
ARGUMENTS = (*QUICK, *(f"--set={each}" for each in NIGHTLY["parameters"]["overrides"]))


@pytest.fixture(scope="module")
def first(server, tmp_path_factory):
    """The run of the nightly deployment, on a log that ends today."""
    project = write_shop_project(folder := tmp_path_factory.mktemp("first"), users=200)
    late = date.today() - START.date() - timedelta(DAYS)
    for name in ("events", "users"):
        table = pl.read_parquet(folder / f"{name}.parquet")
        table = table.with_columns(pl.format("customer-{}", "user_id").alias("user_id"))
        table.with_columns(pl.col(pl.Datetime) + late).write_parquet(folder / f"{name}.parquet")
    project.write_text(project.read_text().replace("lapses:", f'"{NAME}":') + WANDB)
    output = server.run(project, *ARGUMENTS)
    return SimpleNamespace(folder=folder, out=folder / "runs/project", output=output)


def test_the_report_opens_with_the_answer_and_its_back_test(first):
    table = pl.read_parquet(first.out / "seqtab/predictions.parquet")
    kinds = ("predicted", "reasons")
    assert table.columns == ["user_id", *(f"{k}_{n}" for n in (NAME, "spend") for k in kinds)]
    tested = pl.read_parquet(first.out / "seqtab/backtests.parquet").drop_nulls(f"actual_{NAME}")
    ours, actual = tested[f"predicted_{NAME}"], tested[f"actual_{NAME}"]
    top = (
        actual.gather(ours.arg_sort(descending=True))[: round(len(ours) / 10)].sum() / actual.sum()
    )
    (test,) = json.loads((first.out / "metrics.json").read_text())["questions"][NAME]["backtests"]
    assert test["blend"]["score"]["value"] == pytest.approx(roc_auc_score(actual, ours))
    assert test["blend"]["top_tenth"] == pytest.approx(top, abs=0.03)
    assert test["rule"]["score"]["value"] > 0.6 and test["actual"] == pytest.approx(actual.mean())

    page = (first.out / "report.html").read_text()
    assert NAME not in page and page.count("data:image/png") == 6
    opening, expected = (
        html.unescape(re.findall("<p>(.*?)</p>", page)[0]),
        table[f"predicted_{NAME}"],
    )
    for words in (
        f"about {expected.sum():.0f} of {expected.count()} users",
        f"the top tenth of the list held {test['blend']['top_tenth']:.0%}",
        f"(AUC {roc_auc_score(actual, ours):.3f})",
        f"ranking by {test['rule_name']}",
    ):
        assert words in opening and words in " ".join(first.output.split())
    best = table.sort(f"predicted_{NAME}", descending=True, nulls_last=True).row(0)
    assert best[0] in page and best[2][0] in html.unescape(page)


def test_wandb_gets_the_answer_and_the_back_test_but_no_user(first):
    (pattern,) = re.findall(r"wandb sync (\S+)", first.output)
    *_, run = sorted(first.folder.glob(os.path.relpath(pattern, first.folder)))
    log = wandb_log(run)
    for words in ("spend/backtest/predictions", "In a back-test", "what-drives", "top-of-the-list"):
        assert words in log
    uploaded = [*run.rglob("*.table.json"), *first.folder.glob(".seqtab/report/*/public/*")]
    texts = [file.read_text() for file in (*uploaded, first.out / "metrics.json")]
    assert "customer-" not in "".join([log, *texts])


def test_the_embed_deployment_gives_the_same_from_a_moved_model(first, server, tmp_path):
    paths = {name: first.folder / f"{name}.parquet" for name in ("events", "users")}
    paths["model"] = shutil.copytree(first.out / "seqtab/model", tmp_path / "moved")
    paths |= {"out": tmp_path / "e.parquet", "scores": tmp_path / "s.parquet"}
    parameters = json.dumps({name: str(path) for name, path in paths.items()})
    command = "deployment", "run", "seqtab/embed", "--params", parameters
    done = server.call("prefect", *command, "--watch", "--watch-interval=1")
    assert done.returncode == 0, done.stdout + done.stderr
    expected = pl.read_parquet(first.out / "seqtab/predictions.parquet")
    assert_frame_equal(pl.read_parquet(paths["scores"]), expected, rel_tol=1e-5)


def test_another_question_trains_nothing_again_and_is_answered_without_a_back_test(
    first, server, tmp_path
):
    folder = shutil.copytree(
        first.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("wandb")
    )
    project, out = folder / "project.yaml", folder / "runs/project"
    as_of = json.loads((out / "run.json").read_text())["project"]["as_of"]  # in case of midnight
    same = (*QUICK, f"--set=as_of={as_of}")
    output = server.run(project, *same, "--set=questions.long={ask: count, within: 150d}")
    stages = {name.split()[0] for name in rebuilt(output)}
    assert stages == {"questions", "blend", "predict", "bundle", "backtest", "report"}
    assert "not been back-tested, because the log is too short" in " ".join(output.split())
    table = pl.read_parquet(out / "seqtab/predictions.parquet")
    assert table["predicted_long"].count() == len(table)

    server.run(project, *same, "--set=questions={}", "--set=wandb.mode=disabled")
    left = {file.name for file in out.rglob("*")}
    assert not left & {"predictions.parquet", "backtests.parquet", "blends.json"}
