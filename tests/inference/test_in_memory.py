"""Small frames are embedded in memory, with the results that they would give as files."""

import copy
import json
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import STORED, pipeline_of, write_project

import seqtab
from seqtab.inference import events as usual
from seqtab.inference import in_memory
from seqtab.service.answering import answer

TEXTS = ["", "a  b", "Ünï", "NA", "true", "7", "İstanbul ΟΔΟΣ", "x.00", "[MASK]"]
UNTIDY = [" pad", "True", "7.0", "e\u0301", "a\xa0b", "\t", "it's \0 \U0001f600 "]


@pytest.fixture(scope="module")
def frames():
    events, users = (
        pl.read_csv(STORED / f"{n}.csv", try_parse_dates=True) for n in ("events", "users")
    )
    photos = pl.col("photo").str.json_decode(pl.List(pl.Float64))
    return events, users.with_columns(photos)


def loaded(name, tmp_path, **inputs):
    stored = STORED.with_name("format-2") if name == "questions" else STORED
    folder = shutil.copytree(stored / name / "model", tmp_path / "model")
    described = json.loads((folder / "model.json").read_text())
    described["inputs"] |= inputs
    (folder / "model.json").write_text(json.dumps(described))
    return seqtab.load(folder)


def both_ways(model, monkeypatch, *arguments, method="embed", **options):
    """Check that both paths agree, and tell whether the frames took the one in memory."""
    results, ingests, ingested = [], [], usual.stages.ingest_all
    with monkeypatch.context() as patch:
        patch.setattr(usual.stages, "ingest_all", lambda *a: ingests.append(1) or ingested(*a))
        for most in (in_memory.MAX_ROWS, 0):
            patch.setattr(in_memory, "MAX_ROWS", most)
            with warnings.catch_warnings(record=True, action="always") as said:
                table = getattr(model, method)(*arguments, **options)
            results.append((table, [str(each.message) for each in said]))
    assert_frame_equal(results[0][0], results[1][0], check_exact=True)
    assert results[0][1] == results[1][1]
    return len(ingests) == 1


def shaken(frame, rng, texts):
    """With odd and missing values, in another order."""

    def odd(column):
        values = (
            texts if column.dtype == pl.String else [0, -1] if column.dtype.is_numeric() else []
        )
        cells = [
            [None, *values][rng.integers(len(values) + 1)] if rng.random() < 0.3 else c
            for c in column
        ]
        return pl.Series(column.name, cells, column.dtype, strict=False)

    features = [odd(column) for column in frame if column.name not in ("user_id", "time")]
    return frame.with_columns(features).sample(
        fraction=0.8, shuffle=True, seed=int(rng.integers(99))
    )


@pytest.mark.parametrize("seed", range(6))
def test_frames_in_memory_give_the_same_bytes_as_files(frames, tmp_path, monkeypatch, seed):
    rng, name = np.random.default_rng(seed), ["seqtab", "sequence-tab-mlm"][seed % 2]
    model = loaded(name, tmp_path, lookback_seconds=[None, 86_400 * 5, 86_400 * 20][seed % 3])
    events, users = (shaken(frame, rng, TEXTS) for frame in frames)
    time = pl.col("time").dt.truncate("1d").dt.cast_time_unit(["us", "ns", "ms"][seed % 3])
    events = events.with_columns(time.dt.replace_time_zone("Asia/Tokyo") if seed > 3 else time)
    if seed in (1, 2):
        events, users = (
            f.with_columns(pl.format("é{}", "user_id").alias("user_id")) for f in (events, users)
        )
    assert both_ways(model, monkeypatch, events, users, str(events["time"].median()))


def test_text_is_tidied_as_in_files(frames, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    events, users = (shaken(frame, rng, [*UNTIDY, " search", "plus\n"]) for frame in frames)
    assert both_ways(loaded("seqtab", tmp_path), monkeypatch, events, users)


TIME, PRICE = pl.col("time"), pl.col("price")
NULLS = {"nulls": {"events": ["search", "-999", "?"], "users": ["plus"]}}
# The first events fall on both nights on which the clocks changed in Berlin.
CHANGES = pl.Series([datetime(2023, 10, 29, 2, 30), datetime(2024, 3, 31, 2, 30)])
AT_CHANGES = (
    pl.when(pl.int_range(pl.len()) < 2).then(CHANGES.extend_constant(None, 58)).otherwise(TIME)
)
BERLIN = {"timezone": "Europe/Berlin"}


def sometimes(value, column):
    return pl.when(pl.int_range(pl.len()) % 3 == 0).then(value).otherwise(column)


# The model's settings, and new columns for the events.
SPELLINGS = {
    "ISO text": ({}, {"time": TIME.dt.to_string("%FT%T%.f"), "price": PRICE.cast(pl.String)}),
    "offsets": (
        BERLIN,
        {"time": sometimes(TIME.dt.to_string("%FT%T-04:00"), TIME.dt.to_string("%F %R"))},
    ),
    "local text": (BERLIN, {"time": AT_CHANGES.dt.to_string("%FT%T")}),
    "local times": (BERLIN, {"time": AT_CHANGES}),
    "local dates": (BERLIN, {"time": TIME.dt.date()}),
    "seconds": (BERLIN, {"time": TIME.dt.epoch("us") / 1e6}),
    "milliseconds": ({}, {"time": TIME.dt.epoch("ms").cast(pl.String)}),
    "nanoseconds": ({}, {"time": TIME.dt.epoch("ns") + 999}),
    "clock": (BERLIN | {"clock": "at"}, {"time": TIME.dt.date(), "at": TIME.dt.time()}),
    "words for numbers": ({}, {"price": sometimes(pl.lit(" NA"), pl.lit("yes"))}),
    "floats for categories": ({}, {"placement": sometimes(7.0, PRICE)}),
    "nulls": (NULLS, {"price": sometimes(-999, PRICE.cast(pl.Int64))}),
    "nulls in text": (NULLS, {"price": sometimes(pl.lit("?"), PRICE.cast(pl.String))}),
    "nothing but nulls": ({}, {"price": None, "query": None}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_zones_clocks_and_nulls_are_read_as_in_files(frames, tmp_path, monkeypatch, spelling):
    inputs, columns = SPELLINGS[spelling]
    events, users = frames[0][:60].with_columns(**columns), frames[1]
    if "text" in spelling:
        users = pl.read_csv(STORED / "users.csv")
    assert both_ways(loaded("seqtab", tmp_path, **inputs), monkeypatch, events, users, "2024-04-02")


def test_values_whose_meaning_depends_on_others_are_left_to_the_reader(
    frames, tmp_path, monkeypatch
):
    model, events = loaded("seqtab", tmp_path), frames[0][:60]
    commas = PRICE.cast(pl.String).str.replace(".", ",", literal=True)
    for changed in (commas, TIME.dt.to_string("%d.%m.%Y")):
        assert not both_ways(model, monkeypatch, events.with_columns(changed), frames[1])


@pytest.mark.parametrize("id_", ["", " ", "NULL", "undefined"])
def test_an_id_that_stands_for_no_user_is_named(frames, tmp_path, id_):
    events, users = (frame[:1].with_columns(user_id=pl.lit(id_)) for frame in frames)
    with pytest.raises(seqtab.InputError, match="expected an id"):
        loaded("seqtab", tmp_path).embed(events, users)


def test_threads_share_the_rules_and_a_model_can_still_be_copied(frames, tmp_path):
    model, (events, users) = loaded("seqtab", tmp_path), frames

    def embed(spaces):
        return model.embed(events.with_columns(pl.col("query") + " " * spaces), users)

    with ThreadPoolExecutor(4) as pool:
        plain, *padded = pool.map(embed, range(8))
    for each in (*padded, copy.deepcopy(model).embed(events, users)):
        assert_frame_equal(each, plain, check_exact=True)


def test_mistakes_are_still_named(frames, tmp_path):
    model, (events, users) = loaded("seqtab", tmp_path), frames
    mistakes = {
        "duplicate user": (events, pl.concat([users, users[:1]])),
        "expected a finite number": (events.with_columns(price=np.inf), users),
        "at or after the `as_of` of training": (
            events.with_columns(pl.col("time").dt.offset_by("1y")),
            users,
        ),
    }
    for words, tables in mistakes.items():
        with pytest.raises(seqtab.InputError, match=words):
            model.embed(*tables)


def test_odd_frames_are_read_or_named(frames, tmp_path, monkeypatch):
    model, (events, users) = loaded("seqtab", tmp_path), frames
    expected = model.embed(events, users)
    objects = [
        pl.Series(name, events[name].to_list(), pl.Object) for name in ("user_id", "placement")
    ]
    unused = events.to_pandas().assign(note=[1, "a", {}, *[None] * (len(events) - 3)])
    for odd in (events.with_columns(objects), events.cast({"placement": pl.Categorical}), unused):
        assert_frame_equal(model.embed(odd, users), expected, check_exact=True)
        assert both_ways(model, monkeypatch, odd, users)
    with pytest.raises(seqtab.InputError, match="users: expected a table, got Series"):
        model.embed(events, users.to_pandas().iloc[0])
    with pytest.raises(seqtab.InputError, match="events, column 'price': cannot be read"):
        model.embed(unused.astype({"price": "Sparse[float]"}), users)


def test_absent_features_and_attributes_are_warned_of_alike(frames, tmp_path, monkeypatch):
    model, events = loaded("questions", tmp_path), frames[0][:60].drop("price")
    assert both_ways(model, monkeypatch, events, method="score")


@pytest.mark.filterwarnings("ignore:Histories differ")
def test_a_user_without_events_is_described_as_among_others(frames, tmp_path):
    model, (events, users) = loaded("questions", tmp_path), frames
    others = events.filter(pl.col("user_id") != users["user_id"][0])
    among = model.score(others, users).join(users[:1, ["user_id"]], "user_id")
    with pytest.warns(seqtab.InputWarning, match="There are no events"):
        alone = model.score(events.clear(), users).join(users[:1, ["user_id"]], "user_id")
    assert_frame_equal(alone, among, abs_tol=1e-5)


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    """A model with two event tables, chained lookups, two id columns and hidden events."""
    folder, rng = tmp_path_factory.mktemp("merged"), np.random.default_rng(0)

    def events(count, **columns):
        agents = rng.choice(["a|b", "a\\", "", "Firefox/1.0"], count)
        times = np.datetime64("2024-03-01", "us") + rng.integers(0, 40, count) * 43_200_000_000
        ids = {"shop": rng.integers(1, 9, count), "agent": agents, "time": times}
        return pl.DataFrame(ids | {name: rng.choice(of, count) for name, of in columns.items()})

    tables = {
        "orders": events(300, sku=["1", "2", "é", "new", "", "ÿ"], price=[1.5, 2.0, np.nan]),
        "visits": events(200, sku=["1", "2"], page=["home", "help"]),
        "products": pl.DataFrame({"sku": ["é", "2", "1"], "brand": ["x", None, "z"], "price": 3}),
        "brands": pl.DataFrame({"brand": ["x", "y"], "since": datetime(2030, 1, 1)}),
    }
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")

    def section(name, features, **more):
        return {"path": f"{name}.parquet", "features": features, **more}

    lookups = [
        section("products", {"brand": "categorical", "price": "numeric"}, key="sku"),
        section("brands", {"since": "datetime"}, key="brand"),
    ]
    features = {"sku": "categorical", "price": "numeric"}
    project = write_project(
        folder,
        {},
        events=section("orders", features, user=["shop", "agent"], lookups=lookups),
        more_events={"visits": section("visits", {"sku": "categorical", "page": "categorical"})},
        as_of="2024-04-01",
        bots={"humans": {"where": "shop < '4' AND brand = 'x'"}},
        train={"size": "tiny", "steps": 1, "batch": 8},
    )
    model = seqtab.load(pipeline_of(project).bundle("seqtab").folder / "model")
    return model, tables["orders"].filter(pl.col("shop") < 3), tables["visits"].filter(shop=2)


@pytest.mark.parametrize("change", ["none", "no visits", "a column less", "ids as text"])
def test_tables_lookups_and_id_columns_are_joined_as_in_files(merged, monkeypatch, change):
    model, orders, visits = merged
    visits = {"no visits": visits.clear(), "a column less": visits.drop("sku")}.get(change, visits)
    if change == "ids as text":
        visits = visits.with_columns(shop=pl.lit("02"))
        orders = orders.filter(shop=1)
    options = {"more": {"visits": visits}, "method": "score" if change == "none" else "embed"}
    assert both_ways(model, monkeypatch, orders, None, "2024-03-15", **options)


@pytest.mark.filterwarnings("ignore::seqtab.InputWarning")
def test_a_request_may_have_further_tables(merged):
    model, orders, visits = merged
    body = {"events": json.loads(orders.write_json())}
    with pytest.raises(seqtab.InputError, match=r"table 'visits'\. Send its rows in `more`"):
        answer(model, json.dumps(body).encode(), scores=False)
    body["more"] = {"visits": json.loads(visits.write_json())}
    expected = model.embed(orders, more={"visits": visits})
    assert answer(model, json.dumps(body).encode(), scores=False).rows == expected.to_dicts()
