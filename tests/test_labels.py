"""Labels of every kind, labels derived from the log, and the user's own features."""

import numpy as np
import polars as pl
import pytest
from support import build_tables, write_project

from seqtab.cli import main
from seqtab.data.encode import encode
from seqtab.data.labels import read_labels
from seqtab.data.scans import scan
from seqtab.demo import write_ads_project
from seqtab.errors import InputError
from seqtab.evaluate.baselines import baselines
from seqtab.schemas.ads_metrics import BaselineResult

EVENTS = "user_id,time,kind,price\n" + "".join(f"{u},2024-01-01,view,1\n" for u in range(6))
LATER = [
    "0,2024-02-01,buy,9",
    "1,2024-02-07 23:59:00,buy,9",
    "2,2024-02-08,buy,9",
    "3,2024-02-02,view,9",
    "4,2024-02-02,buy,",
    "stranger,2024-02-02,buy,9",
]


def derived(folder, **outcome):
    return write_project(
        folder,
        {"events.csv": EVENTS + "\n".join(LATER)},
        events={"path": "events.csv", "features": {"kind": "categorical", "price": "numeric"}},
        as_of="2024-02-01",
        labels={"derived": {"buys": {"within": "7d", **outcome}}},
    )


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("kind = 'buy' AND price > 5", [1, 1, 0, 0, 0, 0]),
        ("true", [1, 1, 0, 1, 1, 0]),
        ("day(time) = 2", [0, 0, 0, 1, 1, 0]),
    ],
)
def test_a_label_is_derived_from_the_horizon_and_training_never_sees_it(tmp_path, where, expected):
    tables, _ = build_tables(derived(tmp_path, where=where))
    label = read_labels(
        scan(tables.events).select("id").unique().sort("id").collect(), None, tables.outcomes
    )["buys"]
    assert label.targets[:, 0].tolist() == expected
    assert pl.read_parquet(tables.events / "*.parquet").height == 6


@pytest.mark.parametrize(
    "where", ["prize > 5", "true; DROP TABLE later", "EXISTS (FROM read_csv('events.csv'))"]
)
def test_a_bad_condition_stops_the_run_at_once(tmp_path, capsys, monkeypatch, where):
    monkeypatch.chdir(tmp_path)
    assert main(["run", str(derived(tmp_path, where=where))]) == 2
    assert "labels.derived.buys.where" in capsys.readouterr().err


def test_a_horizon_that_the_log_does_not_cover_is_refused(tmp_path):
    with pytest.raises(InputError, match="before the horizon of the label 'buys'"):
        build_tables(derived(tmp_path, within="30d"))


def test_trees_read_classes_numbers_and_the_users_own_features_and_see_a_leak(tmp_path):
    project = write_ads_project(tmp_path, users=160)
    users = pl.read_parquet(tmp_path / "users.parquet")
    secret = np.random.default_rng(0).normal(size=160)
    users.select("user_id", "tier", secret=secret).write_csv(tmp_path / "l.csv")
    users.select("user_id", mine=secret).write_csv(tmp_path / "own.csv")
    labels = "labels={path: l.csv, columns: {tier: multiclass, secret: numeric}}"
    tables, folder = build_tables(project, labels, "bots=null", "compare.path=own.csv")
    encode(tables.events, tables.users, folder)
    baselines(folder, tables, folder)
    result = BaselineResult.read(folder / "baselines.json")
    automatic, own = result.trees["aggregates"], result.trees["your features"]
    assert automatic["tier"].score.value > 0.95 and own["tier"].score.value < 0.6
    assert own["secret"].metric == "R²"
    assert own["secret"].score.value > 0.8 > 0.1 > automatic["secret"].score.value
    assert "'tier=plus' follows from 'tier = plus' alone" in " ".join(result.warnings)
