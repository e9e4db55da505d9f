"""Scores of whole clusters, from their known humans and five heuristics of robotic behaviour."""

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
_PRIOR_HUMANS = 2.0  # the heuristics' prediction weighs as much as this many known humans


class ClusterScores(NamedTuple):
    scores: Floats  # [clusters] ln(share of known humans overall / their share in the cluster)
    weights: Floats  # [heuristics]


def behaviour(arrays: Arrays, users: Ints) -> Floats:
    """Return each user's volume, speed, regularity and repetition, as [users, 4].

    Higher is more robotic. A value is NaN where the history is too short to measure it.
    """
    return np.concatenate(
        [_behaviour(HistoryWindow.final(arrays, some)) for some in in_chunks(arrays, users)]
    )


def _behaviour(past: HistoryWindow) -> Floats:
    has_gap = past.owners[1:] == past.owners[:-1]  # the event follows one of the same user
    user = past.owners[1:][has_gap]
    gap_counts = np.maximum(past.lengths - 1, 0)

    def mean(values: np.ndarray) -> Floats:
        sums = np.bincount(user, values, len(gap_counts))
        return sums / np.where(gap_counts > 0, gap_counts, np.nan)

    gaps = np.log1p(np.diff(past.times)[has_gap] / 1e6)
    mean_gap = mean(gaps)
    spread = np.where(gap_counts > 1, np.sqrt(mean((gaps - mean_gap[user]) ** 2)), np.nan)
    # Codes cannot show a repeat, because two rare values share one, and so do two empty cells.
    repeated = (past.back == 1) & past.filled
    repetition = repeated[1:].sum(1)[has_gap] / max(1, repeated.shape[1])
    return np.stack([np.log1p(past.lengths), -mean_gap, -spread, mean(repetition)], 1)


def cluster_means(values: Floats, clustering: Clustering) -> Floats:
    """Average [users, columns] to [clusters, columns], leaving out NaN."""
    known, shape = ~np.isnan(values), (len(clustering), values.shape[1])
    sums, counts = np.zeros(shape), np.zeros(shape)
    np.add.at(sums, clustering.cluster, np.where(known, values, 0))
    np.add.at(counts, clustering.cluster, known)
    return sums / np.where(counts > 0, counts, np.nan)


def cluster_heuristics(behaviours: Floats, clustering: Clustering) -> Floats:
    """Return the mean z-score of each cluster's users, as [clusters, heuristics]."""
    values = np.ma.masked_invalid(np.column_stack([behaviours, -clustering.distance]))
    standard = (values - values.mean(0)) / np.ma.masked_less(values.std(0), 1e-9)
    return np.nan_to_num(cluster_means(standard.filled(np.nan), clustering))


def score_clusters(heuristics: Floats, cluster: Ints, humans: Mask) -> ClusterScores:
    """Score each cluster by how few known humans it holds.

    A small cluster may lack them by chance, so its share is shrunk towards what a logistic
    regression predicts from its heuristics. Their weights are fitted here, and are never negative.
    """
    users = np.bincount(cluster, minlength=len(heuristics))
    known = np.bincount(cluster[humans], minlength=len(heuristics))

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        bias, weights = parameters[0], parameters[1:]
        logit = bias - heuristics @ weights
        loss = (users * np.logaddexp(0, logit) - known * logit).sum() + weights @ weights / 2
        excess = users * expit(logit) - known
        return loss, np.concatenate([[excess.sum()], weights - excess @ heuristics])

    bounds = [(None, None)] + [(0, None)] * heuristics.shape[1]
    fitted = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    predicted = expit(fitted[0] - heuristics @ fitted[1:])
    prior_users = _PRIOR_HUMANS / humans.mean()
    share = (known + prior_users * predicted) / (users + prior_users)
    return ClusterScores(np.log(humans.mean() / share), fitted[1:])
