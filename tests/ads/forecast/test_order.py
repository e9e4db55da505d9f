"""What training adds: a label that only the order of events decides."""

import numpy as np
import polars as pl
import pytest
import torch
from support import build_tables, embedder_for, pretraining, recipe_for

from seqtab.data.encode.arrays import Arrays
from seqtab.data.encode.stage import encode
from seqtab.data.prepare.labels import read_labels
from seqtab.data.prepare.samples import sample_of
from seqtab.evaluate.baselines.inputs import model_inputs
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.evaluate.folds import held_out, score
from seqtab.evaluate.linear import linear_predictor
from seqtab.train.loop import train
from seqtab.train.ranks import Ranks

USERS, DAY = 800, 86_400


def visits(rng):
    """Every visit has one error and one success, each somewhere between page views.

    After an error that follows the success, a user stays away for longer. The label is the order
    in the last visit, which everyone pays at the same time. Both orders have the same events,
    gaps and pairs of neighbours, so that no count can tell them apart.
    """
    for user in range(USERS):
        start, ends_well = 30 * DAY - 60, rng.random(6) < 0.5
        for visit, well in enumerate(ends_well):  # from the last to the first
            start -= int(visit and rng.uniform(0.8, 1.2) * (DAY if well else 5 * DAY))
            kinds, first = ["view"] * 12, rng.integers(1, 5)
            second = rng.integers(first + 2, 8)
            kinds[first], kinds[second] = ("error", "success") if well else ("success", "error")
            for step, kind in enumerate(kinds):
                yield user, 1_700_000_000 + start + step, kind, int(ends_well[0])


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder, columns = tmp_path_factory.mktemp("order"), ["user_id", "time", "kind", "label"]
    events = pl.DataFrame(visits(np.random.default_rng(0)), columns, orient="row")
    events.write_parquet(folder / "e.parquet")
    events.select("user_id", "label").unique().write_parquet(folder / "l.parquet")
    (folder / "p.yaml").write_text(
        "{flow: ads, events: {path: e.parquet, features: {kind: categorical}},"
        " labels: {path: l.parquet}, as_of: '2023-12-14T22:13:20'}"
    )
    tables, arrays = build_tables(folder / "p.yaml")
    encode(tables.events, None, arrays)
    return arrays, read_labels(sample_of(arrays).ids, tables.labels, None)["label"]


def auc(fit, x, label):
    return score(held_out(fit, x, label), label).value


def test_aggregates_cannot_know_the_label(log):
    arrays, label = log
    assert auc(fit_trees, model_inputs(arrays, np.arange(USERS)).joined(), label) < 0.56


def test_the_trained_model_beats_itself_at_step_0(log, tmp_path):
    data, label = Arrays.open(log[0]), log[1]
    work = pretraining(data, recipe_for(data, "seqtab", size="tiny", steps=800, batch=64), Ranks())

    def probed():
        with torch.no_grad():
            vectors = embedder_for(work.model.eval(), data, work.recipe, Ranks())(np.arange(USERS))
        return auc(linear_predictor, vectors.numpy(), label)

    untrained = probed()
    train(work, Ranks(), tmp_path / "checkpoint", lambda _: None)
    trained = probed()
    assert trained > 0.9 and trained > untrained + 0.15
