"""95% intervals by the Bayesian bootstrap, whose weights never leave a small class empty."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from seqtab.schemas.results.estimates import Estimate, Measured

Floats = NDArray[np.float64]
_DRAWS = 500


def measure(statistic: Callable[[Floats], float], cases: int) -> Measured:
    """Bootstrap `statistic`, which takes a weight for each case.

    The same cases always get the same weights, so differences and ratios are paired.
    """
    rng = np.random.default_rng(0)
    draws = [round(statistic(rng.exponential(size=cases)), 6) for _ in range(_DRAWS)]
    return Measured(value=statistic(np.ones(cases)), draws=draws)


def weighted_mean(values: np.ndarray, sizes: np.ndarray) -> Measured:
    return measure(lambda weights: float(np.average(values, weights=weights * sizes)), len(values))


def estimate(measured: Measured) -> Estimate:
    """Summarise bootstrap draws as a value and its 95% interval."""
    low, high = np.quantile(measured.draws, [0.025, 0.975])
    return Estimate(value=measured.value, low=float(low), high=float(high))


def mean_of(values: np.ndarray) -> Estimate:
    return estimate(weighted_mean(values, np.ones(len(values))))


def average(figures: Sequence[Measured]) -> Measured:
    draws = np.mean([figure.draws for figure in figures], 0).tolist()
    return Measured(value=float(np.mean([figure.value for figure in figures])), draws=draws)


def difference(measured: Measured, base: Measured) -> Estimate:
    draws = np.subtract(measured.draws, base.draws).tolist()
    return estimate(Measured(value=measured.value - base.value, draws=draws))


def ratio(measured: Measured, base: Measured) -> Estimate | None:
    if min(base.draws) <= 0:
        return None
    draws = np.divide(measured.draws, base.draws).tolist()
    return estimate(Measured(value=measured.value / base.value, draws=draws))
