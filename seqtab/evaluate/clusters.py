"""k-means over standardised embeddings of unit length."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits

from seqtab.nn.ragged import Ints

_MOST_CLUSTERS = 256
_MOST_FITTED = 200_000


class Clustering(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray
    centres: np.ndarray

    def assign(self, vectors: np.ndarray) -> Ints:
        return pairwise_distances_argmin(
            normalize((vectors - self.mean) / self.scale), self.centres
        )


def fit_clusters(vectors: np.ndarray, count: int | None, seed: int) -> Clustering:
    """By default the square root of the number of users; never more than the distinct ones."""
    count = count or min(_MOST_CLUSTERS, round(len(vectors) ** 0.5))
    sample = vectors[np.random.default_rng(seed).permutation(len(vectors))[:_MOST_FITTED]]
    scaler = StandardScaler().fit(sample)
    mean, scale = scaler.mean_.astype(np.float32), scaler.scale_.astype(np.float32)
    points = normalize((sample - mean) / scale)
    count = min(count, len(np.unique(points, axis=0)))
    with threadpool_limits(1):  # threads add in any order, which moves the centres
        centres = KMeans(count, random_state=seed).fit(points).cluster_centers_
    return Clustering(mean, scale, centres)
