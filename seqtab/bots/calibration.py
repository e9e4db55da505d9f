"""Calibration of the threshold, so that it keeps a false-positive rate with 90% confidence.

A user's size is what it counts for in that rate: its number of events, or 1 if users are counted.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import beta, binom

from seqtab.bots.weights import HumanWeights
from seqtab.evaluate.intervals import Floats

CONFIDENCE = 0.9
_DRAWS = 500
_MAX_HUMANS = 100_000


def humans_needed(fpr: float) -> int:
    """Return the smallest calibration set of equally large users that can guarantee `fpr`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - fpr))


def uneven_humans_needed(fpr: float, sizes: np.ndarray) -> float:
    """Estimate the same for unequal `sizes`, where a flagged human may be the largest one."""
    return float(humans_needed(fpr) * sizes.max() / sizes.mean())


def calibrate(
    scores: Floats,
    sizes: np.ndarray,
    calibration_set: np.ndarray,
    rates: Sequence[float],
    weights: HumanWeights | None = None,
) -> Floats:
    """Return, for each false-positive rate, the lowest threshold that keeps it.

    The arrays cover all users. The threshold moves down through the scores of the calibration set
    and stops before the upper bound on the rate exceeds the asked rate. Because it stops at the
    first failure, trying many thresholds costs no confidence. A threshold of infinity flags nobody.
    `weights` say how many humans each of the calibration set stands for.
    """
    order = np.argsort(-scores, kind="stable")
    largest_so_far = np.maximum.accumulate(sizes[order])
    ranks = np.flatnonzero(calibration_set[order])
    if len(ranks) > _MAX_HUMANS:
        ranks = np.sort(np.random.default_rng(0).choice(ranks, _MAX_HUMANS, replace=False))
    human_sizes = sizes[order[ranks]].astype(np.float64)
    # A flagged human that we have not seen is no larger than the largest flagged user.
    unseen_sizes = np.minimum(largest_so_far[ranks], human_sizes.max(initial=1))
    if weights:
        own = weights.each[order[ranks]]
        # An unseen human is drawn from all humans, and so is likelier to be of a heavy weight.
        human_sizes, unseen_sizes = (
            human_sizes * own,
            unseen_sizes * (own @ own / max(own.sum(), 1e-9)),
        )
    bounds = _upper_bounds(human_sizes, unseen_sizes)
    if weights and weights.unmatched.any() and len(ranks):
        # Every flagged one of these counts as a false positive, so any score may be the threshold.
        unmatched, places = (
            (sizes * weights.unmatched)[order] / sizes.sum(),
            np.arange(ranks[-1] + 1),
        )
        bounds = (1 - unmatched.sum()) * bounds[np.searchsorted(ranks, places)]
        bounds += (unmatched.cumsum() - unmatched)[places]
    else:
        places = ranks
    bounds = np.maximum.accumulate(bounds)
    thresholds = np.concatenate([[math.inf], scores[order[places]]])
    enough = [len(ranks) >= humans_needed(rate) for rate in rates]
    return np.where(enough, thresholds[np.searchsorted(bounds, rates, side="right")], math.inf)


def calibrate_at_random(
    scores: Floats, sizes: np.ndarray, humans: np.ndarray, rates: Sequence[float]
) -> Floats:
    """Return the lowest thresholds that humans who were drawn at random allow.

    If they are enough to guarantee a rate, they do. Fewer only rule out the thresholds at which
    more of them are flagged than chance explains.
    """
    own = np.append(np.sort(scores[humans])[::-1], -math.inf)
    tolerated = binom.ppf(CONFIDENCE, humans.sum(), rates).astype(np.int64)
    guaranteed = calibrate(scores, sizes, humans, rates)
    return np.where(np.isfinite(guaranteed), guaranteed, own[tolerated])


def _upper_bounds(sizes: Floats, unseen_sizes: Floats) -> Floats:
    """Bound the false-positive rate when the top 0, 1, 2 and so on of the humans are flagged.

    This is Gaffke's bound: add one unseen flagged human, reweight all at random, and take the 90th
    percentile of the flagged share. For equal sizes it is the Clopper-Pearson bound.
    """
    flagged = np.arange(len(sizes))
    if (sizes == sizes[:1]).all() and (unseen_sizes == sizes).all():
        # Use the exact form. With barely enough humans, the noise of the draws would flag nobody.
        return beta.ppf(CONFIDENCE, flagged + 1, len(sizes) - flagged)
    rng = np.random.default_rng(0)
    shares = np.empty((_DRAWS, len(sizes)), np.float32)
    for draw in shares:
        seen = sizes * rng.exponential(size=len(sizes))
        unseen = unseen_sizes * rng.exponential()
        draw[:] = (seen.cumsum() - seen + unseen) / (seen.sum() + unseen)
    return np.quantile(shares, CONFIDENCE, axis=0)
