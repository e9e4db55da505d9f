"""From files to arrays."""

import gzip
import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from safetensors.torch import save_file
from support import build_arrays, pretraining, recipe_for, write_project

from seqtab.ads.features.histories import HistoryWindow
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ids import original_ids
from seqtab.demo import write_ads_project
from seqtab.registry import model_named, names_of
from seqtab.schemas.features import MISSING, RESERVED, UNKNOWN, Vocabularies
from seqtab.schemas.tables import Profile
from seqtab.train.loop import train
from seqtab.train.ranks import Ranks

OTHERS = "".join(f"{user},2024-01-01,1\n" for user in "xyz")


def small(folder, rows, kind="numeric", **settings):
    """The arrays of some rows of `user_id,time,v`, and of three more users who come last."""
    events = {"path": "events.csv", "features": {"v": kind}}
    files = {"events.csv": f"user_id,time,v\n{rows}{OTHERS}"}
    return build_arrays(write_project(folder, files, events=events, **settings))


def micros(*moment):
    return int(datetime(*moment, tzinfo=UTC).timestamp() * 1e6)


def unscaled(data, column):
    scaler = data.layout.events.numeric[column]
    return (
        HistoryWindow.final(data, np.arange(data.users)).numbers[:, column] * scaler.scale
        + scaler.mean
    )


def array_files(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.npy")}


def test_csv_parquet_row_order_and_split_files_give_the_same_arrays(tmp_path):
    project = write_ads_project(tmp_path, users=50)
    # Whole days, so that most times are tied.
    events = pl.read_parquet(tmp_path / "events.parquet").with_columns(pl.col("time").dt.date())
    events.write_parquet(tmp_path / "events.parquet")
    expected = array_files(build_arrays(project))

    shuffled = events.sample(fraction=1, shuffle=True, seed=0).select(events.columns[::-1])
    parts = tmp_path / "a [b] 'c'"
    parts.mkdir()
    (parts / "_SUCCESS").touch()
    shuffled[:100].write_csv(parts / "one.csv", include_bom=True, line_terminator="\r\n")
    (parts / "two.csv.gz").write_bytes(gzip.compress(shuffled[100:300].write_csv().encode()))
    shuffled[300:].write_parquet(parts / "three.parquet")
    for path in (parts, parts / "[ot]*"):
        assert array_files(build_arrays(project, f'events.path="{path}"')) == expected


def test_numbers_are_signed_logs_and_gaps_are_derived(tmp_path):
    rows = "a,2024-01-01,-9\na,2024-01-01 00:00:00.5,0\na,2024-01-02,true\n"
    rows += "b,2024-01-03,\nb,2024-01-03,NaN\n"
    data = Arrays.open(small(tmp_path, rows))
    values = [-math.log(10), 0, math.log(2), np.nan, np.nan]
    np.testing.assert_allclose(unscaled(data, 0)[:5], values, atol=1e-5)
    gaps = np.log1p([np.nan, 0.5, 86_399.5, np.nan, 0])
    np.testing.assert_allclose(unscaled(data, 1)[:5], gaps, atol=1e-5)


def test_times_are_utc_unless_they_or_the_project_say_otherwise(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    rows = "a,2024-01-01T12:00:00+02:00,1\nb,2024-01-01 12:00:00 America/New_York,1\n"
    rows += "c,2024-01-01 12:00,1\nd,2024-01-01T12:00:00Z,1\n"
    hours = {"UTC": [10, 17, 12, 12], "Europe/Berlin": [10, 17, 11, 12]}
    for zone, expected in hours.items():
        times = Arrays.open(small(tmp_path, rows, timezone=zone)).times
        assert times[:4].tolist() == [micros(2024, 1, 1, hour) for hour in expected]


@pytest.mark.parametrize(
    ("settings", "days"),
    [
        ({"as_of": "2024-01-05"}, [1, 3]),
        ({"as_of": "2024-01-05T00:00:01"}, [1, 3, 5]),
        ({"as_of": "2024-01-05T00:00:01", "timezone": "Europe/Berlin"}, [1, 3]),
        ({"as_of": "2024-01-04", "lookback": "3d"}, [1, 3]),
        ({"lookback": "4d"}, [5, 9]),
        ({"as_of": "today"}, [1, 3, 5, 9]),
    ],
)
def test_the_window(tmp_path, settings, days):
    folder = small(
        tmp_path, "".join(f"a,2024-01-0{d}T00:00:00Z,1\n" for d in (1, 3, 5, 9)), **settings
    )
    data = Arrays.open(folder)
    past = HistoryWindow.final(data, np.arange(1))
    assert past.times.tolist() == [micros(2024, 1, day) for day in days]
    assert Profile.read(folder / "profile.json").outside_window == 4 - len(days)


def test_no_value_of_the_user_takes_a_reserved_code(tmp_path):
    values = ["", '""', "NA", "null", "[MASK]", "0"]
    rows = "".join(
        f"{user},2024-01-01,{value}\n" for user, value in zip("abcdef", values, strict=True)
    )
    codes = Arrays.open(small(tmp_path, rows, "categorical")).events.codes[:6, 0]
    assert codes[0] == MISSING
    assert len(set(codes)) == 6 and codes[1:].min() >= RESERVED


def test_text_is_a_bag_of_words_and_rare_words_are_unknown(tmp_path):
    rows = 'a,2024-01-01,"Red, RED shoes"\nb,2024-01-01,?!\nc,2024-01-01,\n'
    rows += "".join(f"u{i},2024-01-01,red\n" for i in range(400))
    folder = small(tmp_path, rows, "text")
    table = Arrays.open(folder).events
    red = RESERVED + Vocabularies.read(folder / "vocabularies.json").events[0].index("red")
    bags = [table.bags[0].take(table.codes[[row], 0]).words.tolist() for row in range(3)]
    assert bags == [[red, red, UNKNOWN], [], [MISSING]]


@pytest.mark.parametrize(
    ("static_ids", "expected"),
    [
        (["7", "8"], pa.array([1, 2, 7, 8, 2**53 + 1])),
        (["7", "007"], pa.array(["007", "1", "2", "7", str(2**53 + 1)])),
    ],
)
def test_ids_match_by_text_and_keep_their_type(tmp_path, static_ids, expected):
    events = pl.DataFrame({"user_id": [7, 1, 2, 2**53 + 1], "time": datetime(2024, 1, 1)})
    events.write_parquet(tmp_path / "events.parquet")
    files = {"users.csv": "user_id,tier\n" + "".join(f"{id_},t{id_}\n" for id_ in static_ids)}
    users = {"path": "users.csv", "features": {"tier": "categorical"}}
    folder = build_arrays(write_project(tmp_path, files, events={"path": "*.parquet"}, users=users))
    assert original_ids(folder) == expected
    data, seven = Arrays.open(folder), [str(id_) for id_ in expected.to_pylist()].index("7")
    assert data.lengths[seven] == 1 and data.static.codes[seven, 0] >= RESERVED
    assert (data.lengths == 0).sum() == 1 and (data.static.codes == MISSING).sum() == 3
    assert len(Profile.read(folder / "profile.json").warnings) == 2


def test_a_column_name_is_never_sql(tmp_path):
    name = "a\"; drop table source; --'"
    table = pl.DataFrame({"id": list("abcd"), "user_id": datetime(2024, 1, 1), name: "'); x"})
    table.write_parquet(tmp_path / "e.parquet")
    table.write_csv(tmp_path / "e.csv")
    events = {"path": "e.*", "user": "id", "time": "user_id", "features": {name: "categorical"}}
    folder = build_arrays(write_project(tmp_path, {}, events=events))
    assert Vocabularies.read(folder / "vocabularies.json").events == [["'); x"]]


@pytest.mark.parametrize(
    "overrides",
    [
        ["events.features={}"],
        ["events.features={price: numeric}", "users.features={devices: numeric}"],
        ["events.features={query: text}", "users.features={email_domain: text}"],
        ["as_of=2024-03-09"],  # some users have no events yet
    ],
)
def test_unusual_schemas_train_and_embed(tmp_path, overrides):
    project = write_ads_project(tmp_path, users=12)
    data = Arrays.open(build_arrays(project, "bots=null", "labels=null", *overrides))
    for name in names_of("ads"):
        work = pretraining(data, recipe_for(data, name, size="tiny", steps=2), Ranks())
        train(work, Ranks(), tmp_path / f"{name}.pt", lambda _: None)
        save_file(work.model.state_dict(), tmp_path / name)
        vectors = model_named(name).trained_embedder(data, work.recipe, tmp_path / name, Ranks())(
            np.arange(12)
        )
        assert vectors.shape == (12, work.recipe.output) and vectors.isfinite().all()
