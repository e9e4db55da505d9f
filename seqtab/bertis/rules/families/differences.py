"""Sequences that differences reduce to zero: polynomials and quasi-polynomials."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from operator import sub

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.rules.proposal import Proposal, Stream, Support, divide, information

_MAX_DEGREE = 15
_SPAN = 64
_EXACT_IN_FLOAT = 2**42


def polynomial(stream: Stream) -> Iterator[Proposal]:
    """The lowest order of differences that best vanishes on both sides of the gap."""
    reach = _MAX_DEGREE + 5
    left, right = stream.left[-reach:], stream.right[:reach]
    gap, row = len(left), [*left, 0, *right]
    best: tuple[int, int, int, int] | None = None
    for order in range(1, min(_MAX_DEGREE + 2, len(row) - 1)):
        row = list(map(sub, row[1:], row))
        # The gap, so far taken as 0, adds weights[gap - i] times itself to entry i.
        first, last = max(gap - order, 0), min(gap, len(row) - 1)
        weights = _weights(order)
        value = divide(-row[last], weights[gap - last])
        if value is None:
            continue
        if first == last:
            if row[first - 1 if first else 1]:
                continue
        elif row[last - 1] + value * weights[gap - last + 1]:
            continue
        if any(row[i] + value * weights[gap - i] for i in range(first, last)):
            continue
        confirmed = last - first + _zeros(row[:first][::-1]) + _zeros(row[last + 1 :])
        if best is None or confirmed > best[0]:
            best = confirmed, len(row) - 1 - confirmed, order - 1, value
        if confirmed == len(row) - 1:
            break
    if best is not None and (answer := stream.restore([best[3]])) is not None:
        used = best[0] + best[2] + 1
        support = Support(*best[:3], bits=information(left[-used:] + right[:used]))
        yield Proposal(answer, "polynomial", support, stream.name)


@cache
def _weights(order: int) -> list[int]:
    return [(-1) ** (order - k) * comb(order, k) for k in range(order + 1)]


def _zeros(row: list[int]) -> int:
    return next((i for i, entry in enumerate(row) if entry), len(row))


def quasi_polynomial(left: list[int], right: list[int]) -> Iterator[Proposal]:
    """Tries products of (1 - x^k): with nothing to fit, few terms confirm a long recurrence."""
    right = right[: _SPAN // 2]
    left = left[-(_SPAN - 1 - len(right)) :]
    terms = [*left, 0, *right]
    length, lag = len(terms), len(right)
    if length < 6 or max(map(abs, terms)) >= _EXACT_IN_FLOAT:
        return
    operators, degrees = _operators()
    count = int(degrees.searchsorted(length - 2))
    operators, degrees = operators[:count, :length], degrees[:count]
    # windows[k, e] is the term k places before the e-th from the end.
    lags = np.add.outer(np.arange(length), np.arange(length))
    windows = np.array(terms[::-1] + [0] * length, float)[lags]
    # The latest equation that holds the gap gives its value.
    latest = np.maximum(lag - degrees, 0)
    rows = np.arange(count)
    weight = operators[rows, lag - latest]
    near = operators @ windows[:, : max(lag + 1, 3)]
    values = np.round(-near[rows, latest] / np.where(weight == 0, np.inf, weight))
    alive = (weight != 0) & (np.abs(values) < _EXACT_IN_FLOAT)
    for e in range(3):
        alive &= near[:, e] + (values * operators[:, lag - e] if e <= lag else 0) == 0
    if not alive.any():
        return
    operators, degrees, values, latest = (
        operators[alive],
        degrees[alive],
        values[alive],
        latest[alive],
    )
    residuals = operators @ windows + values[:, None] * (operators @ (lags == lag))
    holds = (residuals == 0) & (np.arange(length) < length - degrees[:, None])
    runs = np.where(holds.argmin(1) > latest, holds.argmin(1), 0)
    best = int(runs.argmax())
    if runs[best]:
        run, degree = int(runs[best]), int(degrees[best])
        votes = int((values[runs > 0] == values[best]).sum())
        support = Support(
            confirmed=run - 1,
            misses=length - degree - run,
            order=degree,
            votes=votes,
            against=int((runs > 0).sum()) - votes,
            bits=information(terms[-run - degree : -1]),
        )
        yield Proposal(int(values[best]), "quasi-polynomial", support)


@cache
def _operators() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The coefficients [operators, _SPAN] and the degrees, lowest degree first."""
    products: set[tuple[int, ...]] = set()
    for size, largest in ((1, 40), (2, 20), (3, 10), (4, 6), (5, 4)):
        for steps in combinations_with_replacement(range(1, largest + 1), size):
            products.update(((1,) * ones + steps) for ones in range(3 if size < 3 else 2))
    products.update((k,) * size for k in range(2, 13) for size in range(3, 8) if k * size < 56)
    ordered = sorted(products, key=lambda steps: (sum(steps), steps))
    operators = np.zeros((len(ordered), _SPAN))
    operators[:, 0] = 1
    for operator, steps in zip(operators, ordered, strict=True):
        for step in steps:
            operator[step:] = operator[step:] - operator[:-step]
    return operators, np.array([sum(steps) for steps in ordered])
