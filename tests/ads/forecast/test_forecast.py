"""The recipe `seqtab`: its aggregates, its cuts, and what may reach its embedding."""

import dataclasses
from typing import get_args

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from support import STORED, build_arrays, embedder_for, pretraining, recipe_for, write_project

import seqtab
from seqtab.ads.features.aggregates import aggregate
from seqtab.ads.features.histories import HistoryWindow
from seqtab.ads.features.horizons import horizons_of
from seqtab.ads.features.value_counts import ValueCounts
from seqtab.ads.forecast.model import ForecastEmbedder, ForecastPretraining
from seqtab.data.encode.arrays import Arrays
from seqtab.demo import write_ads_project
from seqtab.evaluate.linear import linear_predictor
from seqtab.pipeline.ads import AdsPipeline
from seqtab.pipeline.runner import Runner
from seqtab.project.loading import load_project
from seqtab.schemas.features import SECOND, UNKNOWN
from seqtab.schemas.recipes import Part
from seqtab.train.loop import train
from seqtab.train.ranks import Ranks

USERS = np.arange(120)


def forecasting(data, **settings):
    return ForecastPretraining(data, recipe_for(data, size="tiny", **settings), Ranks())


def embeddings(work, data, users=USERS):
    with torch.no_grad():
        return ForecastEmbedder(work.model.eval(), data, work.recipe, Ranks())(users)


def test_aggregates_agree_with_a_direct_computation(arrays):
    data, product = Arrays.open(arrays), pl.col("product")
    seconds = pl.col("time").dt.epoch("us") / SECOND
    direct = {
        "events": pl.len(),
        "active days": pl.col("time").dt.date().n_unique(),
        "seconds since the last event": data.clock.as_of / SECOND - seconds.max(),
        "last gap in seconds": seconds.diff().last(),
        "irregularity of gaps": seconds.diff().log().std(0),
        "total price": pl.col("price").sum(),
        "first price": pl.col("price").first(),
        "distinct values of product": product.n_unique(),
        "entropy of product": product.unique_counts().entropy(),
        "share of the commonest product": product.unique_counts().max() / pl.len(),
        "share of product repeating the previous event's": (product.diff() == 0).sum() / pl.len(),
        "users sharing the last product": pl.col("users").last(),
        "length of query": pl.col("query").str.len_chars().mean(),
    }
    events = pl.read_parquet(arrays.parents[1] / "events.parquet").sort("time")
    events = events.with_columns(users=pl.col("user_id").n_unique().over(product).clip(0, 101))
    expected = events.group_by("user_id").agg(**direct).sort("user_id")
    names, values = aggregate(HistoryWindow.final(data, USERS), [60, 600, 6000])
    for name in direct:
        found = values[:, names.index(name)]
        np.testing.assert_allclose(found, expected[name], rtol=2e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("as_of", ["2024-03-12", "null"])
def test_inputs_end_at_the_cut_and_targets_at_as_of(tmp_path, as_of):
    data = Arrays.open(
        build_arrays(write_ads_project(tmp_path, 120), f"as_of={as_of}", "bots=null")
    )
    work = forecasting(data)
    past, batch = work.batcher.training_window(USERS, 3), work.batcher.batch(USERS, 3)
    assert (past.times < past.moments[past.owners]).all()
    later = np.setdiff1d(np.arange(len(data.times)), past.events)
    assert 0.03 < len(later) / len(data.times) < 0.7

    # Whatever happens after the cut, the embedding is the same.
    changed = {name: np.array(getattr(data.events, name)) for name in ("codes", "numbers", "seen")}
    for array in changed.values():
        array[later] = 1
    other = dataclasses.replace(data, events=dataclasses.replace(data.events, **changed))
    theirs = type(work.batcher)(other, work.recipe, Ranks()).batch(USERS, 3)
    assert torch.equal(work.model.embed(batch.inputs), work.model.embed(theirs.inputs))
    assert not torch.equal(batch.future.values, theirs.future.values)

    for user in USERS:
        times, now = data.times[data.offsets[user] : data.offsets[user + 1]], past.moments[user]
        ends = now + (np.array(work.recipe.forecast.horizons) * SECOND).astype(int)
        counts = [((now <= times) & (times < end)).sum() for end in ends]
        assert batch.future.events[user].tolist() == counts
        assert (batch.future.observed[user] == 1).tolist() == (ends <= data.clock.end).tolist()


def test_a_horizon_past_as_of_costs_nothing(arrays):
    work = forecasting(Arrays.open(arrays))
    future = work.batcher.batch(USERS, 0).future
    unseen = future.observed < 1
    other = future._replace(events=future.events + 5 * unseen, visits=future.visits + 5 * unseen)
    embedding = torch.randn(120, work.recipe.forecast.learned)
    assert unseen.any() and work.model.future(embedding, future) == work.model.future(
        embedding, other
    )


def test_events_before_the_window_reach_the_embedding_and_the_batch_does_not(arrays):
    data = Arrays.open(arrays)
    work = forecasting(data, max_events=2)
    together = embeddings(work, data)
    alone = torch.cat([embeddings(work, data, USERS[user : user + 1]) for user in range(5)])
    torch.testing.assert_close(alone, together[:5], atol=1e-4, rtol=1e-4)
    numbers = np.array(data.events.numbers)
    numbers[0, 0] += 2
    other = dataclasses.replace(data, events=dataclasses.replace(data.events, numbers=numbers))
    moved = (embeddings(work, other) - together).abs().amax(1) > 1e-3
    assert moved.tolist() == [True] + [False] * 119


def test_the_validation_loss_picks_the_weights(arrays, tmp_path):
    work = forecasting(Arrays.open(arrays), steps=16)
    seen = {}

    def tell(point):
        if point.split == "validation":
            seen[point.step] = work.model.output.weight.clone()
        elif point.step == 9:  # spoils all later validations
            work.model.output.bias.data += 30

    record = train(work, Ranks(), tmp_path / "checkpoint", tell)
    assert record.kept_step <= 8 and torch.equal(work.model.output.weight, seen[record.kept_step])
    assert record.validations[-1]["total"] < record.validations[0]["total"]


@pytest.mark.parametrize("part", get_args(Part))
def test_leaving_a_part_out_changes_the_model_and_every_parameter_still_learns(arrays, part):
    data = Arrays.open(arrays)
    whole, work = forecasting(data), forecasting(data, without=[part])
    terms = work.model(work.training_batch(0))
    sum(term.total for term in terms).backward()
    assert all(parameter.grad is not None for parameter in work.model.parameters())
    assert ("masked" in [term.name for term in terms]) == (part not in ("masking", "events"))
    assert embeddings(work, data).shape == embeddings(whole, data).shape
    assert not torch.equal(embeddings(work, data), embeddings(whole, data))


def test_a_recent_value_counts_for_more_than_an_old_one(tmp_path):
    rows = "".join(
        f"{user},2024-{month:02}-01,{'tea' if month == user % 6 + 1 else 'milk'}\n"
        for user in range(60)
        for month in range(1, 7)
    )
    events = {"path": "e.csv", "features": {"item": "categorical"}}
    project = write_project(tmp_path, {"e.csv": f"user_id,time,item\n{rows}"}, events=events)
    data = Arrays.open(build_arrays(project))
    past = HistoryWindow.final(data, np.arange(60))
    counts = ValueCounts(data.layout.events, 2).features(past, horizons_of(data))
    tea = data.events.codes[:, 0].max()  # the rarer value
    months = past.sum((data.events.codes[past.events, 0] == tea) * -past.ages)
    assert spearmanr(counts[:, tea], months).statistic > 0.99


@pytest.mark.filterwarnings("ignore::seqtab.InputWarning")
def test_training_continues_from_a_model_of_format_1(tmp_path):
    start = STORED / "seqtab/model"
    settings = f"start_from={start}", "models=[seqtab]", "recipe={}", "train={steps: 4}"
    project = load_project(STORED / "ads.yaml", (*settings, "train.learning_rate=1e-6"))
    folder = AdsPipeline(Runner(tmp_path), project).bundle("seqtab").folder / "model"
    tables = STORED / "events.csv", STORED / "users.csv"
    before, after = (
        seqtab.load(each).embed(*tables)["embedding"].to_numpy() for each in (start, folder)
    )
    assert 0 < np.abs(after - before).max() < np.abs(before).max() / 100


def test_the_untrained_model_is_the_trained_one_at_step_0(arrays):
    data = Arrays.open(arrays)
    trained = forecasting(data)
    blank = trained.recipe.optimisation.model_copy(update={"steps": 0})
    untrained = ForecastPretraining(
        data, trained.recipe.model_copy(update={"optimisation": blank}), Ranks()
    )
    assert torch.equal(embeddings(untrained, data), embeddings(trained, data))


def test_the_unknown_entry_is_trained_where_no_value_is_rare(arrays):
    data = Arrays.open(arrays)
    column = data.layout.events.names.index("placement")
    assert not (data.events.codes[:, column] == UNKNOWN).any()
    work = forecasting(data, without=["masking"])
    sum(term.total for term in work.model(work.training_batch(0))).backward()
    assert work.model.events.fields.symbols[column].table.grad[UNKNOWN].any()


def test_the_order_of_events_reaches_a_linear_probe(tmp_path):
    data = Arrays.open(build_arrays(write_ads_project(tmp_path, 400)))
    label = pl.read_parquet(tmp_path / "labels.parquet").sort("user_id")["came_back"].to_numpy()
    vectors = embeddings(forecasting(data), data, np.arange(400)).numpy()
    scores = linear_predictor(vectors[:250], label[:250], False)(vectors[250:])
    assert roc_auc_score(label[250:], scores) > 0.75


@pytest.mark.parametrize("name", ["seqtab", "sequence-mlm"])
def test_a_transformer_reads_2048_events(tmp_path, name):
    rows = "".join(
        f"{u},{1_700_000_000 + i},{i % 7}\n" for u in range(4) for i in range(2100 >> 3 * u)
    )
    events = {"path": "e.csv", "features": {"v": "categorical"}}
    project = write_project(tmp_path, {"e.csv": f"user_id,time,v\n{rows}"}, events=events)
    data = Arrays.open(build_arrays(project))
    work = pretraining(data, recipe_for(data, name, size="tiny", max_events=2048), Ranks())
    embedder_for(work.model, data, work.recipe, Ranks())(np.arange(4)).sum().backward()
    positions = work.model.events.positions if name == "seqtab" else work.model.positions
    assert positions.grad.any(1).sum() >= 2048
