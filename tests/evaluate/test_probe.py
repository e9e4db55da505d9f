"""The probe and its intervals, on embeddings made for the purpose."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from seqtab.ads.simulated import PLACEMENTS, generate
from seqtab.data.prepare.labels import Label, stratified_folds
from seqtab.evaluate.folds import held_out, score
from seqtab.evaluate.intervals import estimate, ratio, weighted_mean
from seqtab.evaluate.linear import fit_linear, linear_predictor


def label_of(targets, numeric=False):
    targets = np.asarray(targets, float).reshape(len(targets), -1)
    folds = stratified_folds(targets, numeric)
    return Label("y", numeric, ["y"] * targets.shape[1], np.arange(len(targets)), targets, folds)


def probed(x, y):
    return score(held_out(linear_predictor, x, label_of(y)), label_of(y))


@pytest.mark.parametrize(
    ("classes", "metric"), [(1, roc_auc_score), (3, roc_auc_score), (0, r2_score)]
)
def test_the_score_is_scikit_learns_mean_over_folds_even_with_ties(classes, metric):
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=(300, 1))
    label = label_of(values == np.arange(classes) if classes else values, numeric=not classes)
    guesses = (label.targets + rng.normal(size=label.targets.shape)).round()
    expected = [
        metric(label.targets[label.folds == f], guesses[label.folds == f]) for f in range(5)
    ]
    assert score(guesses, label).value == pytest.approx(np.mean(expected))


def test_the_probe_finds_a_signal_and_none_in_noise():
    rng = np.random.default_rng(0)
    y, x = rng.integers(2, size=300), rng.normal(size=(300, 100))
    noise = estimate(probed(x, y))
    assert noise.low < 0.5 < noise.high  # scored on its training rows, it would reach 0.8
    x[:, 0] = (x[:, 0] + 3 * y) * 1e-3 + 50
    assert probed(x, y).value > 0.9
    weights, bias = fit_linear(x, y)
    assert roc_auc_score(y, x @ weights + bias) > 0.9 and abs((x @ weights + bias).mean()) < 1


@pytest.mark.parametrize("seed", range(4))
def test_the_probe_finds_a_weak_direction_behind_strong_ones_that_are_noise(seed):
    rng = np.random.default_rng(seed)
    y, noise = rng.integers(2, size=300), rng.normal(size=(300, 4)) @ rng.normal(size=(4, 64))
    x = noise + 0.1 * np.outer(y, rng.normal(size=64)) + 0.05 * rng.normal(size=(300, 64))
    assert probed(x, y).value > 0.95


def test_few_labels_are_few_and_never_from_the_scored_fold():
    label, rows = label_of(np.arange(300) < 6), np.arange(300)[:, None]

    def fit(x, y, numeric, users):
        assert len(x) in (50, 51) and set(y) == {0, 1}
        return lambda scored: np.isin(scored[:, 0], x)

    assert not held_out(fit, rows, label, 50).any()


def test_an_interval_has_the_width_of_the_standard_error_and_ratios_are_paired():
    values, sizes = np.arange(1000) < 300, np.ones(1000)
    rate = weighted_mean(values, sizes)
    width = estimate(rate).high - estimate(rate).low
    assert width == pytest.approx(2 * 1.96 * (0.3 * 0.7 / 1000) ** 0.5, rel=0.15)
    doubled = ratio(weighted_mean(2 * values, sizes), rate)
    assert (doubled.low, doubled.high) == pytest.approx((2, 2), abs=1e-4)
    assert ratio(rate, weighted_mean(0 * values, sizes)) is None


def test_the_fixture_hides_one_signal_in_order_and_one_in_attributes():
    events, users, labels = (pl.DataFrame(table) for table in generate(3000, seed=1))
    assert events.equals(pl.DataFrame(generate(3000, seed=1).events))
    place = pl.col("placement").replace_strict({p: i for i, p in enumerate(PLACEMENTS)})
    per_user = (
        events.sort("time")
        .group_by("user_id")
        .agg(
            *((place == i).mean().alias(f"share{i}") for i in range(4)),
            forward=(place.diff() % 4 == 1).mean(),
        )
    )
    table = labels.join(users, "user_id").join(per_user, "user_id").sort("user_id")

    def auc(label, columns):
        y = table[label].to_numpy().astype(int)
        return probed(columns.to_numpy().astype(float), y).value

    assert auc("came_back", table.select("forward")) > 0.85
    assert auc("came_back", table.select("^share.*$")) < 0.54
    assert auc("subscribed", table.select("tier").to_dummies()) > 0.85
    assert auc("subscribed", table.select("forward", "^share.*$")) < 0.54
