"""A cross-validated linear classifier on embeddings, and its ROC AUC."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from seqtab.evaluate.intervals import Floats, measure
from seqtab.nn.ragged import Ints
from seqtab.schemas.metrics import Measured

_Item = TypeVar("_Item")
_Fitted = TypeVar("_Fitted")
_FOLDS, _INNER_FOLDS = 5, 3
_INVERSE_STRENGTHS = [1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0]


class Linear(NamedTuple):
    """The logit is `embedding @ weights + bias`; standardising is folded in."""

    weights: Floats
    bias: float


def fit_linear(x: np.ndarray, y: np.ndarray) -> Linear:
    """L2 logistic regression, its strength chosen by cross-validation within these rows."""
    x = x.astype(np.float64)
    scaler = StandardScaler().fit(x)
    if np.bincount(y).min() < _INNER_FOLDS:
        model = LogisticRegression(solver="newton-cholesky")
    else:
        model = LogisticRegressionCV(
            Cs=_INVERSE_STRENGTHS,
            cv=StratifiedKFold(_INNER_FOLDS, shuffle=True, random_state=0),
            scoring="roc_auc",
            solver="newton-cholesky",
            l1_ratios=(0.0,),
            use_legacy_attributes=False,
        )
    model.fit(scaler.transform(x), y)
    weights = model.coef_[0] / scaler.scale_
    return Linear(weights, float(model.intercept_[0] - weights @ scaler.mean_))


def in_threads(fit: Callable[[_Item], _Fitted], items: Iterable[_Item]) -> list[_Fitted]:
    """A thread a fit: BLAS's own threads gain little here, and crawl on a busy machine."""

    def alone(item: _Item) -> _Fitted:
        with threadpool_limits(1, "openmp"):  # OpenMP's limit belongs to each thread
            return fit(item)

    with threadpool_limits(1), ThreadPoolExecutor(cpu_count()) as pool:
        return list(pool.map(alone, items))


def save_probes(probes: Iterable[Linear], folder: Path) -> None:
    weights, biases = zip(*probes, strict=True)
    save_file(
        {"weights": np.stack(weights), "bias": np.array(biases)}, folder / "probes.safetensors"
    )


def stratified_folds(y: np.ndarray) -> Ints:
    """Five folds, or as many as the rarer class has members."""
    splitter = StratifiedKFold(min(_FOLDS, np.bincount(y).min()), shuffle=True, random_state=0)
    folds = np.empty(len(y), np.int64)
    for fold, (_, rows) in enumerate(splitter.split(y, y)):
        folds[rows] = fold
    return folds


def cross_validate(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> tuple[Measured, Linear]:
    """The mean AUC of each fold under a classifier fitted on the others, and one fitted on all."""
    held_out = [folds == fold for fold in np.unique(folds)]
    training = [np.ones(len(y), bool), *(~rows for rows in held_out)]
    final, *fitted = in_threads(lambda rows: fit_linear(x[rows], y[rows]), training)
    scores = np.empty(len(y))
    for rows, (weights, bias) in zip(held_out, fitted, strict=True):
        scores[rows] = x[rows] @ weights + bias
    return mean_auc(scores, y, folds), final


def mean_auc(scores: Floats, y: np.ndarray, folds: np.ndarray) -> Measured:
    # Ranked once: scikit-learn would sort again for each of the bootstrap's draws.
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    ranks = [np.unique(scores[rows], return_inverse=True)[1] for rows in members]

    def auc(weights: Floats, rows: Ints, rank: Ints) -> float:
        ones = np.bincount(rank, weights[rows] * y[rows])
        zeros = np.bincount(rank, weights[rows] * (1 - y[rows]))
        return float((ones * (zeros.cumsum() - zeros / 2)).sum() / (ones.sum() * zeros.sum()))

    return measure(
        lambda weights: float(
            np.mean([auc(weights, *fold) for fold in zip(members, ranks, strict=True)])
        ),
        len(y),
    )
