"""Segments, from a log with four planted kinds of users to the report and the saved model."""

import json
import shutil
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score
from support import pipeline_of, write_project

import seqtab
from seqtab.data.encode.arrays import Arrays, layout_of
from seqtab.evaluate.features import feature_table
from seqtab.evaluate.table import ModelRun
from seqtab.predict.results import PredictionRuns
from seqtab.report.ads import report
from seqtab.schemas.tables import Profile
from seqtab.segments.assign import assign
from seqtab.segments.clustering import fit_segments
from seqtab.segments.naming import describe_segments
from seqtab.segments.results import SegmentRun

AS_OF, KINDS, TEA = datetime(2024, 5, 1), 4, "<b>tea $^$"
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


def tables(users, seed):
    """A user's id modulo 4 is its kind: tea buyers, big spenders, the lapsed, and browsers."""
    rng = np.random.default_rng(seed)

    def events(counts, **columns):
        ids = np.repeat(users, np.take(counts, users % KINDS))
        days = np.where(ids % KINDS == 2, 70, 0) + rng.uniform(0.1, 20, len(ids))
        filled = {name: column(ids % KINDS) for name, column in columns.items()}
        return pl.DataFrame({"user_id": ids, "time": [AS_OF - timedelta(d) for d in days]} | filled)

    orders = events(
        [10, 10, 10, 10],
        sku=lambda kind: np.where(kind == 0, 1, rng.integers(2, 5, len(kind))),
        price=lambda kind: np.where(kind == 1, 200, 5) * rng.uniform(1, 2, len(kind)),
    )
    return orders, events([2, 2, 2, 30], page=lambda kind: rng.choice(["a", "b"], len(kind)))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder, (orders, visits) = tmp_path_factory.mktemp("segments"), tables(np.arange(160), 0)
    orders.write_parquet(folder / "orders.parquet")
    visits.write_parquet(folder / "visits.parquet")
    lookup = {"path": "products.csv", "key": "sku", "features": {"category": "categorical"}}
    project = write_project(
        folder,
        {"products.csv": f"sku,category\n1,{TEA}\n2,cups\n3,pots\n"},
        events={"path": "orders.parquet", "features": {"price": "numeric"}, "lookups": [lookup]},
        more_events={"visits": {"path": "visits.parquet", "features": {"page": "categorical"}}},
        as_of=f"{AS_OF:%F}",
        segments=KINDS,
    )
    pipeline = pipeline_of(project, "train.steps=2", "train.batch=16")
    model, stage = pipeline.bundle("seqtab").folder / "model", pipeline.segments("seqtab").folder
    table = pl.read_parquet(stage / "segments.parquet")
    names = dict(zip(table["user_id"] % KINDS, table["name"], strict=True))
    return SimpleNamespace(pipeline=pipeline, model=model, stage=stage, table=table, names=names)


def test_the_planted_kinds_are_found_and_named_in_the_users_own_words(shop):
    assert shop.table.columns == ["user_id", "segment", "name"]
    assert adjusted_rand_score(shop.table["user_id"] % KINDS, shop.table["segment"]) == 1
    assert f"often category = {TEA}" in shop.names[0]
    assert "high price" in shop.names[1]
    assert "long inactive" in shop.names[2]
    assert "many events" in shop.names[3]


def test_the_model_folder_puts_old_and_new_users_into_the_same_segments(shop):
    model = seqtab.load(shop.model)
    orders, visits = tables(np.arange(160), 0)
    scored = model.score(orders, more={"visits": visits})
    assert scored.rename({"segment_name": "name"}).equals(shop.table)
    orders, visits = tables(np.arange(1000, 1012), 1)
    new = model.score(orders, more={"visits": visits})
    assert new["segment_name"].to_list() == [shop.names[i % KINDS] for i in new["user_id"]]


def test_a_damaged_file_of_segments_is_refused(shop, tmp_path):
    file = shutil.copytree(shop.model, tmp_path / "model") / "segments.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    with pytest.raises(seqtab.InputError, match=r"segments\.safetensors.*damaged"):
        seqtab.load(file.parent)


def test_the_report_has_sizes_profiles_mean_predictions_and_a_map(shop, tmp_path):
    kind, stages = shop.table["user_id"] % KINDS, shop.pipeline.entries_by_model()["seqtab"]
    chances = (kind / 10).set((kind == 2) | (shop.table["user_id"] == 3), None)
    shop.table.select("user_id", predicted_buys=chances).write_parquet(
        tmp_path / "predictions.parquet"
    )
    run = ModelRun.read(*(stages[n].folder for n in ("views", "pretrain", "export")), None, None)
    profile = Profile.read(shop.pipeline.validate().folder / "profile.json")
    layout, segmented = (
        layout_of(shop.pipeline.encode().folder),
        SegmentRun.read(shop.stage, tmp_path),
    )
    report(profile, layout, {"seqtab": run}, None, PredictionRuns.read(None), tmp_path, segmented)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    found = {each["name"]: each for each in metrics["segments"]}
    assert [each["users"] for each in found.values()] == [40] * KINDS
    means = [found[shop.names[i]]["predictions"]["buys"] for i in range(KINDS)]
    assert means == pytest.approx([0, 0.1, None, 0.3])
    page = (tmp_path / "report.html").read_text()
    assert "Their typical price is" in page and "<td>30%</td>" in page
    assert 'alt="Where does each segment lie' in page and "incomplete" not in page
    assert "&lt;b&gt;tea" in page and TEA not in page
    # The lookup lacks the sku 4.
    unmatched = tables(np.arange(160), 0)[0].filter(sku=4)
    assert any(f"{len(unmatched)} " in text and "'4'" in text for text in metrics["warnings"])


def test_segments_that_nothing_sets_apart_still_get_different_names(shop):
    arrays = shop.pipeline.encode().folder
    table = feature_table(arrays, np.zeros(60, np.int64))  # one user, sixty times
    names = [each.name for each in describe_segments(table, Arrays.open(arrays), np.arange(60) % 3)]
    assert len(set(names)) == 3 and all("like the average user" in name for name in names)


def test_a_name_may_be_about_one_of_several_tables(shop):
    arrays = shop.pipeline.encode().folder
    table = feature_table(arrays, np.arange(160))
    halves = np.arange(160) % 2
    table.values[:, table.names.index("events in the table visits")] = 50 * halves
    low, high = describe_segments(table, Arrays.open(arrays), halves)
    assert "no events in visits" in low.name and "many events in visits" in high.name
    assert "In the table visits, they have 50 events each (other users: 0)." in high.profile


@pytest.mark.parametrize("distinct", [1, 3])
def test_there_are_no_more_segments_than_different_users(distinct):
    vectors = np.tile(np.random.default_rng(0).normal(size=(distinct, 8)), (5, 1))
    segments = assign(fit_segments(vectors.astype(np.float32), 8), vectors)
    assert adjusted_rand_score(np.arange(len(vectors)) % distinct, segments) == 1
    assert segments.max() == distinct - 1


def test_drift_names_the_one_table_whose_times_moved(shop):
    # Training's hours are even, so this model is told of a daily rhythm in one table.
    model, (orders, visits) = seqtab.load(shop.model), tables(np.arange(160), 2)
    hours = model._saved.description.distributions.hours
    assert set(hours) == {"events", "visits"}
    hours["visits"] = np.eye(24)[3].tolist()
    visits = visits.with_columns(pl.col("time").dt.truncate("1d") + timedelta(hours=12))
    found = model.drift(orders, more={"visits": visits}).filter(measure="hours")
    assert found["table", "now"].rows() == [("events", 0), ("visits", 9)]
