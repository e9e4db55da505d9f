"""The probe, the bot rule and their intervals, on embeddings made for the purpose."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from support import build_tables

from seqtab.ads.fixture import PLACEMENTS, generate
from seqtab.data.arrays import Arrays
from seqtab.data.encode import encode
from seqtab.data.ids import original_ids
from seqtab.data.outputs import write_embeddings
from seqtab.demo import write_ads_project
from seqtab.evaluate import heuristics
from seqtab.evaluate.bots import Judge, find_bots
from seqtab.evaluate.intervals import estimate, ratio, weighted_mean
from seqtab.evaluate.linear import cross_validate, mean_auc, stratified_folds
from seqtab.schemas.ads_metrics import BotsResult
from seqtab.schemas.bots import BotRule


def test_auc_is_scikit_learns_mean_over_folds_even_with_ties():
    rng = np.random.default_rng(0)
    y, folds = rng.integers(2, size=300), rng.integers(3, size=300)
    scores = (y + rng.normal(size=300)).round()
    expected = np.mean([roc_auc_score(y[folds == f], scores[folds == f]) for f in range(3)])
    assert mean_auc(scores, y, folds).value == pytest.approx(expected)


def test_the_probe_finds_a_signal_and_none_in_noise():
    rng = np.random.default_rng(0)
    y, x = rng.integers(2, size=300), rng.normal(size=(300, 100))
    noise = estimate(cross_validate(x, y, stratified_folds(y))[0])
    assert noise.low < 0.5 < noise.high  # scored on its training rows, it would reach 0.8
    x[:, 0] = (x[:, 0] + 3 * y) * 1e-3 + 50
    auc, (weights, bias) = cross_validate(x, y, stratified_folds(y))
    assert auc.value > 0.9
    assert roc_auc_score(y, x @ weights + bias) > 0.9 and abs((x @ weights + bias).mean()) < 1


def test_an_interval_has_the_width_of_the_standard_error_and_ratios_are_paired():
    values, sizes = np.arange(1000) < 300, np.ones(1000)
    rate = weighted_mean(values, sizes)
    width = estimate(rate).high - estimate(rate).low
    assert width == pytest.approx(2 * 1.96 * (0.3 * 0.7 / 1000) ** 0.5, rel=0.15)
    doubled = ratio(weighted_mean(2 * values, sizes), rate)
    assert (doubled.low, doubled.high) == pytest.approx((2, 2), abs=1e-4)
    assert ratio(rate, weighted_mean(0 * values, sizes)) is None


def test_the_cut_counts_sizes_and_never_splits_a_tie():
    scores, equal = np.arange(99.0), np.ones(99)
    assert (scores > heuristics.calibrate(scores, equal, 0.05, 200)).sum() == 4
    assert heuristics.calibrate(scores, equal, 0.005, 200) == 200
    heavy = np.where(scores == 97, 8, 1)
    assert (scores > heuristics.calibrate(scores, heavy, 0.05, 200)).sum() == 1
    tied = scores.clip(max=90)
    assert not (tied > heuristics.calibrate(tied, equal, 0.05, 200)).any()


@pytest.mark.parametrize("unit", ["users", "events"])
def test_the_rate_holds_for_humans_that_set_no_cut(unit):
    """Clusters are noise here, so a rule fitted and cut on the same humans would flag far more."""
    rates = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        sizes = np.ones(4000) if unit == "users" else np.ceil(rng.lognormal(2, 1.3, 4000))
        known = rng.random(4000) < 0.3
        judge = Judge(rng.integers(200, size=4000), rng.normal(size=(200, 4)), sizes, 0.05, seed)
        ranked, cut = judge.fit(known)
        flags = ranked.scores[judge.cluster] > cut
        rates.append(np.average(flags[~known], weights=sizes[~known]))
    assert 0.02 < np.mean(rates) < 0.055


def test_a_fold_is_flagged_without_its_own_humans():
    rng = np.random.default_rng(0)
    judge = Judge(rng.integers(40, size=900), rng.normal(size=(40, 4)), np.ones(900), 0.2, 0)
    humans, folds = rng.random(900) < 0.5, np.arange(900) % 3
    flags, others = (judge.held_out_flags(h, folds) for h in (humans, humans ^ (folds == 0)))
    assert flags[folds == 0].any() and np.array_equal(flags[folds == 0], others[folds == 0])
    assert not np.array_equal(flags, others)


def test_a_heuristic_counts_only_where_known_humans_bear_it_out():
    cluster, traits = np.repeat(np.arange(20), 100), np.zeros((20, 2))
    traits[:5, 0], traits[15:, 1] = 1, 1
    humans = np.arange(2000) % 100 < np.repeat([1, 20, 20, 40], 500)
    ranked = heuristics.rank_clusters(traits, cluster, humans)
    assert ranked.weights[0] > 1 and ranked.weights[1] == 0
    assert ranked.scores[:5].min() > ranked.scores[5:].max()


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    tables, folder = build_tables(write_ads_project(tmp_path_factory.mktemp("bots"), users=1500))
    encode(tables.events, tables.users, folder)
    return tables, folder, pl.DataFrame(generate(1500).labels).sort("user_id")


@pytest.mark.parametrize(
    ("kind", "heuristic"),
    [("burst", "speed"), ("metronome", "regularity"), ("repeater", "repetition")],
)
def test_each_heuristic_picks_out_its_kind_of_bot(clicks, kind, heuristic):
    _, folder, labels = clicks
    values = heuristics.behaviour(Arrays.open(folder))[:, heuristics.HEURISTICS.index(heuristic)]
    assert roc_auc_score(labels["kind"] == kind, values) > 0.99


def test_whole_clusters_are_flagged_and_known_bots_only_measure(clicks, tmp_path):
    tables, folder, labels = clicks
    caught = labels["kind"].is_in(["burst", "repeater"]).to_numpy()
    vectors = np.random.default_rng(0).normal(size=(1500, 8)) + 20 * caught[:, None]
    np.save(tmp_path / "part.npy", vectors.astype(np.float32))
    write_embeddings(
        "user_id", original_ids(folder), [tmp_path / "part.npy"], tmp_path / "e.parquet"
    )

    def run(tables, unit):
        rule = BotRule(fpr=0.03, unit=unit, clusters=6)
        find_bots(tmp_path / "e.parquet", folder, tables, rule, "user_id", 0, tmp_path)
        return pl.read_parquet(tmp_path / "bots.parquet"), BotsResult.read(tmp_path / "bots.json")

    known = labels["known_bot"].to_numpy()
    for unit, sizes in (("users", np.ones(1500)), ("events", Arrays.open(folder).lengths)):
        flags, result = run(tables, unit)
        assert flags["flagged"].to_list() == caught.tolist()
        assert result.recall.value == pytest.approx(np.average(caught[known], weights=sizes[known]))
        assert result.fpr.value == 0
    blind, result = run(tables._replace(known_bots=None), "events")
    assert blind.equals(flags) and result.recall is None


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
        return cross_validate(columns.to_numpy().astype(float), y, stratified_folds(y))[0].value

    assert auc("came_back", table.select("forward")) > 0.85
    assert auc("came_back", table.select("^share.*$")) < 0.54
    assert auc("subscribed", table.select("tier").to_dummies()) > 0.85
    assert auc("subscribed", table.select("forward", "^share.*$")) < 0.54
