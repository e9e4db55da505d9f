"""Labels that are derived from the log."""

import polars as pl
import pytest
from support import build_tables, write_project

from seqtab.cli import main
from seqtab.data.prepare.labels import read_labels
from seqtab.data.scans import scan
from seqtab.errors import InputError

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


def with_later_signups(folder, **labels):
    """Of 100 users, the last 20 first appear after `as_of`. Every other user returns."""
    rows = [f"{user:03},2024-01-{1 + user % 28:02}" for user in range(80)]
    rows += [f"{user:03},2024-02-08" for user in (*range(0, 80, 2), *range(80, 100))]
    files = {
        "e.csv": "user_id,time\n" + "\n".join(rows),
        "u.csv": "user_id,label\n" + "\n".join(f"{user:03},{user % 2}" for user in range(100)),
    }
    users = {"path": "u.csv", "features": {"label": "categorical"}}
    return write_project(
        folder, files, events={"path": "e.csv"}, users=users, as_of="2024-02-01", labels=labels
    )


@pytest.mark.parametrize("lookback", ["null", "14d"])
def test_whoever_first_appears_after_as_of_gets_no_derived_label(tmp_path, lookback):
    project = with_later_signups(tmp_path, derived={"returns": {"within": "8d"}})
    tables, folder = build_tables(project, f"lookback={lookback}")
    label = read_labels(scan(tables.users).select("id").collect(), None, tables.outcomes)["returns"]
    assert label.rows.tolist() == list(range(80)) and label.targets.mean() == 0.5
    assert "20 users have no event before `as_of`" in (folder / "profile.json").read_text()


def test_given_labels_of_such_users_are_warned_of(tmp_path):
    _, folder = build_tables(with_later_signups(tmp_path, path="u.csv"))
    assert "20 labelled users have no events before" in (folder / "profile.json").read_text()
