"""The linear model of a probe, which predicts a label from embeddings."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file
from sklearn.preprocessing import StandardScaler

from seqtab.data.ragged import Ints
from seqtab.evaluate.folds import inner_folds, target_scale
from seqtab.evaluate.intervals import Floats
from seqtab.evaluate.l2 import L2Regression


class Linear(NamedTuple):
    """A fitted probe. `embedding @ weights + bias` gives the logit or value of a raw embedding."""

    weights: Floats
    bias: float


def mean_and_scale(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each column."""
    scaler = StandardScaler().fit(vectors)
    return scaler.mean_.astype(np.float32), scaler.scale_.astype(np.float32)


def fit_linear(
    x: np.ndarray, y: np.ndarray, numeric: bool = False, users: Ints | None = None
) -> Linear:
    """Fit a logistic regression, or ridge if `numeric`, tuning the L2 penalty on these rows."""
    (mean, scale), (centre, spread) = mean_and_scale(x), target_scale(y, numeric)
    regression = L2Regression(((x - mean) / scale).astype(np.float32, copy=False))
    rows, y = np.arange(len(y)), (y - centre) / spread
    _, penalty, start = regression.tune(
        rows, y, numeric, inner_folds(y, numeric, users, cheap=True)
    )
    solved = regression.solve(rows, y, numeric, penalty, start) * spread
    weights = solved[:-1] / scale
    return Linear(weights, float(centre + solved[-1] - weights @ mean))


def save_probes(probes: Iterable[Linear], folder: Path) -> None:
    weights, biases = zip(*probes, strict=True)
    tensors = {"weights": np.stack(weights), "bias": np.array(biases)}
    save_file(tensors, folder / "probes.safetensors")


def linear_predictor(
    x: np.ndarray, y: np.ndarray, numeric: bool, users: Ints | None = None
) -> Callable[[np.ndarray], Floats]:
    weights, bias = fit_linear(x, y, numeric, users)
    return lambda rows: rows @ weights + bias
