"""Heuristics that judge whole clusters, and the cut that turns their score into flags."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from seqtab.data.arrays import Arrays
from seqtab.evaluate.intervals import Floats
from seqtab.nn.ragged import Ints, owners_of

Mask = NDArray[np.bool_]
HEURISTICS = ("volume", "speed", "regularity", "repetition")
# The heuristics' opinion of a cluster counts as much as this many known humans in it.
_PRIOR_HUMANS = 2.0


class Ranking(NamedTuple):
    scores: Floats  # [clusters] ln(known-human rate overall / in the cluster); higher is worse
    weights: Floats  # [heuristics]


def behaviour(arrays: Arrays) -> Floats:
    """[users, heuristics]: higher is more robotic, and NaN where a history is too short to say."""
    lengths, user = arrays.lengths, owners_of(arrays.lengths)
    follows = user[1:] == user[:-1]
    user, steps = user[1:][follows], np.maximum(lengths - 1, 0)

    def mean(values: np.ndarray) -> Floats:
        return np.bincount(user, values, len(lengths)) / np.where(steps > 0, steps, np.nan)

    gaps = np.log1p(np.diff(arrays.times)[follows] / 1e6)
    pace = mean(gaps)
    spread = np.where(steps > 1, np.sqrt(mean((gaps - pace[user]) ** 2)), np.nan)
    codes = arrays.events.codes
    repeats = (codes[1:] == codes[:-1]).sum(1)[follows] / max(1, codes.shape[1])
    return np.stack([np.log1p(lengths), -pace, -spread, mean(repeats)], 1)


def cluster_behaviour(users: Floats, cluster: Ints, count: int) -> Floats:
    """[clusters, heuristics]: the members' mean, in standard deviations of all users."""
    result = np.zeros((count, users.shape[1]))
    for index, values in enumerate(users.T):
        known = ~np.isnan(values)
        if known.any() and values[known].std() > 1e-9:
            standard = (values[known] - values[known].mean()) / values[known].std()
            sums = np.bincount(cluster[known], standard, count)
            result[:, index] = sums / np.bincount(cluster[known], minlength=count).clip(min=1)
    return result


def rank_clusters(traits: Floats, cluster: Ints, humans: Mask) -> Ranking:
    """Score each cluster by how few known humans it holds.

    A small cluster may lack them by chance, so its rate is pulled towards what its behaviour
    predicts. A heuristic weighs only as far as clusters that show it do lack known humans.
    """
    sizes = np.bincount(cluster, minlength=len(traits))
    known = np.bincount(cluster[humans], minlength=len(traits))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logit, weights = parameters[0] - traits @ parameters[1:], parameters[1:]
        value = (sizes * np.logaddexp(0, logit) - known * logit).sum() + weights @ weights / 2
        excess = sizes * expit(logit) - known
        return value, np.concatenate([[excess.sum()], weights - excess @ traits])

    bounds = [(None, None)] + [(0, None)] * traits.shape[1]
    fitted = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    expected, overall = expit(fitted[0] - traits @ fitted[1:]), humans.mean()
    prior_users = _PRIOR_HUMANS / overall
    rate = (known + prior_users * expected) / (sizes + prior_users)
    return Ranking(np.log(overall / rate), fitted[1:])


def calibrate(scores: Floats, sizes: np.ndarray, fpr: float, highest: float) -> float:
    """The lowest cut above which at most `fpr` of these humans' total size lies.

    One more human is counted as flagged, as in a conformal bound. Its size is that of a random
    event's owner, which makes the cut careful when a few users own most events. If that alone
    breaks the rate, the cut is `highest`, which flags nobody.
    """
    sizes = sizes.astype(np.float64)
    unseen = sizes @ sizes / sizes.sum()
    order = np.argsort(-scores, kind="stable")
    rates = (unseen + np.concatenate([[0], sizes[order].cumsum()])) / (unseen + sizes.sum())
    affordable = np.searchsorted(rates, fpr, side="right") - 1
    return highest if affordable < 0 else float(scores[order[affordable]])
