"""A project that is given as a dict becomes a project file and Parquet files."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import seqtab
from seqtab.notebook.settings import write_project
from seqtab.project.loading import load_project

ORDERS = pl.DataFrame(
    {"user_id": [1, 2], "time": [date(2024, 1, 1)] * 2, "path": ["/a", "/b"], "sku": ["x", "y"]}
)
EVENTS = {"path": ORDERS, "features": {"path": "categorical"}}


def written(tmp_path, **settings):
    folder = tmp_path / str(len(list(tmp_path.iterdir())))
    folder.mkdir()
    return load_project(write_project({"flow": "ads", "events": EVENTS, **settings}, folder))


def test_every_table_may_be_a_frame_of_any_library(tmp_path):
    products = pl.DataFrame({"sku": ["x", "y"], "weight": [1.5, None]})
    users = pl.DataFrame({"user_id": [1, 2], "age": [30, 40], "label": [0, 1]})
    lookup = {"path": products.to_arrow(), "key": "sku", "features": {"weight": "numeric"}}
    project = written(
        tmp_path,
        events=EVENTS | {"lookups": [lookup]},
        more_events={"page/views": {"path": ORDERS.lazy()}},
        users={"path": users.to_pandas().set_index("user_id"), "features": {"age": "numeric"}},
        labels={"path": users},
        compare={"path": users},
        bots={"humans": users[:1]},
    )
    expected = {
        project.events.path: ORDERS,
        project.events.lookups[0].path: products,
        project.more_events["page/views"].path: ORDERS["user_id", "time"],
        project.users.path: users.drop("label"),
        project.labels.path: users.drop("age"),
        project.compare.path: users,
        project.bots.humans.path: users[:1, ["user_id"]],
    }
    assert len(expected) == 7
    for file, frame in expected.items():
        assert_frame_equal(pl.read_parquet(file), frame)
    assert project.events.lookups[0].title == "sku"


def test_chunks_and_unused_columns_do_not_change_the_file(tmp_path):
    whole = pl.concat([ORDERS] * 3000, rechunk=True)
    pieces = pl.concat([whole[:7], whole[7:]], rechunk=False)
    odd = pieces.with_columns(note=pl.Series([1, "a"] * 3000, dtype=pl.Object))
    first, second = (written(tmp_path, events=EVENTS | {"path": f}) for f in (whole, odd))
    assert first.events.path.read_bytes() == second.events.path.read_bytes()


def test_python_values_keep_their_meaning_and_paths_are_relative_to_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nulls = ["1e5", "null", "007", "\U0001f600:\xa0\n"]
    project = written(
        tmp_path,
        events=EVENTS | {"path": "s3://bucket/orders", "nulls": tuple(nulls)},
        as_of=date(2024, 3, 1),
        lookback=timedelta(days=90),
        segments=np.int64(4),
        bots={"humans": Path("humans.csv"), "verdicts": "verdicts.csv", "fpr": 1e-5},
    )
    assert (project.events.nulls, project.events.features) == (nulls, {"path": "categorical"})
    assert (project.as_of.date(), project.lookback.days) == (date(2024, 3, 1), 90)
    assert (project.segments, project.bots.fpr) == (4, 1e-5)
    assert project.bots.humans == tmp_path / "humans.csv"
    assert project.bots.verdicts == tmp_path / "verdicts.csv"
    assert project.events.path.parts == ("s3:", "bucket", "orders")


def test_sequences_may_be_a_frame(tmp_path):
    frame = pl.DataFrame({"id": ["a"], "sequence": [[1, 2, 3]]})
    path = write_project({"flow": "bertis", "sequences": {"path": frame}}, tmp_path)
    assert_frame_equal(pl.read_parquet(load_project(path).sequences.path), frame)


@pytest.mark.parametrize(
    ("project", "message"),
    [
        (ORDERS, "project: expected settings, got DataFrame"),
        ({"events": EVENTS}, "project: `flow` is missing"),
        ({"flow": "ads", "events": EVENTS, "segmnts": 3}, "project: unknown key `segmnts`. Did"),
        ({"flow": "ads", "events": {"path": [{"a": 1}]}}, "project: `events.path` is "),
        ({"flow": "ads", "events": {"path": ORDERS["sku"]}}, "events: expected a table, got Se"),
        ({"flow": "ads", "events": EVENTS | {"user": "who"}}, "events, column 'who': not among"),
    ],
)
def test_a_mistake_names_the_dict_or_the_frame(project, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(seqtab.InputError) as raised:
        seqtab.run(project)
    assert str(raised.value).startswith(message)
