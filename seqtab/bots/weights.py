"""Weighs the known humans by their activity, so that they stand for all humans.

Purchasers and the like are more active than other people. Each counts for one over its chance of
being known. That chance is fitted on activity alone: fitted on the embedding, it would be the bot
score itself, and the weights would make the known humans look like the bots.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from seqtab.ads.features.histories import HistoryWindow, in_chunks
from seqtab.bots.heuristics import Mask
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.schemas.features import DAY

# Beside a mean of 1. With more, a few humans would set the threshold alone. With 2, more bots are
# caught, but a strong bias gave two and a half times the rate that was asked for.
_LARGEST_WEIGHT, _UNMATCHED_WEIGHT = 6.0, 10.0


class HumanWeights(NamedTuple):
    each: Floats  # [users] the weight that each would have as a known human. Theirs average 1
    # [users] those so quiet that hardly a known human is like them. Nothing shows whether they are
    # human, so the threshold must assume that they all are. A lack of very busy humans is no such
    # gap, since it is the busy ones who get known.
    unmatched: Mask


def activity_basis(arrays: Arrays, users: Ints) -> Floats:
    """Return smooth functions of each user's events, active days, span and, if known, recency."""
    parts = (_activity(HistoryWindow.final(arrays, some)) for some in in_chunks(arrays, users))
    ranks = rankdata(np.concatenate(list(parts)), axis=0) / len(users)
    varying = ranks[:, np.ptp(ranks, 0) > 0]
    if not varying.size:
        return np.zeros((len(users), 1))
    return SplineTransformer(n_knots=4, degree=2).fit_transform(varying)


def human_weights(basis: Floats, events: Ints, humans: Mask) -> HumanWeights:
    """Fit each user's chance of being a known human, from `activity_basis`."""
    if humans.all():
        return HumanWeights(np.ones(len(humans)), ~humans)
    chances = LogisticRegression(max_iter=300).fit(basis, humans).predict_proba(basis)[:, 1]
    exact = humans.mean() / chances
    weights = np.minimum(exact, _LARGEST_WEIGHT)
    # The smooth fit would blur a sharp limit, as when only users with five events are ever known.
    known, everyone = (
        np.searchsorted(np.sort(x), events, "right") / len(x) for x in (events[humans], events)
    )
    scarce = (exact > _UNMATCHED_WEIGHT) | (everyone > _UNMATCHED_WEIGHT * known)
    unmatched = scarce & (events < np.median(events[humans]))
    return HumanWeights(weights / weights[humans].mean(), unmatched)


def _activity(past: HistoryWindow) -> np.ndarray:
    new_day = np.isnan(past.gaps) | (past.times // DAY != past.arrays.times[past.events - 1] // DAY)
    recency, tenure = past.at(past.ages, -1), past.at(past.ages, 0)
    # Without `as_of`, every user's recency is the same.
    measures = past.lengths, past.sum(new_day), np.nan_to_num(tenure - recency), recency
    return np.nan_to_num(np.stack(measures, 1), nan=np.inf)
