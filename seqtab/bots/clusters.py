"""k-means over standardised embeddings of unit length, at several grains."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize

from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats
from seqtab.evaluate.threads import in_threads

GRAINS = (1, 1 / 4, 3, 1, 1 / 4, 3, 1, 1 / 2, 2)  # times the asked number of clusters
_MOST_CLUSTERS = 256
_MOST_AT_ONCE = 40_000  # with more, k-means works in mini-batches
_FITTED_PER_CLUSTER = 30  # for all but the first, where being rough and different is the point


class Clustering(NamedTuple):
    centres: np.ndarray
    cluster: Ints  # [users]
    distance: Floats  # [users] to the cluster's centre

    def __len__(self) -> int:
        return len(self.centres)


def assign(standard: np.ndarray, centres: np.ndarray) -> Clustering:
    return Clustering(centres, *pairwise_distances_argmin_min(normalize(standard), centres))


def fit_clusterings(
    standard: np.ndarray, count: int | None, several: bool, seed: int
) -> list[Clustering]:
    """The first has `count` clusters: by default the square root of the number of users."""
    count = count or min(_MOST_CLUSTERS, round(len(standard) ** 0.5))

    def fit(index: int) -> Clustering:
        k, rng = max(2, round(count * GRAINS[index])), np.random.default_rng([seed, index])
        rows = rng.permutation(len(standard))[: _FITTED_PER_CLUSTER * k if index else None]
        points = normalize(standard[rows])
        k = min(k, len(np.unique(points, axis=0)))
        options = {"init": "random", "n_init": 1, "max_iter": 10} if index else {"max_iter": 50}
        if index:  # random starts must not coincide
            points = np.unique(points, axis=0)
        kind = KMeans if len(points) <= _MOST_AT_ONCE else partial(MiniBatchKMeans, batch_size=4096)
        means = kind(k, random_state=int(rng.integers(2**31)), **options).fit(points)
        return assign(standard, means.cluster_centers_)

    # One thread each, also because threads add in any order, which moves the centres.
    return in_threads(fit, range(len(GRAINS) if several else 1), standard.nbytes)
