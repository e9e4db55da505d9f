"""The regression baseline, which shows what the default model's inputs give without its network."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from seqtab.ads.forecast.binning import PARTS, Binning
from seqtab.data.ragged import Ints
from seqtab.evaluate.baselines.inputs import ModelInputs
from seqtab.evaluate.folds import inner_folds, target_scale
from seqtab.evaluate.intervals import Floats
from seqtab.evaluate.l2 import L2Regression

# The larger the value counts are made beside the statistics, the less the penalty shrinks them.
_SCALES_OF_COUNTS = (20, 80)
_MIN_STD = 0.2  # as in the network, columns that hardly vary are not blown up
_USERS_FOR_BINS = 6000
_CELLS_AT_ONCE = 2_000_000


class Regression:
    """L2 regression on one table of inputs: logistic, or ridge for a numeric label."""

    def __init__(self, inputs: ModelInputs, memory: int) -> None:
        self.statistics, counts = _encoded(inputs.statistics, memory), inputs.value_counts
        scales = _SCALES_OF_COUNTS if counts.nnz else _SCALES_OF_COUNTS[:1]
        self.candidates = [L2Regression(_joined(self.statistics, counts * each)) for each in scales]

    def fit(
        self, rows: Ints, y: np.ndarray, numeric: bool, users: Ints | None = None
    ) -> Callable[[Ints], Floats]:
        """Fit on `rows`, and return the function that gives other rows' logits or values."""
        centre, spread = target_scale(y, numeric)
        y, folds = (y - centre) / spread, inner_folds(y, numeric, users)
        tuned = ((each.tune(rows, y, numeric, folds), each) for each in self.candidates)
        (_, penalty, start), best = min(tuned, key=lambda pair: pair[0].loss)
        scores = best.predict(best.solve(rows, y, numeric, penalty, start))
        return lambda others: centre + spread * scores[others]


def _joined(dense: np.ndarray, counts: sparse.csr_matrix) -> LinearOperator:
    """Put the centred counts beside the dense columns, without making them dense."""
    means, width = np.asarray(counts.sum(0)).ravel() / len(dense), dense.shape[1]

    def forward(weights: np.ndarray) -> np.ndarray:
        return dense @ weights[:width] + counts @ weights[width:] - means @ weights[width:]

    def backward(slopes: np.ndarray) -> np.ndarray:
        of_counts = counts.T @ slopes - np.multiply.outer(means, slopes.sum(0))
        return np.concatenate([dense.T @ slopes, of_counts])

    shape = len(dense), width + counts.shape[1]
    return LinearOperator(shape, forward, backward, forward, np.float32, backward)


def _encoded(statistics: np.ndarray, memory: int) -> np.ndarray:
    """Encode the statistics as the network does: binned by their octiles, and standardised.

    Where that would take over half of `memory`, only their logarithms and missing marks are kept.
    """
    users, width = statistics.shape
    parts = PARTS if 4 * statistics.size * PARTS <= memory / 2 else 2
    encoded = np.empty((users, width * parts), np.float32)
    step = max(1, _CELLS_AT_ONCE // users // PARTS)
    used = 0
    for start in range(0, width, step):
        values = torch.from_numpy(statistics[:, start : start + step])
        binning = Binning(values.shape[1])
        binning.fit(values[:: math.ceil(users / _USERS_FOR_BINS)])
        binned = binning(values).unflatten(1, (-1, PARTS))[..., :parts].flatten(1)
        centred = (binned - binned.nanmean(0)).nan_to_num().numpy()
        varying = centred[:, np.ptp(centred, 0) > 1e-6]
        encoded[:, used : used + varying.shape[1]] = varying / varying.std(0).clip(min=_MIN_STD)
        used += varying.shape[1]
    return encoded[:, :used]
