"""The boosted-trees baseline: LightGBM, with a small search over its settings."""

from typing import Any, NamedTuple

import numpy as np

from seqtab.data.ragged import Ints
from seqtab.evaluate.folds import inner_folds, target_scale
from seqtab.evaluate.intervals import Floats

_SETTINGS = {
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 5,
    "max_bin": 63,
    "num_threads": 1,  # folds run side by side
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}
_CANDIDATES: tuple[dict[str, Any], ...] = (
    {"num_leaves": 15},
    {"num_leaves": 4},
    {"num_leaves": 31, "extra_trees": True},
)
# The search uses a high learning rate for speed. The final model uses a lower one, and more trees.
_SEARCH_RATE, _FINAL_RATE = 0.12, 0.05
# A tree sees only some of the columns, so the one that matters may be left out for many rounds.
_MAX_ROUNDS, _PATIENCE = 1000, 25
_DEFAULT_ROUNDS = 60


class FittedTrees(NamedTuple):
    """When called on rows, it gives their logits, or their values for a numeric label."""

    booster: Any
    centre: float
    scale: float

    def __call__(self, rows: Any) -> Floats:
        raw = self.booster.predict(rows, raw_score=True, num_threads=1)
        return self.centre + self.scale * np.asarray(raw)


def fit_trees(
    x: Any, y: np.ndarray, numeric: bool = False, users: Ints | None = None
) -> FittedTrees:
    """Fit boosted trees to a dense or sparse `x`, which may have NaN.

    Their shape and number are chosen within these rows, by early stopping.
    """
    import lightgbm  # late, so that only this baseline fails if the library cannot load

    # LightGBM keeps labels in float32, and its regularisation expects them to be of ordinary size.
    centre, scale = target_scale(y, numeric)
    settings = _SETTINGS | {
        "objective": "regression" if numeric else "binary",
        "feature_fraction": float(np.clip(30 / x.shape[1], 0.3, 0.8)),
        "min_data_in_leaf": min(20, max(1, len(y) // 10)),
    }
    data = lightgbm.Dataset(x, (y - centre) / scale, params=settings)
    folds = inner_folds(y, numeric, users)

    def validate(shape: dict[str, Any]) -> tuple[float, int, dict[str, Any]]:
        history = lightgbm.cv(
            settings | shape | {"learning_rate": _SEARCH_RATE},
            data,
            _MAX_ROUNDS,
            folds=folds,
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )
        losses: Any = next(losses for name, losses in history.items() if name.endswith("-mean"))
        return min(losses), round((np.argmin(losses) + 1) * _SEARCH_RATE / _FINAL_RATE), shape

    rounds, shape = _DEFAULT_ROUNDS, _CANDIDATES[0]
    if folds:
        _, rounds, shape = min(map(validate, _CANDIDATES), key=lambda found: found[0])
    model = lightgbm.train(settings | shape | {"learning_rate": _FINAL_RATE}, data, rounds)
    return FittedTrees(model, float(centre), float(scale))
