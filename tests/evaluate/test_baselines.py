"""The baselines get the model's inputs, and are fitted with care."""

import numpy as np
import polars as pl
import pytest
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from support import build_tables, recipe_for, write_project

from seqtab.ads.forecast.model import ForecastPretraining
from seqtab.data.encode.arrays import Arrays
from seqtab.data.encode.stage import encode
from seqtab.demo import write_ads_project
from seqtab.evaluate import l2
from seqtab.evaluate.baselines import regression
from seqtab.evaluate.baselines.inputs import ModelInputs, model_inputs
from seqtab.evaluate.baselines.regression import Regression
from seqtab.evaluate.baselines.stage import baseline, leaks
from seqtab.evaluate.baselines.trees import fit_trees
from seqtab.schemas.results.ads import BaselineResult
from seqtab.train.ranks import Ranks


def encoded(project, *overrides):
    tables, folder = build_tables(project, *overrides)
    encode(tables.events, tables.users, folder)
    return folder, tables


def results(name, folder, tables):
    baseline(name, folder, tables, folder)
    return BaselineResult.read(folder / "baseline.json").labels


def test_the_baselines_get_the_very_inputs_of_the_default_model(arrays):
    data, users = Arrays.open(arrays), np.arange(120)
    work = ForecastPretraining(data, recipe_for(data), Ranks())
    theirs, ours = model_inputs(arrays, users), work.batcher.inputs(data.final_rows(users))
    tabular = torch.cat([ours.aggregates, ours.attributes], 1).numpy()
    np.testing.assert_array_equal(theirs.statistics[:, : tabular.shape[1]], tabular)
    np.testing.assert_array_equal(theirs.value_counts.toarray(), ours.value_counts)
    assert np.isin(data.events.numbers[data.offsets[1] - 1], theirs.statistics[0]).all()


@pytest.mark.parametrize("name", ["trees", "regression"])
def test_a_baseline_sees_a_value_far_beyond_the_commonest(tmp_path, name, few_trees):
    rng, users = np.random.default_rng(0), np.arange(400)
    items = rng.integers(100, size=(400, 40))
    items[:, 0] = np.where(label := users % 5 == 0, 100, 101 + users % 4)
    events = pl.DataFrame({"user_id": users.repeat(40), "item": items.ravel()})
    events.with_columns(time=1.7e9 + rng.integers(10**6, size=16_000)).write_csv(tmp_path / "e.csv")
    pl.DataFrame({"user_id": users, "label": label}).write_csv(tmp_path / "l.csv")
    section = {"path": "e.csv", "features": {"item": "categorical"}}
    project = write_project(tmp_path, {}, events=section, labels={"path": "l.csv"})
    assert results(name, *encoded(project))["label"].score.value > 0.95


@pytest.mark.usefixtures("few_trees")
def test_baselines_read_classes_numbers_and_the_users_own_features_and_a_leak_shows(tmp_path):
    project = write_ads_project(tmp_path, users=160)
    users = pl.read_parquet(tmp_path / "users.parquet")
    secret = np.random.default_rng(0).normal(size=160)
    users.select("user_id", "tier", secret=secret).write_csv(tmp_path / "l.csv")
    users.select("user_id", mine=secret).write_csv(tmp_path / "own.csv")
    labels = "labels={path: l.csv, columns: {tier: multiclass, secret: numeric}}"
    folder, tables = encoded(project, labels, "bots=null", "compare.path=own.csv")
    automatic, own = (results(name, folder, tables) for name in ("trees", "own-features"))
    assert automatic["tier"].score.value > 0.95 and own["tier"].score.value < 0.6
    assert own["secret"].metric == "R²"
    assert own["secret"].score.value > 0.8 > 0.1 > automatic["secret"].score.value
    assert "'tier=plus' follows from 'tier = plus' alone" in " ".join(leaks(folder, tables))


def test_trees_stop_early_on_noise_and_cope_with_constants():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1200, 20)), rng.integers(2, size=1200).astype(float)
    assert log_loss(y[1000:], expit(fit_trees(x[:1000], y[:1000])(x[1000:]))) < np.log(2) + 0.01
    assert np.ptp(fit_trees(x * 0, y)(x)) == 0
    big = 1e12 + 1e6 * x[:, 0]
    assert r2_score(big, fit_trees(x, big, numeric=True)(x)) > 0.9


def test_the_regression_is_scikit_learns_at_the_same_penalty(monkeypatch):
    monkeypatch.setattr(l2, "_PENALTIES", [30.0])
    monkeypatch.setattr(regression, "_SCALES_OF_COUNTS", [2])
    rng, rows = np.random.default_rng(0), np.arange(400)
    x, counts = rng.normal(size=(600, 5)).astype(np.float32), rng.random((600, 8)) < 0.3
    y = (x[:, 0] + 2 * counts[:, 0] + rng.normal(size=600) > 0.5).astype(float)
    ours = Regression(ModelInputs(x, sparse.csr_matrix(counts, dtype=np.float32)), 10**9)
    table = np.hstack([ours.statistics, 2 * counts])
    theirs = LogisticRegression(C=1 / 30, tol=1e-6, max_iter=1000).fit(table[rows], y[rows])
    found = ours.fit(rows, y[rows], False)(np.arange(600))
    np.testing.assert_allclose(found, theirs.decision_function(table), atol=0.03)


def test_the_regression_bends_predicts_numbers_and_keeps_to_its_memory():
    x = np.random.default_rng(0).normal(size=(600, 5)).astype(np.float32)
    inputs, rows = ModelInputs(x, sparse.csr_matrix((600, 0), dtype=np.float32)), np.arange(600)
    y = 1000 + 50 * np.abs(x[:, 0])
    found = Regression(inputs, 10**9).fit(rows[:400], y[:400], True)(rows[400:])
    assert r2_score(y[400:], found) > 0.9
    small = Regression(inputs, 10**5)
    assert small.statistics.nbytes <= 10**5 / 2
    assert roc_auc_score(x[:, 1] > 0, small.fit(rows, 1.0 * (x[:, 1] > 0), False)(rows)) > 0.99
