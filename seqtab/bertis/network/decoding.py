"""Finds the likeliest integers of a `TermDistribution`, and its median magnitude."""

import math
from collections.abc import Sequence
from itertools import compress, islice

import numpy as np
import torch
from numpy.typing import NDArray

from seqtab.bertis.network.distribution import (
    LOG_ZERO,
    LOGISTICS,
    MODULI,
    PERIODS,
    TermDistribution,
)
from seqtab.bertis.network.features import LAGS, STEPS, VALUES
from seqtab.bertis.terms import TERM_RECORD, signed_log10, term_records
from seqtab.data.ragged import row_indices_of

# The terms on the left and on the right of a gap, nearest first.
Sides = tuple[Sequence[int], Sequence[int]]

# The components that are a single integer, in the distribution's order: (side, lag, what is added).
_SINGLES: list[tuple[int | None, int, int]] = [
    *((None, 0, value) for value in range(VALUES[0], VALUES[1] + 1)),
    *((side, 0, step) for side in (0, 1) for step in range(STEPS[0], STEPS[1] + 1)),
    *((side, lag, 0) for side in (0, 1) for lag in range(LAGS)),
]
_NEAR = 0.3  # in log10 of the term
_LIKELY = math.log(2e-3)
_SPARE_COMPONENTS = 12  # several unlikely components can add up to a likely term
_QUANTILES = (np.arange(16) + 0.5) / 16
_LARGEST_LOG = 1e4  # keeps a proposal quick to build, whatever the weights


def log_probs(distribution: TermDistribution, values: Sequence[Sequence[int]]) -> list[list[float]]:
    """Return the log-probability of each of the values given for each gap."""
    gaps = row_indices_of(np.array([len(each) for each in values], np.int64))
    terms = term_records(value for each in values for value in each)
    flat = iter(distribution.log_prob(terms, gaps).clamp(max=0).tolist())
    return [list(islice(flat, len(each))) for each in values]


def likeliest(
    distribution: TermDistribution, sides: Sequence[Sides], k: int
) -> list[list[tuple[int, float]]]:
    """Return the `k` likeliest (value, log-probability) among the strongest components' values."""
    singles = distribution.log_weights[:, :-LOGISTICS]
    log_weights, strongest = singles.topk(min(2 * k + _SPARE_COMPONENTS, len(_SINGLES)))
    proposals = _near_centres(distribution)
    possible = (log_weights > LOG_ZERO / 2).tolist()
    for found, near, best, mask in zip(proposals, sides, strongest.tolist(), possible, strict=True):
        for side, lag, added in (_SINGLES[i] for i in compress(best, mask)):
            found.add(added if side is None else near[side][lag] + added)
    values = [sorted(found) for found in proposals]
    scored = zip(values, log_probs(distribution, values), strict=True)
    ranked = [sorted(zip(*each, strict=True), key=lambda pair: -pair[1]) for each in scored]
    medians = median_magnitudes(distribution, sides)
    return [_plausible(each, median)[:k] for each, median in zip(ranked, medians, strict=True)]


def median_magnitudes(
    distribution: TermDistribution, sides: Sequence[Sides]
) -> NDArray[np.float64]:
    """Return the median of signed log10(1 + |x|), the best estimate under absolute error."""
    near = np.zeros((len(sides), 3, LAGS), TERM_RECORD)  # the third side is the value 0
    for row, both in zip(near, sides, strict=True):
        for side, terms in enumerate(both):
            row[side, : min(len(terms), LAGS)] = term_records(terms[:LAGS])
    side, lag, added = np.array([(2 if s is None else s, lag, add) for s, lag, add in _SINGLES]).T
    value = near["value"][:, side, lag] + added  # [gaps, single components]
    single = np.sign(value) * np.log10(1 + np.abs(value))
    single = np.where(np.isinf(value), signed_log10(near)[:, side, lag], single)

    spread = _array(distribution.scale)[..., None] * np.log(_QUANTILES / (1 - _QUANTILES))
    logistic = (_centres(distribution)[..., None] + spread).clip(0) / math.log(10)
    logistic = logistic.reshape(len(sides), -1)  # [gaps, LOGISTICS * quantiles]
    weights = np.exp(_array(distribution.log_weights))
    positive, count = _array(distribution.positive.sigmoid()), len(_QUANTILES)
    shares = [weights[:, -LOGISTICS:] * sign / count for sign in (positive, 1 - positive)]

    points = np.concatenate([single, logistic, -logistic], 1)
    mass = np.concatenate([weights[:, :-LOGISTICS], *(s.repeat(count, 1) for s in shares)], 1)
    order = points.argsort(1)
    middle = (np.take_along_axis(mass, order, 1).cumsum(1) >= 0.5).argmax(1)
    return np.take_along_axis(points, order, 1)[np.arange(len(sides)), middle]


def _plausible(ranked: list[tuple[int, float]], median: float) -> list[tuple[int, float]]:
    """Drop the values that are unlikely and far from the median magnitude.

    Where a term is huge, each value near it is less likely than a wild guess such as 0.
    """
    misses = np.abs(signed_log10(term_records(value for value, _ in ranked)) - median)
    pairs = zip(ranked, misses <= misses.min() + _NEAR, strict=True)
    return [each for each, near in pairs if near or each[1] > _LIKELY]


def _near_centres(distribution: TermDistribution) -> list[set[int]]:
    """Return the integers around each centre with the likeliest residues, for each period."""
    residues = torch.stack([each.argmax(1) for each in distribution.residues], 1).tolist()
    signs = torch.where(distribution.positive > 0, 1, -1).tolist()
    proposals = []
    for wanted, logs, sign in zip(residues, _centres(distribution).tolist(), signs, strict=True):
        classes = [0]
        for residue, modulus, period in zip(wanted, MODULI, PERIODS, strict=False):
            # The Chinese remainder theorem, one modulus at a time.
            lift = (residue - classes[-1]) * pow(period, -1, modulus) % modulus
            classes.append(classes[-1] + period * lift)
        found = set()
        for centre in (s * _integer_at(log) for s, log in zip(sign, logs, strict=True)):
            for residue, period in zip(classes, PERIODS, strict=True):
                below = centre - (centre - residue) % period
                found |= {below, below + period}
        proposals.append(found)
    return proposals


def _centres(distribution: TermDistribution) -> NDArray[np.float64]:
    anchor = distribution.neighbours.anchor()[:, None]
    return anchor + _array(distribution.centre)  # [gaps, LOGISTICS]


def _integer_at(log: float) -> int:
    """Return the n >= 0 whose ln(1 + n) is about `log`, also beyond the range of floats."""
    log = min(max(log, 0.0), _LARGEST_LOG)
    shift = max(int(log / math.log(2)) - 60, 0)
    return (round(math.exp(log - shift * math.log(2))) << shift) - 1


def _array(tensor: torch.Tensor) -> NDArray[np.float64]:
    return tensor.detach().cpu().double().numpy()
