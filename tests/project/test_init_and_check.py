"""`seqtab init` and `seqtab check`."""

import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import ROOT, build_arrays

from seqtab.cli import main
from seqtab.project.loading import load_project

NASTY = 'a"; drop table x: #\ny'


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), 600
    user, bought = rng.integers(60, size=rows), np.arange(60) % 3 == 0
    events = {
        "row": np.arange(rows),
        "Customer ID": user,
        "created_at": [
            datetime(2024, 1, 1) + timedelta(hours=int(h)) for h in rng.integers(900, size=rows)
        ],
        "productId": rng.integers(40, size=rows),
        "aisle": rng.integers(100, 120, size=rows),
        "items": rng.poisson(3, rows),
        "price": rng.random(rows),
        "gift": rng.random(rows) < 0.5,
        "review": rng.choice(["it was very good indeed", "not at all as shown"], rows),
        "photo": [str(v) for v in rng.random((rows, 3)).tolist()],
        NASTY: rng.choice(["<script>", "=1+1"], rows),
        "shop": "only",
        "tags": [f"[a{i}, b]" for i in range(rows)],
        "blank": None,
        "email": [f"{u}@example.com" for u in user],
        "buyer": np.where(bought[user], "is", "is not"),
    }
    users = {
        "customer_id": np.arange(60),
        "joined": [datetime(2023, 1, 1) + timedelta(days=d) for d in range(60)],
        "converted": bought,
    }
    labels = {
        "customer_id": np.arange(60),
        "bought": bought.astype(int),
        "spend": rng.random(60),
        "plan": ["a", "b", "c", "c"] * 15,
        "fold": np.arange(60) // 30,
    }
    return {"e": pl.DataFrame(events), "u": pl.DataFrame(users), "l": pl.DataFrame(labels)}


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_init_finds_roles_and_kinds_and_says_what_it_left_out(frames, tmp_path, format):
    for name, frame in frames.items():
        getattr(frame, f"write_{format}")(f"{name}.{format}")
    (tmp_path / "elsewhere").mkdir()
    tables = [f"e.{format}", f"--users=u.{format}", f"--labels=l.{format}"]
    assert main(["init", *tables, "--as-of=2024-02-01", "-o", "elsewhere/p.yaml"]) == 0
    project = load_project(file := tmp_path / "elsewhere/p.yaml")
    assert (project.events.user, project.events.time) == ("Customer ID", "created_at")
    assert project.events.features == {
        "productId": "categorical",
        "aisle": "categorical",
        "items": "numeric",
        "price": "numeric",
        "gift": "numeric",
        "review": "text",
        "photo": "vector",
        NASTY: "categorical",
        "tags": "text",
    }
    assert project.users.features == {"joined": "datetime"} and project.labels.fold == "fold"
    assert project.labels.columns == {"bought": "binary", "spend": "numeric", "plan": "multiclass"}
    for line in (
        "row: it numbers the rows",
        "shop: it is constant",
        "blank: it is empty",
        "email: it is another id of the user",
        "buyer: it is a copy of the label 'bought'",
        "converted: it is a copy of the label 'bought'",
    ):
        assert f"#   {line}" in file.read_text()
    assert (build_arrays(file) / "projections.safetensors").exists()


def test_init_asks_for_what_it_cannot_tell_and_replaces_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{u % 5},{u % 2},0{u}/04/2024\n" for u in range(1, 10))
    (tmp_path / "e.csv").write_text("a,b,c\n" + rows)
    arguments = ["init", "e.csv"]
    for key, value in (("events.user", "a"), ("events.dates", "dmy")):
        assert main(arguments) == 2 and f"--set {key}=" in capsys.readouterr().err
        arguments.append(f"--set={key}={value}")
    assert main(arguments) == 0 and load_project(tmp_path / "project.yaml").events.dates == "dmy"
    assert main(arguments) == 2 and "exists" in capsys.readouterr().err


def test_init_joins_a_date_and_a_time_of_day_and_offers_to_skip_guests(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{u};15.03.2024;9:0{m}:30\n" for u in ["", *"abcd"] for m in range(2))
    (tmp_path / "e.csv").write_text("customer;Datum;Uhrzeit\n" + rows)
    assert main(["init", "e.csv"]) == 2 and "--set events.anonymous=" in capsys.readouterr().err
    assert main(["init", "e.csv", "--set=events.anonymous=skip"]) == 0
    assert "2 events have no user" in capsys.readouterr().out
    times = np.load(build_arrays(tmp_path / "project.yaml") / "times.npy").astype("M8[us]")
    assert times.tolist() == [datetime(2024, 3, 15, 9, minute, 30) for minute in range(2)] * 4


def test_check_prints_profile_recipe_and_estimate_and_leaves_nothing(frames, tmp_path, capsys):
    frames["e"].write_csv("e.csv")
    events = "{path: e.csv, user: customer_id, time: created_at, features: {items: numeric}}"
    (tmp_path / "p.yaml").write_text(f"{{flow: ads, events: {events}}}")
    assert main(["check", "p.yaml", "--set=train.steps=77"]) == 0
    output = capsys.readouterr().out
    for part in (
        "60 users and 600 events",
        f"0 to {frames['e']['items'].max()}",
        "77 steps",
        " GB",
    ):
        assert part in output
    assert "softmax_up_to" not in output and "horizons" not in output  # the recipe's internals
    assert main(["check", "p.yaml", "--set=events.features.shop=numeric"]) == 2
    assert {file.name for file in tmp_path.iterdir()} == {"e.csv", "p.yaml"}
    assert main(["check", str(ROOT / "examples/synthetic.yaml"), "--set=synthetic.count=200"]) == 0
    assert "bertis-thesis: training takes about" in capsys.readouterr().out


def test_help_loads_no_large_library():
    program = "import sys, seqtab.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "argparse" in loaded and not loaded & {"numpy", "pydantic", "prefect", "duckdb", "torch"}


def test_the_reference_of_keys_is_that_of_the_schemas():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/keys.py"], encoding="utf-8")
    assert page == (ROOT / "docs/reference/keys.md").read_text("utf-8"), "run `make docs`"
