"""Logistic and ridge regression with L2 penalties, for the probe, its baseline and the bot score.

scikit-learn would need a dense copy of the table for each fold, and takes several times as long.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats

_PENALTIES = 30_000 / 3.0 ** np.arange(12)  # of the squared weights, beside the summed loss
_DEFAULT_PENALTY = 100.0
# The validation loss can rise a little before it falls, where the strongest directions are noise.
_CLEARLY_WORSE = 5.0  # in the summed loss
_AXES = 96


class TunedPenalty(NamedTuple):
    loss: float  # on the validation rows
    penalty: float
    start: Floats  # weights from which the final fit can start


class L2Regression:
    """Fits any rows of one table, a float32 array or SciPy `LinearOperator` of centred columns.

    The last of the weights is the bias.
    """

    def __init__(self, table: Any) -> None:
        self.table = table
        self.axes, self.variances = _principal_axes(table)

    def predict(self, weights: Floats) -> Floats:
        return (self.table @ weights[:-1].astype(np.float32)).astype(np.float64) + weights[-1]

    def tune(
        self, rows: Ints, y: Floats, numeric: bool, folds: Sequence[tuple[Ints, Ints]]
    ) -> TunedPenalty:
        """Weaken the penalty until it clearly does harm, starting each fit from the last one."""
        best = TunedPenalty(np.inf, _DEFAULT_PENALTY, np.zeros(self.table.shape[1] + 1))
        fits = [best.start] * len(folds)
        for penalty in _PENALTIES if folds else ():
            loss = 0.0
            for i, (train, valid) in enumerate(folds):
                fits[i] = self.solve(rows[train], y[train], numeric, penalty, fits[i])
                loss += _loss(self.predict(fits[i])[rows[valid]], y[valid], numeric)[0]
            if loss < best.loss:
                best = TunedPenalty(loss, penalty, fits[0])
            elif loss > best.loss + _CLEARLY_WORSE:
                break
        return best

    def solve(
        self,
        rows: Ints,
        y: Floats,
        numeric: bool,
        penalty: float,
        start: Floats,
        counts: Floats | float = 1.0,
    ) -> Floats:
        """Minimise the loss by L-BFGS, in coordinates where it curves alike in all directions.

        `counts` says how many times each row counts.
        """
        curvature = 1.0 if numeric else max(y.var(), 1e-3)
        scales = (curvature * self.variances + penalty / len(y)) ** -0.5

        def precondition(vector: Floats) -> Floats:
            along = self.axes @ ((scales - scales[-1]) * (vector[:-1] @ self.axes))
            return np.append(scales[-1] * vector[:-1] + along, vector[-1] / curvature**0.5)

        def objective(step: Floats) -> tuple[float, Floats]:
            weights = start + precondition(step)
            slopes, shrunk = np.zeros(self.table.shape[0], np.float32), np.append(weights[:-1], 0)
            loss, slopes[rows] = _loss(self.predict(weights)[rows], y, numeric, counts)
            gradient = np.append(self.table.T @ slopes, slopes.sum()) + penalty * shrunk
            return (loss + penalty / 2 * shrunk @ shrunk) / len(y), precondition(gradient) / len(y)

        options = {"maxiter": 200, "ftol": 2e-6}
        found = minimize(objective, 0 * start, jac=True, method="L-BFGS-B", options=options)
        return start + precondition(found.x)


def _loss(
    scores: Floats, y: Floats, numeric: bool, counts: Floats | float = 1.0
) -> tuple[float, Floats]:
    """Return the summed loss, and its derivative by each score."""
    if numeric:
        return float((counts * np.square(scores - y)).sum() / 2), counts * (scores - y)
    losses = counts * (np.logaddexp(0, scores) - y * scores)
    return float(losses.sum()), counts * (expit(scores) - y)


def _principal_axes(table: Any) -> tuple[Floats, Floats]:
    """Estimate the strongest axes, [columns, axes], and their variances, by a randomised SVD."""
    shape = table.shape[0], min(_AXES, *table.shape)
    sketch = table.T @ np.random.default_rng(0).standard_normal(shape, np.float32)
    basis = np.linalg.qr(table.T @ (table @ np.linalg.qr(sketch).Q)).Q
    projected = table @ basis
    turn, squares, _ = np.linalg.svd((projected.T @ projected).astype(np.float64))
    return basis @ turn, squares / table.shape[0]
