"""Cross-validation of any model on a label, and its ROC AUC or R²."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from seqtab.data.prepare.labels import Label
from seqtab.data.ragged import Ints
from seqtab.evaluate.intervals import Floats, measure
from seqtab.evaluate.threads import in_threads
from seqtab.schemas.results.ads import LabelResult
from seqtab.schemas.results.estimates import Measured

# Takes features, targets, whether those are numeric, and each row's user if users have several.
# Returns the function that predicts.
Fit = Callable[[Any, np.ndarray, bool, Ints | None], Any]
FittedModels = dict[tuple[int, int], Any]  # what a `Fit` has returned, by fold and output
FEW_LABELS = (50, 200, 1000)
_MIN_TO_TUNE = 15  # rows of the rarer class; with fewer, a validation set says too little
_ONE_INNER_FOLD = 1000  # with this many rows, one validation set is enough


def held_out(
    fit: Fit, x: Any, label: Label, most: int | None = None, fitted: FittedModels | None = None
) -> Floats:
    """Return out-of-fold predictions as [rows, outputs], training on at most `most` rows.

    `x` is dense or sparse, with a row for every user. The same rows are drawn whatever the model.
    The fitted models are added to `fitted`, if it is given.
    """
    predictions = np.empty(label.targets.shape)

    def predict(task: tuple[int, int]) -> None:
        fold, output = task
        y, rows = label.targets[:, output], np.flatnonzero(label.folds != fold)
        if most:
            rows = np.random.default_rng(fold).permutation(rows)
            # Add one row of another class, so that even a rare class is present.
            rows = np.union1d(rows[:most], rows[(y[rows] != y[rows[0]]).argmax()])
        predictor = fit(x[label.rows[rows]], y[rows], label.numeric, label.users_of(rows))
        if fitted is not None:
            fitted[task] = predictor
        predictions[label.folds == fold, output] = predictor(x[label.rows[label.folds == fold]])

    tasks = np.ndindex(label.folds.max() + 1, len(label.outputs))
    in_threads(predict, tasks, x.data.nbytes, f"fits for {label.name!r}")
    return predictions


def inner_folds(
    y: np.ndarray, numeric: bool, users: Ints | None = None, cheap: bool = False
) -> list[tuple[Ints, Ints]]:
    """Return pairs of training and validation rows for tuning, or none if there are too few.

    With plenty of rows there is one pair. A model that is `cheap` to fit asks for more rows first.
    If `users` are given, all rows of a user stay together.
    """
    rarer = len(y) / 2 if numeric else min(y.sum(), len(y) - y.sum())
    if rarer < (3 if cheap else _MIN_TO_TUNE):
        return []
    parts, used = (5, 1) if (rarer if cheap else len(y)) >= _ONE_INNER_FOLD else (3, 3)
    if users is not None and len(np.unique(users)) >= parts:
        return list(GroupKFold(parts, shuffle=True, random_state=0).split(y, y, users))[:used]
    folds = (KFold if numeric else StratifiedKFold)(parts, shuffle=True, random_state=0)
    return list(folds.split(y, y))[:used]


def target_scale(y: np.ndarray, numeric: bool) -> tuple[float, float]:
    """Return the centre and the spread that standardise a numeric label. Classes stay 0 and 1."""
    return (y.mean(), y.std() or 1) if numeric else (0, 1)


def cross_validate(
    fit: Fit, x: Any, label: Label, few: bool = True, fitted: FittedModels | None = None
) -> tuple[LabelResult, Floats]:
    """Return the scores and the out-of-fold predictions. `few` adds scores with few labels."""
    predictions = held_out(fit, x, label, fitted=fitted)
    counts = [count for count in FEW_LABELS if few and 2 * count <= len(label.rows)]
    result = LabelResult(
        metric="R²" if label.numeric else "AUC",
        score=score(predictions, label),
        by_fold=_fold_scores(predictions, label)(np.ones(len(label.rows))).tolist(),
        few_labels={count: score(held_out(fit, x, label, count), label) for count in counts},
        users=len(label.rows),
    )
    return result, predictions


def score(predictions: Floats, label: Label) -> Measured:
    """Return the AUC or R², averaged over folds and over classes (each against the rest)."""
    fold_scores = _fold_scores(predictions, label)
    return measure(lambda weights: float(fold_scores(weights).mean()), len(label.rows))


def _fold_scores(predictions: Floats, label: Label) -> Callable[[Floats], Floats]:
    """Return the function from a weight for each row to the score of each fold."""
    folds = [np.flatnonzero(label.folds == fold) for fold in range(label.folds.max() + 1)]
    metric = _r_squared if label.numeric else _auc
    scorers = [
        [metric(p[rows], y[rows]) for p, y in zip(predictions.T, label.targets.T, strict=True)]
        for rows in folds
    ]
    return lambda weights: np.array(
        [np.mean([scorer(weights[rows]) for scorer in scorers[i]]) for i, rows in enumerate(folds)]
    )


def _auc(scores: Floats, y: Floats) -> Callable[[Floats], float]:
    # Rank once here, because scikit-learn would sort again for each bootstrap draw.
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
    """Return the ROC AUC with its bootstrap draws."""
    return measure(_auc(scores, y), len(y))
