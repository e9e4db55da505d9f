"""k-means clusterings of standardised embeddings, which are first scaled to unit length."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.evaluate.threads import in_threads

_SIZE_FACTORS = (1, 1 / 4, 3, 1, 1 / 4, 3, 1, 1 / 2, 2)  # times the asked number of clusters
_MAX_CLUSTERS = 256
_MOST_AT_ONCE = 40_000  # with more users, k-means works in mini-batches
_USERS_PER_CLUSTER = 30  # in the sample that each clustering after the first is fitted on


class Clustering(NamedTuple):
    centres: np.ndarray
    cluster: Ints  # [users]
    distance: Floats  # [users] to the cluster's centre

    def __len__(self) -> int:
        return len(self.centres)


def assign(standard: np.ndarray, centres: np.ndarray) -> Clustering:
    """Assign each standardised embedding to its nearest centre."""
    return Clustering(centres, *pairwise_distances_argmin_min(normalize(standard), centres))


def fit_clusterings(
    standard: np.ndarray, count: int | None, several: bool, seed: int
) -> list[Clustering]:
    """Fit one clustering with `count` clusters (by default √users), and if `several`, eight more.

    Those are rough on purpose: the more they differ, the smoother is the mean of their scores.
    """
    count = count or min(_MAX_CLUSTERS, round(len(standard) ** 0.5))

    def fit(index: int) -> Clustering:
        k = max(2, round(count * _SIZE_FACTORS[index]))
        rng = np.random.default_rng([seed, index])
        rows = rng.permutation(len(standard))[: _USERS_PER_CLUSTER * k if index else None]
        points = normalize(standard[rows])
        k = min(k, len(np.unique(points, axis=0)))
        options = {"init": "random", "n_init": 1, "max_iter": 10} if index else {"max_iter": 50}
        if index:  # random starts must not coincide
            points = np.unique(points, axis=0)
        kind = KMeans if len(points) <= _MOST_AT_ONCE else partial(MiniBatchKMeans, batch_size=4096)
        model = kind(k, random_state=int(rng.integers(2**31)), **options).fit(points)
        return assign(standard, model.cluster_centers_)

    # One thread for each fit also keeps the order of sums, and so the centres, repeatable.
    return in_threads(fit, range(len(_SIZE_FACTORS) if several else 1), standard.nbytes)
