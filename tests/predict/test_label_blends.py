"""The predictions of the user's own labels, with and without dates."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import r2_score, roc_auc_score
from support import pipeline_of

import seqtab
from seqtab.cli import main
from seqtab.data.prepare.labels import read_labels
from seqtab.data.prepare.samples import sample_of
from seqtab.demo import write_shop_project
from seqtab.errors import InputError
from seqtab.schemas.results.ads import BLEND_SCORES, BlendResult, ProbeResult
from seqtab.schemas.tables import Profile

QUICK = "train.steps=2", "train.batch=16", "questions={}"
DATED = "labels={path: labels.csv, time: date, columns: [lapses]}"
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


def test_labelled_users_are_held_out_and_the_others_are_predicted_too(tmp_path, few_trees):
    project, rng = write_shop_project(tmp_path, users=300), np.random.default_rng(0)
    events, users = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("events", "users"))
    truth = events.group_by("user_id").agg(
        complained=(pl.col("kind") == "complaint").any(),
        excess=(pl.mean("amount") - 20).clip(0),
    )
    truth = truth.join(users, "user_id").sort("user_id")
    truth = truth.with_columns(
        side=pl.col("region").replace({"north": "=1+1", "south": "=1+1"}),
        coin=rng.random(300) < 0.5,
        fold=pl.col("user_id") % 2,
    )
    truth.head(200).write_csv(tmp_path / "labels.csv")
    kinds = "{complained: binary, excess: numeric, side: multiclass, coin: binary}"
    pipeline = pipeline_of(
        project, *QUICK, f"labels={{path: labels.csv, fold: fold, columns: {kinds}}}"
    )
    table = pl.read_parquet(pipeline.predict("seqtab").folder / "predictions.parquet")
    both = truth.join(table, "user_id", maintain_order="left")
    for part in (both.head(200), both.tail(100)):
        assert roc_auc_score(part["complained"], part["predicted_complained"]) > 0.97
        assert r2_score(part["excess"], part["predicted_excess"]) > 0.6
        assert (part["side"] == part["predicted_side"]).mean() > 0.9
        assert roc_auc_score(part["coin"], part["predicted_coin"]) < 0.65
    assert both["predicted_excess"].min() == 0
    np.testing.assert_allclose(both.select("^predicted_side=.*$").sum_horizontal(), 1)
    assert both["reasons_side"].list.first().str.starts_with("region is").mean() > 0.9
    assert (
        both.filter("complained")["reasons_complained"].list.first().str.contains("kind").mean()
        > 0.9
    )
    # The cross-validated score is that of these very predictions.
    folds = both.head(200).partition_by("fold")
    scores = BlendResult.read(pipeline._blend_labels().folder / BLEND_SCORES).labels
    aucs = [roc_auc_score(fold["coin"], fold["predicted_coin"]) for fold in folds]
    assert scores["coin"].value == pytest.approx(np.mean(aucs), abs=1e-3)

    pipeline.add_predictions()
    model = pipeline.bundle("seqtab").folder / "model"
    again = seqtab.load(model).score(events, users).select(table.columns)
    unlabelled = pl.col("user_id") >= 200
    assert_frame_equal(again.filter(unlabelled), table.filter(unlabelled), abs_tol=1e-4)
    files = [str(tmp_path / name) for name in ("events.parquet", "users.parquet", "e.csv", "s.csv")]
    assert (
        main(
            [
                "embed",
                str(model),
                files[0],
                "--users",
                files[1],
                "-o",
                files[2],
                "--scores",
                files[3],
            ]
        )
        == 0
    )
    written = pl.read_csv(files[3])
    assert set(written["predicted_side"]) == {"'=1+1", "east", "west"}
    assert written["reasons_excess"].equals(again["reasons_excess"].list.join("; "))


def write_dated(folder, users=300):
    """Whether each active user has no event in the four weeks after each of five dates."""
    project = write_shop_project(folder, users)
    events = pl.read_parquet(folder / "events.parquet")
    dates = pl.DataFrame({"date": [datetime(2024, month, 1) for month in range(3, 8)]})
    days = (pl.col("time") - pl.col("date")).dt.total_days(fractional=True)
    rows = events.join(dates, how="cross").group_by("user_id", "date")
    labels = rows.agg(lapses=~days.is_between(0, 28).any(), active=days.is_between(-30, 0).any())
    labels = labels.filter("active").drop("active").sort("date", "user_id")
    labels.write_csv(folder / "labels.csv", datetime_format="%F")
    return project, labels


def test_labels_with_dates_are_learned_at_their_own_moments(tmp_path):
    project, labels = write_dated(tmp_path)
    pipeline = pipeline_of(project, *QUICK, DATED, "lookback=40d", "users=null")
    table = pl.read_parquet(pipeline.predict("seqtab").folder / "predictions.parquet")
    arrays, tables, _ = pipeline._labelled()
    ids = sample_of(arrays.folder).ids
    label = read_labels(ids, tables["labels"].folder, None)["lapses"]
    assert len(label.rows) == len(labels) and labels["user_id"].n_unique() > len(table)
    assert (
        ids.with_columns(fold=label.folds).group_by("id").agg(pl.n_unique("fold"))["fold"].max()
        == 1
    )
    blend = BlendResult.read(pipeline._blend_labels().folder / BLEND_SCORES).labels["lapses"]
    probe = ProbeResult.read(pipeline.probe("seqtab").folder / "probe.json").labels["lapses"]
    assert 0.8 < blend.value < 0.97 and 0.75 < probe.score.value < 0.97
    assert table["user_id"].is_unique().all() and not table["predicted_lapses"].has_nulls()


def test_labels_dated_after_as_of_are_counted_and_a_repeated_row_is_refused(tmp_path):
    project, labels = write_dated(tmp_path, users=100)
    profile = pipeline_of(project, *QUICK, DATED, "as_of=2024-06-01").validate().folder
    later = len(labels.filter(pl.col("date") > datetime(2024, 6, 1)))
    warnings = Profile.read(profile / "profile.json").warnings
    assert f"{later} rows of `labels` are dated after `as_of`, and are left out." in warnings
    with pytest.raises(InputError, match=r"set `labels\.time`"):
        pipeline_of(project, *QUICK, "labels={path: labels.csv, columns: [lapses]}").validate()
    pl.concat([labels, labels.head(1)]).write_csv(tmp_path / "labels.csv")
    with pytest.raises(InputError, match=f"line {len(labels) + 2}.*each user and moment"):
        pipeline_of(project, *QUICK, DATED).validate()


@pytest.mark.parametrize("as_of", ["null", "2024-08-01"])
def test_embed_at_gives_a_row_for_each_row_in_the_models_time_zone(tmp_path, capsys, as_of):
    project = write_shop_project(tmp_path, users=40)
    settings = f"as_of={as_of}", "timezone=Asia/Tokyo", "users=null", "lookback=50d"
    model = pipeline_of(project, *QUICK, *settings).bundle("seqtab").folder / "model"
    (at := tmp_path / "at.csv").write_text(
        "As_Of;USER_ID\n2024-06-01 09:30;9\n2024-02-01;5\n2024-02-01;nobody\n2024-06-01 09:30;9\n"
    )
    events, out = str(tmp_path / "events.parquet"), tmp_path / "out.parquet"
    command = ["embed", str(model), events, "--at", str(at), "-o", str(out)]
    assert main(command) == 0 and "In one row of `at`, the user" in capsys.readouterr().err
    found = pl.read_parquet(out)
    assert found["user_id"].to_list() == ["9", "5", "nobody", "9"]
    assert found["as_of"][1].replace(tzinfo=None) == datetime(2024, 2, 1) - timedelta(hours=9)
    for row, (user, moment) in enumerate([(9, "2024-06-01 09:30"), (5, "2024-02-01")]):
        alone = seqtab.load(model).embed(events, as_of=moment).filter(user_id=user)
        np.testing.assert_allclose(found["embedding"][row], alone["embedding"][0], atol=1e-5)
    assert np.isfinite(found["embedding"].to_numpy()).all()
    assert main([*command, "--as-of=2024-06-01"]) == 2
