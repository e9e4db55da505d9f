"""The promise with known humans who are more active than the rest, and with verdicts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer

from seqtab.bots.clusters import fit_clusterings
from seqtab.bots.detector import BotDetector
from seqtab.bots.learning import Picker, Reviewed
from seqtab.bots.validation import review_summary

USERS = 5000


def population(bot_share=0.0, shift=0.0):
    """The embedding shows each user's activity, and bots lie `shift` apart along another axis."""
    rng = np.random.default_rng(0)
    events, bots = np.ceil(rng.lognormal(2, 1, USERS)).astype(int), rng.random(USERS) < bot_share
    vectors = rng.normal(size=(USERS, 24)).astype(np.float32)
    vectors[:, 0], vectors[:, 1] = np.log(events) - 2, vectors[:, 1] + shift * bots
    clusterings = fit_clusterings(vectors, 30, False, 0)
    zeros = [np.zeros((len(each), 1)) for each in clusterings]
    activity = SplineTransformer(4, 2).fit_transform(rankdata(events)[:, None])
    parts = vectors, clusterings, zeros, [zeros[0][:, 0]], events, np.ones(USERS, int)
    return BotDetector(*parts, 0.05, 0, activity, np.zeros(USERS)), bots


def flags_of(detector, known, reviewed=None, method="combined"):
    fitted = detector.fit(known, method, reviewed)
    return fitted.scores > detector.thresholds(fitted, [0.05])


def test_weights_keep_the_rate_that_biased_humans_break():
    detector, _ = population()
    rates = []
    for seed in range(20):
        known = np.random.default_rng(seed).random(USERS) < 0.04 * np.sqrt(detector.events)
        ours = replace(detector, seed=seed)
        rates.append(
            [flags_of(each, known)[~known].mean() for each in (ours, replace(ours, activity=None))]
        )
    weighted, plain = np.transpose(rates)
    assert (
        plain.mean() > 0.06 and 0.015 < weighted.mean() < 0.05 and np.mean(weighted > 0.055) <= 0.1
    )


def test_the_papers_clusters_are_not_weighted():
    detector, _ = population()
    known = np.random.default_rng(0).random(USERS) < 0.04 * np.sqrt(detector.events)
    ours, plain = (
        flags_of(each, known, method="clusters")
        for each in (detector, replace(detector, activity=None))
    )
    assert ours.any() and np.array_equal(ours, plain)


def test_quiet_users_whom_no_known_human_is_like_count_as_humans():
    detector, _ = population()
    quiet = detector.events <= 4
    vectors = detector.vectors + np.eye(24, dtype=np.float32)[2] * 5 * quiet[:, None]
    known = ~quiet & (np.random.default_rng(0).random(USERS) < 0.3)
    assert (
        quiet.mean() > 0.2 and 0 < flags_of(replace(detector, vectors=vectors), known).mean() < 0.07
    )


def picker_of(detector, known):
    scorer = detector.fit(known, "combined").scorer
    unlimited = scorer._replace(event_limit=np.inf)
    parts = map(detector.scores, (unlimited, unlimited._replace(linear=0 * scorer.linear)))
    return Picker(detector.vectors, *parts, known, detector.events, scorer.event_limit)


def test_two_humans_above_the_event_limit_lift_it_from_the_queue_and_the_score():
    detector, bots = population(0.1)
    detector = replace(detector, events=np.where(bots, 5000, detector.events))
    known, reviewed = ~bots & (np.arange(USERS) % 4 == 0), Reviewed.nobody(USERS)
    picker = picker_of(detector, known)
    for user in np.flatnonzero(bots)[:2]:
        for scores in picker.scores(reviewed), detector.fit(known, "combined", reviewed).scores:
            assert scores[bots].min() > 100
        reviewed.humans[user] = True
    assert picker.scores(reviewed).max() < 100
    assert detector.fit(known, "combined", reviewed).scorer.event_limit == np.inf


def test_verdicts_on_the_queue_find_rare_bots():
    detector, bots = population(0.01, 3.5)
    known, reviewed = (
        ~bots & (np.random.default_rng(0).random(USERS) < 0.05),
        Reviewed.nobody(USERS),
    )
    picker = picker_of(detector, known)
    for _ in range(50):
        user, reviewed.random[user] = picker.pick(
            picker.scores(reviewed), reviewed, np.ones(USERS, bool)
        )
        (reviewed.bots if bots[user] else reviewed.humans)[user] = True
    assert reviewed.random.sum() == 10
    unseen = ~(reviewed.bots | reviewed.humans | known)
    before, after = flags_of(detector, known), flags_of(detector, known, reviewed)
    assert after[unseen & bots].mean() > max(0.7, before[unseen & bots].mean() + 0.2)
    assert after[unseen & ~bots].mean() < 0.06


def test_only_verdicts_on_random_users_calibrate_and_only_the_others_teach():
    detector, bots = population(0.1, 5)
    nobody, drawn = np.zeros(USERS, bool), np.arange(USERS) < 400
    chosen = Reviewed(bots & drawn, ~bots & drawn, nobody)
    assert not flags_of(detector, nobody, chosen).any()
    at_random = detector.fit(nobody, "combined", chosen._replace(random=drawn))
    assert np.array_equal(at_random.scores, detector.fit(nobody, "combined").scores)

    both = chosen._replace(random=np.arange(USERS) < 300)
    flags = flags_of(detector, nobody, both)
    assert flags[bots].mean() > 0.9 and flags[~bots].mean() < 0.06
    precision = review_summary(both, flags).precision
    assert precision.value == pytest.approx(bots[:300][flags[:300]].mean())
    assert precision.low < bots[flags].mean() < precision.high


def test_random_verdicts_mend_a_bias_that_activity_does_not_show():
    detector, _ = population()
    known = (detector.vectors[:, 3] > 0) & (np.random.default_rng(0).random(USERS) < 0.3)
    drawn = np.arange(USERS) < 300
    assert flags_of(detector, known).mean() > 0.2
    assert flags_of(detector, known, Reviewed(drawn & False, drawn, drawn)).mean() < 0.06
