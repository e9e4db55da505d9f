"""From files: a row knows nothing from its moment on, and nothing of having been in training."""

import dataclasses
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import build_arrays, pipeline_of, write_project
from torch.utils._pytree import tree_leaves

from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.forecast.batches import ForecastBatcher
from seqtab.data.encode import popularity
from seqtab.data.encode.arrays import Arrays, Rows
from seqtab.data.model_folder import SavedModel
from seqtab.train.ranks import Ranks

START, USERS = datetime(2024, 1, 1, tzinfo=UTC), np.arange(40)
MIDDLE, AS_OF = START + timedelta(20), START + timedelta(40)
FEATURES = {"item": "categorical", "note": "text", "price": "numeric", "made": "datetime"}


def log(seed, users=USERS):
    """Sixty days of events. Times are whole days, so that many users tie."""
    rng, count = np.random.default_rng(seed), 30 * len(users)
    items = rng.zipf(1.3, count) % 500
    return pl.DataFrame(
        {
            "user_id": [f"u{user:02}" for user in users.repeat(30)],
            "time": [START + timedelta(int(day)) for day in rng.integers(60, size=count)],
            "item": items,
            "note": [f"word{item % 7} word{item % 11}" for item in items],
            "price": rng.exponential(size=count),
            "made": [START - timedelta(int(day)) for day in rng.integers(99, size=count)],
        }
    )


def rewritten_from(moment):
    """The log in which all events from `moment` on are others, and those of new users too."""
    later = log(1, np.arange(60)).filter(pl.col("time") >= moment)
    return pl.concat([log(0).filter(pl.col("time") < moment), later])


def project_of(folder, events, **settings):
    folder.mkdir()
    events.write_parquet(folder / "e.parquet")
    section, quick = {"path": "e.parquet", "features": FEATURES}, {"steps": 1}
    return write_project(folder, {}, events=section, train=quick, **{"as_of": AS_OF} | settings)


def arrays_of(folder, events, **settings):
    return Arrays.open(build_arrays(project_of(folder, events, **settings)))


def trained(folder, events, **settings):
    """Return a model's folder and the arrays that it was trained on."""
    pipeline = pipeline_of(project_of(folder, events, **settings))
    return pipeline.bundle("seqtab").folder / "model", Arrays.open(pipeline.encode().folder)


def rows_at(moment, users=USERS):
    return Rows(users, np.full(len(users), int(moment.timestamp() * 1e6)))


def inputs(model, arrays, rows):
    """All that the network is given, with each text as its words and not as its number."""
    given = ForecastBatcher(arrays, SavedModel.open(model).description.recipe, Ranks()).inputs(rows)
    item, note = given.tokens.events.symbols
    words = [note.words[note.bag_offsets[bag] : note.bag_offsets[bag + 1]] for bag in note.bag_of]
    fields = given.tokens.events._replace(symbols=[item.codes, words])
    parts = tree_leaves(given._replace(tokens=given.tokens._replace(events=fields)))
    return [np.asarray(part).tobytes() for part in parts if part is not None]


def test_events_from_as_of_on_change_no_input(tmp_path):
    model, arrays = trained(tmp_path / "a", log(0))
    expected = inputs(model, arrays, rows_at(AS_OF))
    assert (
        inputs(model, arrays_of(tmp_path / "b", rewritten_from(AS_OF)), rows_at(AS_OF)) == expected
    )
    earlier = arrays_of(tmp_path / "c", rewritten_from(AS_OF - timedelta(1)))
    assert inputs(model, earlier, rows_at(AS_OF)) != expected


@pytest.mark.parametrize("lookback", [None, "10d"])
def test_events_from_an_earlier_moment_on_change_no_input(tmp_path, lookback):
    """Vocabularies and scalers are part of the model, and stay. Popularity is counted again."""
    model, arrays = trained(tmp_path / "a", log(0), lookback=lookback)
    events, settings = rewritten_from(MIDDLE), {"lookback": lookback}
    other = arrays_of(tmp_path / "b", events, start_from=str(model), **settings)
    counted = arrays_of(tmp_path / "c", events, **settings).events
    parts = {name: getattr(counted, name) for name in ("popular", "ties", "popularity")}
    other = dataclasses.replace(other, events=dataclasses.replace(other.events, **parts))
    assert inputs(model, other, rows_at(MIDDLE)) == inputs(model, arrays, rows_at(MIDDLE))
    day_later = rows_at(MIDDLE + timedelta(1))
    assert inputs(model, other, day_later) != inputs(model, arrays, day_later)


@pytest.mark.parametrize("as_of", [AS_OF, None])
def test_a_user_in_training_is_described_as_it_would_be_if_it_were_new(tmp_path, as_of):
    model, arrays = trained(tmp_path / "all", log(0), as_of=as_of)
    without, _ = trained(tmp_path / "rest", log(0).remove(user_id="u00"), as_of=as_of)
    few, first = log(0).filter(pl.col("user_id") < "u04"), USERS[:1]

    # The same events under another id are given to the model that was trained on them.
    renamed = few.with_columns(user_id="new " + pl.col("user_id"))
    copy = arrays_of(tmp_path / "copy", renamed, as_of=as_of, start_from=str(model))
    assert inputs(model, copy, copy.final_rows(first)) == inputs(
        model, arrays, arrays.final_rows(first)
    )

    # A model that never saw the user counts the same other users.
    new = arrays_of(tmp_path / "new", few, as_of=as_of, start_from=str(without))
    in_training = HistoryWindow.final(arrays, first).popularity
    np.testing.assert_array_equal(HistoryWindow.final(new, first).popularity, in_training)
    assert (in_training == 0).any() and (in_training > 2).any()


@pytest.mark.parametrize("limit", [3, 100])
def test_popularity_agrees_with_a_direct_count(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(popularity, "MAX_USERS", limit)
    events = log(0).filter(pl.col("time") < MIDDLE)
    firsts = events.group_by("user_id", "item").agg(pl.col("time").min())
    others = pl.len().over("item") - pl.len().over("item", "time")
    counts = firsts.select("user_id", "item", others=others.clip(upper_bound=limit))
    expected = events.join(counts, ["user_id", "item"]).group_by("user_id").agg(pl.sum("others"))
    past = HistoryWindow.of(arrays_of(tmp_path / "a", log(0)), rows_at(MIDDLE))
    found = past.sum(np.expm1(past.popularity[:, 0].astype(float)).round())
    assert found.tolist() == expected.sort("user_id")["others"].to_list()
