"""The linear model of a probe, which predicts a label from embeddings."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from seqtab.evaluate.intervals import Floats

_INNER_FOLDS = 3
_ONE_INNER_FOLD = 1000  # with this many of the rarer class, one inner fold is enough
_INVERSE_STRENGTHS = [1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0]


class Linear(NamedTuple):
    """A fitted probe. `embedding @ weights + bias` gives the logit or value of a raw embedding."""

    weights: Floats
    bias: float


def mean_and_scale(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each column."""
    scaler = StandardScaler().fit(vectors)
    return scaler.mean_.astype(np.float32), scaler.scale_.astype(np.float32)


def fit_linear(x: np.ndarray, y: np.ndarray, numeric: bool = False) -> Linear:
    """Fit a logistic regression, or ridge if `numeric`, tuning the L2 penalty on these rows."""
    x = x.astype(np.float64)
    scaler = StandardScaler().fit(x)
    # Newton's method is the quicker one only with more rows than columns.
    solver = "newton-cholesky" if len(x) > 2 * x.shape[1] else "lbfgs"
    if numeric:
        model = RidgeCV(alphas=np.logspace(-1, 5, 7))
    elif (rarer := min(y.sum(), len(y) - y.sum())) < _INNER_FOLDS:
        model = LogisticRegression(C=0.01, solver=solver, max_iter=1000)
    else:
        inner = list(StratifiedKFold(_INNER_FOLDS, shuffle=True, random_state=0).split(x, y))
        model = LogisticRegressionCV(
            Cs=_INVERSE_STRENGTHS,
            cv=inner[:1] if rarer >= _ONE_INNER_FOLD else inner,
            scoring="neg_log_loss",
            solver=solver,
            max_iter=1000,
            l1_ratios=(0.0,),
            use_legacy_attributes=False,
        )
    model.fit(scaler.transform(x), y)
    weights = model.coef_.ravel() / scaler.scale_
    return Linear(weights, float(np.ravel(model.intercept_)[0] - weights @ scaler.mean_))


def save_probes(probes: Iterable[Linear], folder: Path) -> None:
    weights, biases = zip(*probes, strict=True)
    tensors = {"weights": np.stack(weights), "bias": np.array(biases)}
    save_file(tensors, folder / "probes.safetensors")


def linear_predictor(x: np.ndarray, y: np.ndarray, numeric: bool) -> Callable[[np.ndarray], Floats]:
    weights, bias = fit_linear(x, y, numeric)
    return lambda rows: rows @ weights + bias
