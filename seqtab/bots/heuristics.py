"""Heuristics that judge whole clusters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from seqtab.ads.features.histories import HistoryWindow, in_chunks
from seqtab.bots.clusters import Clustering
from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats

Mask = NDArray[np.bool_]
HEURISTICS = ("volume", "speed", "regularity", "repetition", "tightness")
# The heuristics' opinion of a cluster counts as much as this many known humans in it.
_PRIOR_HUMANS = 2.0


class ClusterRanking(NamedTuple):
    scores: Floats  # [clusters] ln(known-human rate overall / in the cluster); higher is worse
    weights: Floats  # [heuristics]


def behaviour(arrays: Arrays, users: Ints) -> Floats:
    """[users, heuristics but tightness]: higher is more robotic; NaN if a history is too short."""
    return np.concatenate(
        [_behaviour(HistoryWindow.whole(arrays, some)) for some in in_chunks(arrays, users)]
    )


def _behaviour(past: HistoryWindow) -> Floats:
    lengths, user = past.lengths, past.owners
    follows = user[1:] == user[:-1]
    user, steps = user[1:][follows], np.maximum(lengths - 1, 0)

    def mean(values: np.ndarray) -> Floats:
        return np.bincount(user, values, len(lengths)) / np.where(steps > 0, steps, np.nan)

    gaps = np.log1p(np.diff(past.times)[follows] / 1e6)
    pace = mean(gaps)
    spread = np.where(steps > 1, np.sqrt(mean((gaps - pace[user]) ** 2)), np.nan)
    # Not by their codes: two rare values share one, and so do two empty cells.
    again = (past.arrays.events.back[past.rows] == 1) & past.filled(skips_missing=True)
    repeats = again[1:].sum(1)[follows] / max(1, again.shape[1])
    return np.stack([np.log1p(lengths), -pace, -spread, mean(repeats)], 1)


def cluster_means(values: Floats, clustering: Clustering) -> Floats:
    """[users, columns] -> [clusters, columns], over the values that are not NaN."""
    known, shape = ~np.isnan(values), (len(clustering), values.shape[1])
    sums, counts = np.zeros(shape), np.zeros(shape)
    np.add.at(sums, clustering.cluster, np.where(known, values, 0))
    np.add.at(counts, clustering.cluster, known)
    return sums / np.where(counts > 0, counts, np.nan)


def cluster_traits(users: Floats, clustering: Clustering) -> Floats:
    """[clusters, heuristics]: the members' mean, in standard deviations of all users."""
    values = np.ma.masked_invalid(np.column_stack([users, -clustering.distance]))
    standard = (values - values.mean(0)) / np.ma.masked_less(values.std(0), 1e-9)
    return np.nan_to_num(cluster_means(standard.filled(np.nan), clustering))


def rank_clusters(traits: Floats, cluster: Ints, humans: Mask) -> ClusterRanking:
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
    return ClusterRanking(np.log(overall / rate), fitted[1:])
