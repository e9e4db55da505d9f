"""Boosted trees: what a data scientist would fit on features made by hand."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from seqtab.evaluate.intervals import Floats

_STOPS_EARLY = 500  # with fewer rows, a held-out part says too little


def fit_trees(
    x: np.ndarray, y: np.ndarray, numeric: bool = False
) -> Callable[[np.ndarray], Floats]:
    """Returns the function that gives logits, or values if `numeric`."""
    varies = np.ptp(np.nan_to_num(x, nan=-np.pi), axis=0) > 0
    if not varies.any():
        return lambda rows: np.full(len(rows), y.mean() if numeric else 0.0)
    stops = len(x) >= _STOPS_EARLY and (numeric or min(y.sum(), len(y) - y.sum()) >= 20)
    model = (HistGradientBoostingRegressor if numeric else HistGradientBoostingClassifier)(
        learning_rate=0.05,
        max_iter=600 if stops else 60,
        max_leaf_nodes=15,
        min_samples_leaf=min(20, max(1, len(x) // 10)),
        max_features=0.3,
        l2_regularization=5,
        max_bins=63,
        early_stopping=bool(stops),
        n_iter_no_change=20,
        random_state=0,
    ).fit(x[:, varies], y)
    predict = model.predict if numeric else model.decision_function
    return lambda rows: predict(rows[:, varies])
