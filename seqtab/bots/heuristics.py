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
UNFITTED_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 0.0)  # where there are no known humans to fit them on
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
    values = z_scores(np.column_stack([behaviours, -clustering.distance]))
    return np.nan_to_num(cluster_means(values, clustering))


def automation(behaviours: Floats) -> Floats:
    """Return how automated each user looks, in standard deviations, from `behaviour` alone."""
    total = np.nan_to_num(z_scores(behaviours)).clip(-3, 3) @ UNFITTED_WEIGHTS[:-1]
    return np.nan_to_num(z_scores(total[:, None]))[:, 0]


def z_scores(values: Floats) -> Floats:
    """Standardise each column. One that never varies becomes NaN."""
    known = np.ma.masked_invalid(values)
    return ((known - known.mean(0)) / np.ma.masked_less(known.std(0), 1e-9)).filled(np.nan)


def score_clusters(
    heuristics: Floats, cluster: Ints, humans: Mask, weights: Floats | None = None
) -> ClusterScores:
    """Score each cluster by how few known humans it holds.

    A small cluster may lack them by chance, so its share is shrunk towards what a logistic
    regression predicts from its heuristics. Their weights are fitted here, and are never negative.
    With `weights`, the known humans count for so much each, and are set against all users.
    """
    users = np.bincount(cluster, minlength=len(heuristics))
    known = np.bincount(cluster[humans], minlength=len(heuristics))
    overall = humans.mean()
    if weights is not None:
        known = np.bincount(cluster[humans], weights[humans], len(heuristics))
        users = users + known
        overall = known.sum() / users.sum()

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        bias, slopes = parameters[0], parameters[1:]
        logit = bias - heuristics @ slopes
        loss = (users * np.logaddexp(0, logit) - known * logit).sum() + slopes @ slopes / 2
        excess = users * expit(logit) - known
        return loss, np.concatenate([[excess.sum()], slopes - excess @ heuristics])

    bounds = [(None, None)] + [(0, None)] * heuristics.shape[1]
    fitted = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    predicted = expit(fitted[0] - heuristics @ fitted[1:])
    prior_users = _PRIOR_HUMANS / overall
    share = (known + prior_users * predicted) / (users + prior_users)
    return ClusterScores(np.log(overall / share), fitted[1:])
