"""The bot rules and their promise, on embeddings made for the purpose."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta
from sklearn.metrics import roc_auc_score
from support import build_tables

from seqtab.ads.features.aggregates import Aggregates
from seqtab.ads.simulated import generate
from seqtab.bots import heuristics
from seqtab.bots.calibration import calibrate, humans_needed
from seqtab.bots.clusters import fit_clusterings
from seqtab.bots.describe import Describer
from seqtab.bots.detector import BotDetector
from seqtab.bots.phrases import comparison
from seqtab.bots.rules import check_rules
from seqtab.bots.stage import find_bots
from seqtab.bots.validation import held_out_flags
from seqtab.data.encode.arrays import Arrays
from seqtab.data.encode.stage import encode
from seqtab.data.ids import original_ids
from seqtab.data.outputs import write_embeddings
from seqtab.data.prepare.samples import sample_of
from seqtab.demo import write_ads_project
from seqtab.errors import InputError
from seqtab.evaluate.features import feature_table
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import BotsResult


def detector_for(vectors, events, sizes, seed=0, clusterings=None):
    clusterings = clusterings or fit_clusterings(vectors, 60, False, seed)
    values = [np.zeros((len(each), 1)) for each in clusterings]
    return BotDetector(
        vectors, clusterings, values, [t[:, 0] for t in values], events, sizes, 0.05, seed
    )


def test_for_equal_sizes_the_threshold_is_clopper_pearsons_and_never_splits_a_tie():
    scores, equal, everyone = np.arange(1000.0), np.ones(1000), np.ones(1000, bool)
    most = max(k for k in range(100) if beta.ppf(0.9, k + 1, 1000 - k) <= 0.05)
    threshold, impossible = calibrate(scores, equal, everyone, [0.05, 0.002])
    assert (scores > threshold).sum() == most and impossible == np.inf
    for count, lowest in ((humans_needed(0.05), 44), (humans_needed(0.05) - 1, np.inf)):
        assert calibrate(scores, equal, scores < count, [0.05]) == lowest
    tied = scores.clip(max=940)
    assert not (tied > calibrate(tied, equal, everyone, [0.05])).any()
    heavy = np.where(scores == 995, 60, 1)
    assert (scores > calibrate(scores, heavy, everyone, [0.05])).sum() <= 4


@pytest.mark.parametrize("unit", ["users", "events"])
def test_the_rate_holds_nine_times_in_ten_for_humans_outside_the_calibration_set(unit):
    """The embedding is noise, so training and calibrating on the same humans would flag more."""
    rng, rates = np.random.default_rng(0), []
    vectors = rng.normal(size=(6000, 16)).astype(np.float32)
    events = np.ceil(rng.lognormal(2, 1.2, 6000)).astype(int)
    sizes = events if unit == "events" else np.ones(6000, int)
    clusterings = fit_clusterings(vectors, 60, False, 0)
    for seed in range(50):
        detector, known = (
            detector_for(vectors, events, sizes, seed, clusterings),
            rng.random(6000) < 0.3,
        )
        fitted = detector.fit(known, "combined")
        flags = fitted.scores > detector.thresholds(fitted, [0.05])
        rates.append(np.average(flags[~known], weights=sizes[~known]))
    assert np.mean(np.array(rates) > 0.055) <= 0.1 and np.mean(rates) > 0.01


@pytest.mark.parametrize("share", [0.02, 0.5])
@pytest.mark.parametrize("shows_in", ["embedding", "volume"])
def test_bots_are_caught_whether_rare_or_half_by_whatever_shows_them(share, shows_in):
    rng = np.random.default_rng(0)
    bot = rng.random(8000) < share
    vectors = rng.normal(size=(8000, 8)).astype(np.float32)
    vectors[:, 0] += 4 * bot * (shows_in == "embedding")
    events = np.ceil(rng.lognormal(2 + 4 * bot * (shows_in == "volume"))).astype(int)
    detector = detector_for(vectors, events, np.ones(8000, int))
    fitted = detector.fit(~bot & (rng.random(8000) < 0.5), "combined")
    flags = fitted.scores > detector.thresholds(fitted, [0.05])
    assert flags[bot].mean() > 0.8 and flags[~bot].mean() < 0.065


@pytest.mark.parametrize(
    ("known", "uneven", "calibration_size"),
    [
        (60, False, 45),
        (600, False, 300),
        (900, False, 360),
        (3000, False, 1000),
        (3000, True, 1500),
    ],
)
def test_humans_that_the_threshold_can_spare_train_the_score(known, uneven, calibration_size):
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(2 * uneven, uneven, 4000)).astype(int)
    detector = detector_for(rng.normal(size=(4000, 4)).astype(np.float32), sizes, sizes)
    assert (
        detector.fit(np.arange(4000) < known, "combined").calibration_set.sum() == calibration_size
    )


def test_a_fold_is_flagged_without_its_own_humans():
    rng, ones = np.random.default_rng(0), np.ones(900, int)
    detector = detector_for(rng.normal(size=(900, 4)).astype(np.float32), ones, ones)
    humans, folds = rng.random(900) < 0.5, np.arange(900) % 3
    (flags,), (others,) = (
        held_out_flags(detector, "combined", h, folds, [0.2])
        for h in (humans, humans ^ (folds == 0))
    )
    assert flags[folds == 0].any() and np.array_equal(flags[folds == 0], others[folds == 0])
    assert not np.array_equal(flags, others)


def test_a_heuristic_counts_only_where_known_humans_bear_it_out():
    cluster, values = np.repeat(np.arange(20), 100), np.zeros((20, 2))
    values[:5, 0], values[15:, 1] = 1, 1
    humans = np.arange(2000) % 100 < np.repeat([1, 20, 20, 40], 500)
    ranked = heuristics.score_clusters(values, cluster, humans)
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
    values = heuristics.behaviour(Arrays.open(folder), sample_of(folder).rows)
    values = values[:, heuristics.HEURISTICS.index(heuristic)]
    assert roc_auc_score(labels["kind"] == kind, values) > 0.99


@pytest.fixture
def run(clicks, tmp_path):
    tables, folder, labels = clicks
    caught = labels["kind"].is_in(["burst", "repeater"]).to_numpy()
    vectors = np.random.default_rng(0).normal(0, 0.1, (1500, 8)) + 20 * caught[:, None]
    vectors[:, :4] -= 40 * (labels["kind"] == "repeater").to_numpy()[:, None]
    np.save(tmp_path / "part.npy", vectors.astype(np.float32))
    file = tmp_path / "e.parquet"
    write_embeddings("user_id", [original_ids(folder)], [tmp_path / "part.npy"], file)

    def run(tables=tables, **settings):
        rule = BotRule(**{"fpr": 0.04, "clusters": 6, "method": "clusters", **settings})
        find_bots(file, folder, tables, rule, "user_id", 0, tmp_path)
        return pl.read_parquet(tmp_path / "bots.parquet"), BotsResult.read(tmp_path / "bots.json")

    run.caught = caught
    return run


def test_whole_clusters_are_flagged_and_known_bots_only_measure(clicks, run):
    tables, folder, labels = clicks
    known = labels["known_bot"].to_numpy()
    for unit, sizes in (("users", np.ones(1500)), ("events", Arrays.open(folder).lengths)):
        flags, result = run(unit=unit)
        assert flags["flagged"].to_list() == run.caught.tolist()
        measured = result.methods["clusters"]
        expected = np.average(run.caught[known], weights=sizes[known])
        assert (measured.recall.value, measured.fpr.value) == (pytest.approx(expected), 0)
    for method in ("clusters", "combined"):
        blind, result = run(tables._replace(known_bots=None), method=method)
        assert blind.equals(run(method=method)[0]) and result.methods[method].recall is None


def test_a_flagged_cluster_says_what_sets_it_apart(clicks, run, tmp_path):
    flags, result = run(method="combined", unit="users")
    assert set(result.methods) == {"combined", "clusters", "rate limit"}
    assert flags.group_by("cluster").agg(pl.col("flagged").n_unique())["flagged"].max() == 2
    kinds = dict(clicks[2].select(pl.col("user_id").cast(str), "kind").iter_rows())
    examples = json.loads((tmp_path / "examples.json").read_text())["by_cluster"]
    words = {kinds[examples[str(c.cluster)][0]]: c.description for c in result.flagged_clusters}
    assert "between" in words["burst"]
    assert "distinct" in words["repeater"] or "price" in words["repeater"]


def test_a_comparison_is_a_sentence_with_human_units():
    def said(name, inside, outside):
        return comparison(name, np.array(inside, float), np.array(outside, float))

    assert said("typical gap in seconds", [38_281], [8.52, np.nan]) == (
        "They typically wait about 11 hours between events (other users: 8.5 seconds)."
    )
    assert said("events", [1], [2500]) == "They have 1 event each (other users: 2,500)."
    assert said("tier = {x}", [1, 1, 1, 0], [0]) == "75% of them have tier = {x} (other users: 0%)."


def test_every_aggregate_has_a_sentence_of_its_own(clicks):
    names = feature_table(clicks[1], np.arange(10)).names
    plain = {n for n in names if comparison(n, np.ones(1), np.zeros(1)).startswith("Their value")}
    assert plain == {column.name for column in Arrays.open(clicks[1]).layout.static.numeric}


def test_the_users_rules_move_scores_and_a_bad_one_is_named(run):
    plain, ruled = run()[0], run(rules={"fast": "gap_seconds < 10 AND mean_price > 0"})[0]
    gain = (ruled["score"] - plain["score"]).round(6)
    assert set(gain) == {0, 1} and gain.filter(~run.caught).max() == 0
    for rule in ("mean_prize > 1", "sum(users)", "users >", "(FROM read_text('/x') SELECT size)"):
        with pytest.raises(InputError, match=r"bots\.rules\.mine.*mean_price"):
            check_rules({"mine": rule}, ["price"])


def test_too_few_known_humans_is_said_in_so_many_words(run):
    flags, result = run(fpr=0.001)
    assert not flags["flagged"].any() and result.cut is None
    assert "at least 2,306" in result.warnings[0]


def test_a_biased_or_given_away_sample_of_humans_is_a_warning():
    rng = np.random.default_rng(0)
    humans, values = rng.random(1000) < 0.2, rng.normal(size=(1000, 2))

    def doubts(shift):
        table = Aggregates(["events", "orders"], values + humans[:, None] * shift)
        return " ".join(Describer(table).doubts(humans))

    assert doubts([0, 0]) == ""
    assert "unlike other users" in doubts([1.2, 0]) and "'orders' alone identifies" in doubts(
        [0, 9]
    )
