"""Cross-validation of any model on a label, and its ROC AUC or R²."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from seqtab.data.prepare.labels import Label
from seqtab.evaluate.intervals import Floats, measure
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.results.ads import LabelResult
from seqtab.schemas.results.estimates import Measured

Fit = Callable[[Any, np.ndarray, bool], Callable[[Any], Floats]]
FEW_LABELS = (50, 200, 1000)
_FEWEST_SEARCHED = 15  # rows of the rarer class; with fewer, a held-out part says too little
_PLENTY = 1000  # rows, from which one held-out part is enough


def held_out(fit: Fit, x: Any, label: Label, most: int | None = None) -> Floats:
    """[rows, outputs] each fold's predictions by a model of up to `most` rows of the others.

    `x` is dense or sparse, with a row for every user. The same rows are drawn whatever the model.
    """
    predictions = np.empty(label.targets.shape)

    def predict(task: tuple[int, int]) -> None:
        fold, output = task
        y, rows = label.targets[:, output], np.flatnonzero(label.folds != fold)
        if most:
            rows = np.random.default_rng(fold).permutation(rows)
            # The first row that differs comes along, however rare its class is.
            rows = np.union1d(rows[:most], rows[(y[rows] != y[rows[0]]).argmax()])
        own = label.folds == fold
        predictions[own, output] = fit(x[label.rows[rows]], y[rows], label.numeric)(
            x[label.rows[own]]
        )

    in_threads(predict, np.ndindex(label.folds.max() + 1, len(label.outputs)), x.data.nbytes)
    return predictions


def inner_folds(y: np.ndarray, numeric: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to fit and the rows to judge, for choosing settings. There are none for few rows."""
    if (len(y) / 2 if numeric else min(y.sum(), len(y) - y.sum())) < _FEWEST_SEARCHED:
        return []
    parts, used = (5, 1) if len(y) >= _PLENTY else (3, 3)
    folds = (KFold if numeric else StratifiedKFold)(parts, shuffle=True, random_state=0)
    return list(folds.split(y, y))[:used]


def cross_validate(fit: Fit, x: Any, label: Label, few: bool = True) -> tuple[LabelResult, Floats]:
    predictions = held_out(fit, x, label)
    counts = [count for count in FEW_LABELS if few and 2 * count <= len(label.rows)]
    figure = _statistic(predictions, label)
    result = LabelResult(
        metric="R²" if label.numeric else "AUC",
        score=score(predictions, label),
        by_fold=figure(np.ones(len(label.rows))).tolist(),
        few_labels={count: score(held_out(fit, x, label, count), label) for count in counts},
        users=len(label.rows),
    )
    return result, predictions


def score(predictions: Floats, label: Label) -> Measured:
    """The mean over folds, and over classes, each against the rest."""
    figure = _statistic(predictions, label)
    return measure(lambda weights: float(figure(weights).mean()), len(label.rows))


def _statistic(predictions: Floats, label: Label) -> Callable[[Floats], Floats]:
    """From a weight for each row to the figure of each fold."""
    members = [np.flatnonzero(label.folds == fold) for fold in range(label.folds.max() + 1)]
    make = _r_squared if label.numeric else _auc
    figures = [
        [make(p[rows], y[rows]) for p, y in zip(predictions.T, label.targets.T, strict=True)]
        for rows in members
    ]
    return lambda weights: np.array(
        [
            np.mean([each(weights[rows]) for each in own])
            for own, rows in zip(figures, members, strict=True)
        ]
    )


def _auc(scores: Floats, y: Floats) -> Callable[[Floats], float]:
    # Ranked once: scikit-learn would sort again for each of the bootstrap's draws.
    rank = np.unique(scores, return_inverse=True)[1]

    def auc(weights: Floats) -> float:
        ones, zeros = np.bincount(rank, weights * y), np.bincount(rank, weights * (1 - y))
        return float(ones @ (zeros.cumsum() - zeros / 2) / (ones.sum() * zeros.sum()))

    return auc


def _r_squared(predictions: Floats, y: Floats) -> Callable[[Floats], float]:
    def r_squared(weights: Floats) -> float:
        spread = weights @ np.square(y - np.average(y, weights=weights))
        return float(1 - weights @ np.square(y - predictions) / spread)

    return r_squared


def auc_of(scores: Floats, y: np.ndarray) -> Measured:
    return measure(_auc(scores, y), len(y))
