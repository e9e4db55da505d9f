"""The cut that keeps a false-positive rate, with a stated confidence."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import beta

from seqtab.evaluate.intervals import Floats

CONFIDENCE = 0.9
_DRAWS = 500
_MOST_HUMANS = 100_000


def humans_needed(fpr: float) -> int:
    """The fewest users of equal size that can bound a rate by `fpr`, if none of them is flagged."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - fpr))


def uneven_humans_needed(fpr: float, sizes: np.ndarray) -> float:
    """About how many it takes when the one more who is flagged may be the largest of `sizes`."""
    return float(humans_needed(fpr) * sizes.max() / sizes.mean())


def calibrate(
    scores: Floats, sizes: np.ndarray, humans: np.ndarray, rates: Sequence[float]
) -> Floats:
    """For each rate, the lowest cut at which it bounds the flagged share of humans' sizes.

    `scores` and `sizes` are everyone's, and `humans` marks those that took no part in the scores.
    The bound is Gaffke's: reweigh the humans at random, with one more who is flagged and as large
    as any could be. For equal sizes that is the Clopper-Pearson bound. Cuts are tried from the
    top until one fails, so trying many costs no confidence. If the first fails, nobody is flagged.
    """
    order = np.argsort(-scores, kind="stable")
    largest_so_far = np.maximum.accumulate(sizes[order])
    places = np.flatnonzero(humans[order])
    if len(places) > _MOST_HUMANS:
        places = np.sort(np.random.default_rng(0).choice(places, _MOST_HUMANS, replace=False))
    own = sizes[order[places]].astype(np.float64)
    # No flagged human is larger than the largest flagged user.
    unseen = np.minimum(largest_so_far[places], own.max(initial=1))
    bounds = np.maximum.accumulate(_bounds(own, unseen))
    cuts = np.concatenate([[math.inf], scores[order[places]]])
    enough = [len(places) >= humans_needed(rate) for rate in rates]
    return cuts[np.searchsorted(bounds, rates, side="right") * enough]


def _bounds(own: Floats, unseen: Floats) -> Floats:
    """The bound when the first 0, 1, 2 and so on of the humans are flagged."""
    flagged = np.arange(len(own))
    if (own == own[:1]).all() and (unseen == own).all():
        # Exactly: with barely enough humans, the noise of the draws would flag nobody.
        return beta.ppf(CONFIDENCE, flagged + 1, len(own) - flagged)
    rng, shares = np.random.default_rng(0), np.empty((_DRAWS, len(own)), np.float32)
    for draw in shares:
        weighed, extra = own * rng.exponential(size=len(own)), unseen * rng.exponential()
        draw[:] = (weighed.cumsum() - weighed + extra) / (weighed.sum() + extra)
    return np.quantile(shares, CONFIDENCE, axis=0)
