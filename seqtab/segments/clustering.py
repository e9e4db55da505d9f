"""Groups embeddings into segments that stay much the same when the model is trained again."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from seqtab.evaluate.linear import mean_and_scale
from seqtab.evaluate.threads import in_threads
from seqtab.segments.assign import assign

_COMPONENTS = 32  # the weaker ones differ from one training to the next
_STARTS, _ROUNDS = 40, 30


def fit_segments(vectors: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """Return the tensors for `assign`, with the largest segment first.

    This is k-means on the directions of the strongest principal components. By direction, a few
    extreme users cannot claim a segment of their own. If the users are too alike, there are fewer
    than `count` segments.
    """
    mean, scale = mean_and_scale(vectors)
    standard = (vectors - mean) / np.maximum(scale, 1e-4)  # or rounding errors would be magnified
    axes = np.linalg.eigh(standard.T @ standard)[1][:, -_COMPONENTS:]
    points = normalize(standard @ axes)
    count = min(count, len(np.unique(standard.round(1), axis=0)))

    def fit(start: int) -> KMeans:
        return KMeans(count, n_init=1, max_iter=_ROUNDS, random_state=start).fit(points)

    # k-means has many local optima, and the best of many starts is the one that recurs.
    best = min(in_threads(fit, range(_STARTS), points.nbytes), key=lambda each: each.inertia_)
    centres = normalize(best.cluster_centers_).astype(np.float64)
    # The nearest centre by cosine is the one with the highest dot product, which is linear.
    weights = centres @ axes.T / np.maximum(scale, 1e-4)
    tensors = {"weights": weights, "bias": -weights @ mean}
    sizes = np.bincount(assign(tensors, vectors))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return {name: np.ascontiguousarray(tensor[order]) for name, tensor in tensors.items()}
