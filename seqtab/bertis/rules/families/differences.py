"""Rules for polynomials and quasi-polynomials, which repeated differences reduce to zero."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.rules.proposal import (
    Proposal,
    Subquestion,
    Support,
    exact_quotient,
    information_bits,
    steps_of,
)

_MAX_DEGREE = 15
_SPAN = 64
_EXACT_IN_FLOAT = 2**42


def polynomial(question: Subquestion) -> Iterator[Proposal]:
    """Propose the value that makes the most differences of some order vanish around the gap."""
    reach = _MAX_DEGREE + 5
    left, right = question.left[-reach:], question.right[:reach]
    gap, row = len(left), [*left, 0, *right]
    best: Support | None = None
    best_value = 0
    for order in range(1, min(_MAX_DEGREE + 2, len(row) - 1)):
        row = steps_of(row)
        # The gap, so far taken as 0, adds weights[gap - i] times itself to entry i.
        first, last = max(gap - order, 0), min(gap, len(row) - 1)
        weights = _signed_binomials(order)
        value = exact_quotient(-row[last], weights[gap - last])
        if value is None:
            continue
        if first == last:
            if row[first - 1 if first else 1]:
                continue
        elif row[last - 1] + value * weights[gap - last + 1]:
            continue
        if any(row[i] + value * weights[gap - i] for i in range(first, last)):
            continue
        confirmed = (
            last - first + _leading_zeros(row[:first][::-1]) + _leading_zeros(row[last + 1 :])
        )
        if best is None or confirmed > best.confirmed:
            best = Support(confirmed, misses=len(row) - 1 - confirmed, order=order - 1)
            best_value = value
        if confirmed == len(row) - 1:
            break
    if best is not None and (answer := question.restore([best_value])) is not None:
        used = best.confirmed + best.order + 1
        support = best._replace(bits=information_bits(left[-used:] + right[:used]))
        yield Proposal(answer, "polynomial", support, question.name)


@cache
def _signed_binomials(order: int) -> list[int]:
    return [(-1) ** (order - k) * comb(order, k) for k in range(order + 1)]


def _leading_zeros(row: list[int]) -> int:
    return next((i for i, entry in enumerate(row) if entry), len(row))


def quasi_polynomial(left: list[int], right: list[int]) -> Iterator[Proposal]:
    """Propose from the product of (1 - x^k) operators that turns the most terms into zeros.

    There is nothing to fit, so a few terms can confirm a long recurrence.
    """
    if found := best_operator(left, right):
        yield found[0]


def best_operator(left: list[int], right: list[int]) -> tuple[Proposal, list[int]] | None:
    """Return what `quasi_polynomial` proposes, and the coefficients of its operator."""
    right = right[: _SPAN // 2]
    left = left[-(_SPAN - 1 - len(right)) :]
    terms = [*left, 0, *right]
    length, lag = len(terms), len(right)
    if length < 6 or max(map(abs, terms)) >= _EXACT_IN_FLOAT:
        return None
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
    for e in range(3):  # the last three equations rule out most operators cheaply
        alive &= near[:, e] + (values * operators[:, lag - e] if e <= lag else 0) == 0
    if not alive.any():
        return None
    operators, degrees = operators[alive], degrees[alive]
    values, latest = values[alive], latest[alive]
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
            bits=information_bits(terms[-run - degree : -1]),
        )
        operator = operators[best, : degree + 1].astype(np.int64).tolist()
        return Proposal(int(values[best]), "quasi-polynomial", support), operator
    return None


@cache
def _operators() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the products' coefficients, [operators, _SPAN], and degrees, lowest degree first."""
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
