"""Bot detection from a project's files: humans from the log, no humans, reasons and verdicts."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from support import pipeline_of

import seqtab
from seqtab.bots.warnings import implausible_share
from seqtab.demo import write_ads_project
from seqtab.errors import InputError
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import BotsResult

QUICK = "train.steps=2", "models=[seqtab]", "labels=null"
BY_EVENT = "bots={humans: {where: placement = 'paid'}, fpr: 0.05, unit: users}"
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


def flags_of(pipeline):
    folder = pipeline.bots("seqtab").folder
    return pl.read_parquet(folder / "bots.parquet"), BotsResult.read(folder / "bots.json")


@pytest.fixture(scope="module")
def paid(tmp_path_factory):
    """Clicks in which each purchaser also has one event that says so."""
    project = write_ads_project(folder := tmp_path_factory.mktemp("paid"), users=900)
    events, labels = (pl.read_parquet(folder / f"{n}.parquet") for n in ("events", "labels"))
    buyers = labels.filter(pl.col("user_id") % 2 == 0, kind="human")
    purchases = events.join(buyers, "user_id", "semi").unique("user_id", keep="last")
    purchases = purchases.with_columns(
        pl.col("time") + pl.duration(hours=5), placement=pl.lit("paid")
    )
    pl.concat([events, purchases]).write_parquet(folder / "events.parquet")
    pipeline = pipeline_of(project, *QUICK, BY_EVENT)
    flags, result = flags_of(pipeline)
    return project, pipeline, flags.join(labels, "user_id", maintain_order="left"), result, events


def test_the_events_that_make_a_human_do_not_give_them_away(paid):
    _, _, table, result, _ = paid
    unknown = table.filter(pl.col("user_id") % 2 == 1, kind="human")
    assert result.known_humans == len(table.filter(pl.col("user_id") % 2 == 0, kind="human"))
    assert unknown["flagged"].mean() < 0.08
    assert table.filter(pl.col("kind") != "human")["flagged"].mean() > 0.7


def test_a_model_folder_hides_them_too_and_gives_the_same_reasons(paid):
    project, pipeline, table, _, without_purchases = paid
    model = seqtab.load(pipeline.bundle("seqtab").folder / "model")
    events, users = (pl.read_parquet(project.parent / f"{n}.parquet") for n in ("events", "users"))
    for log in (events, without_purchases):
        scores = model.score(log, users)
        assert_frame_equal(scores, table[scores.columns], abs_tol=1e-4)
    purchase = events.filter(placement="paid").head(1)
    alone = model.score(purchase, users.join(purchase, "user_id", "semi"))
    assert alone.select("flagged", "score").row(0) == (False, -100)


def test_above_the_event_limit_the_first_reason_is_the_number_of_events(paid, tmp_path):
    project, pipeline, *_, events = paid
    folder = shutil.copytree(pipeline.bundle("seqtab").folder / "model", tmp_path / "model")
    described = json.loads((folder / "model.json").read_text())
    described["bots"]["limit"] = 20
    (folder / "model.json").write_text(json.dumps(described))
    scores = seqtab.load(folder).score(events, project.parent / "users.parquet")
    busy = scores.filter(pl.col("score") > 100)
    assert len(busy) > 20 and busy["reasons"].list.first().str.contains("events so far").all()


def test_each_flagged_user_has_reasons_that_name_its_kind(paid):
    table = paid[2]
    assert (table["reasons"].list.len().is_between(1, 3) == table["flagged"]).all()
    flagged = table.filter("flagged").with_columns(text=pl.col("reasons").list.join("|"))
    assert flagged["reasons"].explode().str.contains("known humans|Judged").all()
    signs = {
        "burst": "gap",
        "metronome": "gaps between events vary by",
        "repeater": "the same .* as the one before|1 different value",
        "farm": "email_domain is 'throwaway|devices is|account_days is",
    }
    for kind, sign in signs.items():
        assert flagged.filter(kind=kind)["text"].str.contains(sign).mean() > 0.7, kind


@pytest.mark.parametrize(
    ("where", "words"), [("placement = 'Paid'", "no event before"), ("plaice = 1", "placement")]
)
def test_a_bad_condition_is_named(paid, where, words):
    with pytest.raises(InputError, match=rf"bots\.humans\.where.*{words}"):
        pipeline_of(paid[0], *QUICK, f"bots={{humans: {{where: {where}}}}}").validate()


def test_without_humans_users_are_ranked_and_verdicts_set_the_flags(tmp_path):
    project = write_ads_project(tmp_path, users=600)
    labels = pl.read_parquet(tmp_path / "labels.parquet").sort("user_id")
    pipeline = pipeline_of(project, *QUICK, "bots={verdicts: v.csv, fpr: 0.05, unit: users}")
    table, result = flags_of(pipeline)
    automated, farm = (
        labels["kind"].is_in(["burst", "metronome", "repeater"]),
        labels["kind"] == "farm",
    )
    assert roc_auc_score(automated, table["score"]) > 0.95
    assert not table["flagged"].any() and result.cut is None and not result.methods
    assert len(table.sort("score")["reasons"][-1]) and roc_auc_score(farm, table["score"]) < 0.7

    word = pl.when(kind="human").then(pl.lit("human")).otherwise(pl.lit("bot"))
    picked = np.repeat(["score", "random"], 150)
    labels.head(300).select("user_id", verdict=word, picked=picked).write_csv(tmp_path / "v.csv")
    del pipeline.built["bots", "seqtab"]
    table, result = flags_of(pipeline)
    assert table["flagged"][:300].equals(labels["kind"][:300] != "human")
    assert (table["reasons"].list.len() > 0).equals(table["flagged"])
    assert roc_auc_score(farm[300:], table["score"][300:]) > 0.85
    assert table[300:].filter(labels["kind"][300:] == "human")["flagged"].mean() < 0.07
    assert result.verdicts.random == 150 and result.verdicts.precision.value > 0.7


def test_only_an_implausible_share_is_an_alarm():
    assert not list(implausible_share(BotRule(fpr=0.05), 0.12))
    assert "69% of users are flagged" in next(implausible_share(BotRule(fpr=0.05), 0.69))
