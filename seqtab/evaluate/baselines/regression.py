"""The regression baseline, which shows what the default model's inputs give without its network.

The table is thousands of columns wide, and partly sparse. scikit-learn would need it dense, and a
copy of it for each fold, so here all folds share one table.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from seqtab.ads.forecast.tabular import PARTS, Binning
from seqtab.data.ragged import Ints
from seqtab.evaluate.baselines.inputs import ModelInputs
from seqtab.evaluate.folds import inner_folds
from seqtab.evaluate.intervals import Floats

# The larger the value counts are made beside the statistics, the less the penalty shrinks them.
_SCALES_OF_COUNTS = (30, 120)
_PENALTIES = 30_000 / 3.0 ** np.arange(12)  # of the squared weights, beside the summed loss
_DEFAULT_PENALTY = 100.0
_MIN_STD = 0.2  # as in the network, columns that hardly vary are not blown up
_USERS_FOR_BINS = 6000
_CELLS_AT_ONCE = 2_000_000


class Regression:
    """L2 regression on one table of inputs: logistic, or ridge for a numeric label."""

    def __init__(self, inputs: ModelInputs, memory: int) -> None:
        self.statistics, self.counts = _encoded(inputs.statistics, memory), inputs.value_counts
        self.mean_counts = np.asarray(self.counts.sum(0)).ravel() / self.counts.shape[0]

    def fit(self, rows: Ints, y: np.ndarray, numeric: bool) -> Callable[[Ints], Floats]:
        """Fit on `rows`, and return the function that gives other rows' logits or values."""
        centre, spread = (y.mean(), y.std() or 1) if numeric else (0, 1)
        y = (y - centre) / spread
        scale, penalty, start = self._tune(rows, y, numeric)
        scores = self._predict(self._solve(rows, y, numeric, scale, penalty, start), scale)
        return lambda others: centre + spread * scores[others]

    def _tune(self, rows: Ints, y: Floats, numeric: bool) -> tuple[float, float, Floats]:
        """Return the best scale of the value counts, the best penalty and weights to start from."""
        zeros = np.zeros(self.statistics.shape[1] + self.counts.shape[1] + 1)
        best, best_loss = (_SCALES_OF_COUNTS[0], _DEFAULT_PENALTY, zeros), np.inf
        if not (folds := inner_folds(y, numeric)):
            return best
        for scale in _SCALES_OF_COUNTS if self.counts.nnz else _SCALES_OF_COUNTS[:1]:
            # Weaken the penalty for as long as that helps, starting each fit from the last one.
            fits, previous_loss = [zeros] * len(folds), np.inf
            for penalty in _PENALTIES:
                loss = 0.0
                for i, (train, valid) in enumerate(folds):
                    fits[i] = self._solve(rows[train], y[train], numeric, scale, penalty, fits[i])
                    loss += _loss(self._predict(fits[i], scale)[rows[valid]], y[valid], numeric)[0]
                if loss >= previous_loss:
                    break
                if loss < best_loss:
                    best, best_loss = (scale, penalty, fits[0]), loss
                previous_loss = loss
        return best

    def _predict(self, weights: Floats, scale: float) -> Floats:
        """Score all users. `weights` has those of the statistics, the value counts and the bias."""
        dense, sparse = np.split(weights[:-1].astype(np.float32), [self.statistics.shape[1]])
        counted = self.counts @ sparse - self.mean_counts @ sparse
        return (self.statistics @ dense + scale * counted).astype(np.float64) + weights[-1]

    def _solve(
        self, rows: Ints, y: Floats, numeric: bool, scale: float, penalty: float, start: Floats
    ) -> Floats:
        def objective(weights: Floats) -> tuple[float, Floats]:
            slopes = np.zeros(len(self.statistics), np.float32)
            loss, slopes[rows] = _loss(self._predict(weights, scale)[rows], y, numeric)
            of_counts = scale * (slopes @ self.counts - slopes.sum() * self.mean_counts)
            gradient = np.concatenate([slopes @ self.statistics, of_counts, [slopes.sum()]])
            shrunk = np.append(weights[:-1], 0)
            loss += penalty / 2 * shrunk @ shrunk
            return loss / len(y), (gradient + penalty * shrunk) / len(y)

        options = {"maxiter": 200, "gtol": 5e-4}
        return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


def _loss(scores: Floats, y: Floats, numeric: bool) -> tuple[float, Floats]:
    """Return the summed loss, and its derivative by each score."""
    if numeric:
        return float(np.square(scores - y).sum() / 2), scores - y
    return float((np.logaddexp(0, scores) - y * scores).sum()), expit(scores) - y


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
