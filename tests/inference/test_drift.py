"""Drift in the spread of numbers and in the hours of the day, and no alarm on fresh samples."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import STORED, pipeline_of, write_project

import seqtab

NUMBERS = {"price": "numeric", "change": "numeric", "discount": "numeric", "image": "vector"}


def sample(users, seed):
    rng, count = np.random.default_rng(seed), 8 * users
    hours = 24 * rng.integers(0, 30, count) + rng.normal(14, 4, count) % 24
    return pl.DataFrame(
        {
            "user_id": np.arange(count) % users,
            "time": [datetime(2024, 3, 1) + timedelta(hours=each) for each in hours],
            "price": rng.lognormal(3, 1.5, count),
            "change": rng.normal(0, 1, count),
            "discount": rng.uniform(1, 5, count) * (rng.random(count) < 0.05),
            "image": rng.normal(0, 1, (count, 6)).astype(np.float32),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    sample(300, 0).write_parquet(folder / "events.parquet")
    events = {"path": "events.parquet", "features": NUMBERS}
    project = write_project(folder, {}, events=events, as_of="2024-04-01")
    pipeline = pipeline_of(project, "train.steps=1", "train.batch=16")
    return seqtab.load(pipeline.bundle("seqtab").folder / "model")


def warned(model, *tables):
    found = model.drift(*tables).drop_nulls("warning")
    return dict(found["column", "warning"].rows())


@pytest.mark.parametrize("users", [5, 30, 60, 400])
def test_fresh_samples_raise_no_alarm(model, users):
    for seed in range(1, 6):
        assert not warned(model, sample(users, seed))


@pytest.mark.parametrize("column", NUMBERS)
@pytest.mark.parametrize(("factor", "how"), [(30, "more"), (1 / 30, "less")])
def test_another_spread_is_noticed(model, column, factor, how):
    found = warned(model, sample(300, 1).with_columns(pl.col(column) * factor))
    assert list(found) == [column] and f"vary far {how}" in found[column]


def test_times_that_are_cut_to_dates_are_noticed(model):
    found = warned(model, sample(100, 1).with_columns(pl.col("time").dt.truncate("1d")))
    assert "cut to dates" in found["time"]


@pytest.mark.parametrize(("hours", "words"), [(9, "9 hours later"), (-9, "9 hours earlier")])
def test_moved_times_are_noticed(model, hours, words):
    found = warned(model, sample(100, 1).with_columns(pl.col("time") + timedelta(hours=hours)))
    assert list(found) == ["time"] and words in found["time"]


def test_daylight_saving_and_a_log_of_two_hours_are_no_change_of_zone(model):
    events = sample(2000, 1)
    assert not warned(model, events.with_columns(pl.col("time") + timedelta(hours=1)))
    assert "time" not in warned(model, events.filter(pl.col("time").dt.hour().is_in([6, 7])))


def test_a_folder_of_format_1_notices_a_wider_spread():
    model = seqtab.load(STORED / "seqtab/model")
    events, users = (pl.read_csv(STORED / f"{name}.csv") for name in ("events", "users"))
    price, photo = pl.col("price"), pl.col("photo").str.json_decode(pl.List(pl.Float64))
    events = events.with_columns((price - price.median()) * 30 + price.median())
    found = warned(model, events, users.with_columns(photo * 30))
    assert "vary far more" in found["price"] and "vary far more" in found["photo"]
