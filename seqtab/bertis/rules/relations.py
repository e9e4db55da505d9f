"""Finds an integer relation among a sequence's terms, and solves it for the gap.

The search is Gaussian elimination modulo a prime. Its result is checked in exact integers.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.rules.proposal import Support, exact_quotient, information_bits

# Indices that stand for a constant, or for a term outside the sequence. They count from the end
# of the solver's terms.
ONE, ZERO, OUTSIDE = -1, -2, -3
_FAST_PRIME = 2**31 - 1  # products fit in int64
_LARGE_PRIME = 2**255 - 19  # for coefficients too large to recover from the fast one
_UNRELATED = 1_234_567_891  # the value of an outside term, which no relation should fit


@dataclass(frozen=True)
class Ansatz:
    """The form of a relation: linear equations in unknown coefficients x, one for each column c.

    Equation e says that the sum of x[c] weight[c, e] a(first[c, e]) a(second[c, e]) is 0.
    Simple columns come first, so the simplest relation is found first. Late equations come
    first, so that irregular initial terms only cut a run of agreeing equations short.
    """

    first: NDArray[np.int64]  # [columns, equations]
    weight: NDArray[np.int64]
    second: NDArray[np.int64] | None = None

    def uses(self, index: int) -> NDArray[np.bool_]:
        found = self.first == index
        return found if self.second is None else found | (self.second == index)

    def select(self, index: Any) -> "Ansatz":
        second = None if self.second is None else self.second[index]
        return Ansatz(self.first[index], self.weight[index], second)

    def modulo(self, values: NDArray[Any], prime: int) -> NDArray[Any]:
        matrix = values[self.first] * (self.weight.astype(values.dtype) % prime) % prime
        return matrix if self.second is None else matrix * values[self.second] % prime

    def residuals(self, values: NDArray[Any], coefficients: NDArray[Any]) -> list[int]:
        matrix = values[self.first] * self.weight
        if self.second is not None:
            matrix = matrix * values[self.second]
        return (coefficients @ matrix).tolist()


class Solution(NamedTuple):
    value: int  # of the gap
    support: Support
    coefficients: dict[int, int]  # by the ansatz's column, without the zeros


class RelationSolver:
    """Fits ansatzes to one question. Indices past the question's end refer to `extra`."""

    def __init__(self, left: list[int], right: list[int], extra: Sequence[int] = ()) -> None:
        self.gap, self.length = len(left), len(left) + 1 + len(right)
        terms = [*left, 0, *right, *extra, _UNRELATED, 0, 1]
        self._information = information_bits(left) + information_bits(right)
        self._exact = np.array(terms, object)
        self._fast = np.array([term % _FAST_PRIME for term in terms])

    def solve(self, ansatz: Ansatz) -> Solution | None:
        """Fit the equations that do not involve the gap, and return the gap that they imply."""
        without_gap = np.flatnonzero(~ansatz.uses(self.gap).any(0))
        if len(without_gap) < 2:
            return None
        known = ansatz.select(np.s_[:, without_gap[: len(ansatz.first) + 8]])
        for surplus, run, relation in _relations(known.modulo(self._fast, _FAST_PRIME)):
            columns = np.flatnonzero(relation)
            unknowns = run - surplus
            coefficients = rational_reconstruction(relation[columns].tolist(), _FAST_PRIME)
            if not coefficients and surplus == 0:
                continue
            fitted = known.select(np.s_[columns, :run])
            if not self._holds(fitted, coefficients):
                if surplus == 0:
                    continue
                coefficients = self._large_coefficients(fitted)
                if not self._holds(fitted, coefficients):
                    continue
            found = self._solve_for_gap(
                ansatz.select(columns), np.array(coefficients, object), unknowns
            )
            if found is not None:
                return Solution(*found, dict(zip(columns.tolist(), coefficients, strict=True)))
        return None

    def _holds(self, ansatz: Ansatz, coefficients: list[int]) -> bool:
        if not coefficients:
            return False
        return not any(ansatz.residuals(self._exact, np.array(coefficients, object)))

    def _large_coefficients(self, ansatz: Ansatz) -> list[int]:
        """Solve again modulo the large prime."""
        size = len(ansatz.first)
        few = ansatz.select(np.s_[:, : size + 2])
        matrix = np.hstack([few.modulo(self._exact, _LARGE_PRIME), np.eye(size, dtype=object)])
        for column in range(size - 1):
            _eliminate(matrix, column, _LARGE_PRIME)
        return rational_reconstruction(matrix[-1, -size:].tolist(), _LARGE_PRIME)

    def _solve_for_gap(
        self, ansatz: Ansatz, coefficients: NDArray[Any], unknowns: int
    ) -> tuple[int, Support] | None:
        # An equation with no term in it holds, but confirms nothing.
        usable = ~ansatz.uses(OUTSIDE).any(0) & ~ansatz.uses(ZERO).all(0)
        ansatz = ansatz.select(np.s_[:, usable])
        at_gap = ansatz.select(np.s_[:, ansatz.uses(self.gap).any(0)])
        values = self._exact.copy()
        trials = []  # the residuals at a gap of 0 and of 1, which fix each equation's root
        for trial in (0, 1):
            values[self.gap] = trial
            trials.append(at_gap.residuals(values, coefficients))
        roots = Counter(exact_quotient(zero, zero - one) for zero, one in zip(*trials, strict=True))
        value = next((root for root, _ in roots.most_common() if root is not None), None)
        if value is None:
            return None
        values[self.gap] = value
        residuals = ansatz.residuals(values, coefficients)
        agree = residuals.count(0)
        # An equation that is quadratic in the gap may have been solved as if it were linear.
        at_gap_agree = at_gap.residuals(values, coefficients).count(0)
        if agree <= unknowns or not at_gap_agree:
            return None
        return value, Support(
            confirmed=agree - 1 - unknowns,
            misses=len(residuals) - agree,
            order=unknowns,
            votes=at_gap_agree,
            against=len(trials[0]) - at_gap_agree,
            bits=self._information,
        )


def _eliminate(matrix: NDArray[Any], column: int, prime: int) -> int:
    """Clear the first equation that `column` leaves unsolved from all later columns."""
    current, later = matrix[column], matrix[column + 1 :]
    pivot = int(current.nonzero()[0][0])
    reduced = later * current[pivot]
    reduced -= later[:, pivot, None] * current
    # NumPy divides by a constant several times as fast as it takes a remainder.
    np.subtract(reduced, reduced // prime * prime, out=later)
    return pivot


def _relations(matrix: NDArray[np.int64]) -> list[tuple[int, int, NDArray[np.int64]]]:
    """Return the two best relations as (surplus equations, equations that hold, coefficients)."""
    columns, equations = matrix.shape
    matrix = np.hstack([matrix, np.eye(columns, dtype=np.int64)])
    pivots: list[int] = []
    found = []
    for column in range(columns):
        run = min(_eliminate(matrix, column, _FAST_PRIME), equations)
        surplus = run - bisect_left(pivots, run)
        # With no surplus, small integer coefficients are the only evidence.
        last = run == equations or column == columns - 1
        if (surplus > 2 and 2 * run >= equations) or (last and run) or surplus > column > 1:
            found.append((surplus, run, matrix[column, equations:]))
        if run == equations:
            break
        insort(pivots, run)
    return sorted(found, key=lambda relation: -relation[0])[:2]


def rational_reconstruction(residues: list[int], prime: int) -> list[int]:
    """Return small integers that are proportional to `residues`, or an empty list."""
    if not residues[-1]:
        return []
    bound = isqrt(prime // 2)
    unit = pow(residues[-1], -1, prime)
    denominator = 1
    for residue in residues:
        r0, r1, t0, t1 = prime, residue * unit * denominator % prime, 0, 1
        while r1 > bound:
            quotient = r0 // r1
            r0, r1, t0, t1 = r1, r0 - quotient * r1, t1, t0 - quotient * t1
        denominator *= abs(t1)
        if denominator > bound:
            return []
    half = prime // 2
    return [(residue * unit * denominator + half) % prime - half for residue in residues]
