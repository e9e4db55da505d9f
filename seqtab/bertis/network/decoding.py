"""From a distribution over the integers to its likeliest members and its median size."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray

from seqtab.bertis.network.distribution import MODULI, NEVER, PERIODS, SIZES, TermDistribution
from seqtab.bertis.network.features import LAGS, STEPS, VALUES
from seqtab.bertis.terms import TERM_RECORD, signed_log10, term_records
from seqtab.data.ragged import owners_of

# The terms on the left and on the right of a gap, nearest first.
Sides = tuple[Sequence[int], Sequence[int]]

# Each listed way of writing a term, in the distribution's order: (side, lag, what is added).
_WAYS: list[tuple[int | None, int, int]] = [
    *((None, 0, value) for value in range(VALUES[0], VALUES[1] + 1)),
    *((side, 0, step) for side in (0, 1) for step in range(STEPS[0], STEPS[1] + 1)),
    *((side, lag, 0) for side in (0, 1) for lag in range(LAGS)),
]
_NEAR, _LIKELY = 0.3, math.log(2e-3)  # in log10 of the term, and in ln of its probability
_SPARE_WAYS = 12  # several unlikely ways can add up to a likely term
_QUANTILES = (np.arange(16) + 0.5) / 16
_LARGEST_LOG = 1e4  # no proposal takes long to build, whatever the weights


def log_probs(distribution: TermDistribution, values: Sequence[Sequence[int]]) -> list[list[float]]:
    """Of each gap's own values."""
    gaps = owners_of(np.array([len(each) for each in values], np.int64))
    terms = term_records(value for each in values for value in each)
    flat = iter(distribution.log_prob(terms, gaps).clamp(max=0).tolist())
    return [list(islice(flat, len(each))) for each in values]


def likeliest(
    distribution: TermDistribution, sides: Sequence[Sides], k: int
) -> list[list[tuple[int, float]]]:
    """The best `k` of what each way of writing a term proposes, by their whole probability."""
    listed = distribution.ways[:, :-SIZES]
    chances, ways = listed.topk(min(2 * k + _SPARE_WAYS, len(_WAYS)))
    possible = (chances > NEVER / 2).tolist()
    proposals = _by_size(distribution)
    for found, near, best, allowed in zip(proposals, sides, ways.tolist(), possible, strict=True):
        for (side, lag, added), exists in zip((_WAYS[way] for way in best), allowed, strict=True):
            if exists:
                found.add(added if side is None else near[side][lag] + added)
    values = [sorted(found) for found in proposals]
    scored = zip(values, log_probs(distribution, values), strict=True)
    return [
        _plausible(sorted(zip(each, scores, strict=True), key=lambda pair: -pair[1]), median)[:k]
        for (each, scores), median in zip(
            scored, median_magnitudes(distribution, sides), strict=True
        )
    ]


def median_magnitudes(
    distribution: TermDistribution, sides: Sequence[Sides]
) -> NDArray[np.float64]:
    """The median of signed log10(1 + |x|), which is its best estimate under absolute error."""
    near = np.zeros((len(sides), 3, LAGS), TERM_RECORD)  # the third side is the value 0
    for row, both in zip(near, sides, strict=True):
        for side, terms in enumerate(both):
            row[side, : min(len(terms), LAGS)] = term_records(terms[:LAGS])
    side, lag, added = np.array([(2 if s is None else s, lag, add) for s, lag, add in _WAYS]).T
    value = near["value"][:, side, lag] + added  # [gaps, listed ways]
    listed = np.sign(value) * np.log10(1 + np.abs(value))
    listed = np.where(np.isinf(value), signed_log10(near)[:, side, lag], listed)

    spread = _array(distribution.scale)[..., None] * np.log(_QUANTILES / (1 - _QUANTILES))
    sized = (_centres(distribution)[..., None] + spread).clip(0) / math.log(10)
    ways, positive = np.exp(_array(distribution.ways)), _array(distribution.positive.sigmoid())
    sized = sized.reshape(len(sides), -1)  # [gaps, SIZES * quantiles]
    shares = [ways[:, -SIZES:] * sign / len(_QUANTILES) for sign in (positive, 1 - positive)]

    points = np.concatenate([listed, sized, -sized], 1)
    mass = np.concatenate([ways[:, :-SIZES], *(s.repeat(len(_QUANTILES), 1) for s in shares)], 1)
    order = points.argsort(1)
    middle = (np.take_along_axis(mass, order, 1).cumsum(1) >= 0.5).argmax(1)
    return np.take_along_axis(points, order, 1)[np.arange(len(sides)), middle]


def _plausible(ranked: list[tuple[int, float]], median: float) -> list[tuple[int, float]]:
    """Where a term is huge, each value near it is less likely than a wild guess such as 0."""
    misses = np.abs(signed_log10(term_records(value for value, _ in ranked)) - median)
    pairs = zip(ranked, misses <= misses.min() + _NEAR, strict=True)
    return [each for each, near in pairs if near or each[1] > _LIKELY]


def _by_size(distribution: TermDistribution) -> list[set[int]]:
    """Around each centre, the integers with the likeliest residues for each of the periods."""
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
    return distribution.neighbours.anchor()[:, None] + _array(distribution.centre)  # [gaps, SIZES]


def _integer_at(log: float) -> int:
    """The n >= 0 whose ln(1 + n) is about `log`, beyond the range of floats too."""
    log = min(max(log, 0.0), _LARGEST_LOG)
    shift = max(int(log / math.log(2)) - 60, 0)
    return (round(math.exp(log - shift * math.log(2))) << shift) - 1


def _array(tensor: torch.Tensor) -> NDArray[np.float64]:
    return tensor.detach().cpu().double().numpy()
