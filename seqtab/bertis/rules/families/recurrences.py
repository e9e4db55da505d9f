"""Rules that fit a recurrence to a question. Each writes an `Ansatz` for the solver."""

from collections.abc import Iterator
from functools import lru_cache
from operator import mul

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.rules.families.triangles import Triangle
from seqtab.bertis.rules.proposal import Proposal, Subquestion
from seqtab.bertis.rules.relations import ONE, OUTSIDE, ZERO, Ansatz, RelationSolver, Solution

_MAX_LINEAR_UNKNOWNS = 40
_MAX_UNKNOWNS = 24
_MAX_POWER = 5
# (degree of the coefficients, terms of the free polynomial)
POLYNOMIAL_FAMILIES = ((1, 1), (2, 0), (3, 0), (5, 0))
QUADRATIC_LAGS = ((-1, -1), (0, -1), (1, -1), (1, 1), (2, -1), (0, 2), (1, 2), (0, 1), (2, 2))
SOMOS_LAGS = ((2, 2), (1, 3), (0, 4), (2, 3), (1, 4), (0, 5), (3, 3), (2, 4), (1, 5), (0, 6))
# The cells that a triangle's recurrence relates, as (rows up, columns back).
CELLS = ((0, 0), (1, 0), (1, 1), (2, 1), (2, 0), (2, 2), (0, 1), (1, -1), (1, 2))


def linear_recurrences(left: list[int], right: list[int]) -> Iterator[Proposal]:
    """Fit a linear recurrence with constant coefficients."""
    solver = RelationSolver(left, right)
    variants = [("terms", 1)]
    if solver.length < 32:  # without a constant, these few terms determine one more lag
        variants.append(("homogeneous", 0))
    for variant, free in variants:
        ansatz = lagged_ansatz(solver.length, solver.gap, 0, free)
        if ansatz and (found := solver.solve(ansatz)):
            yield Proposal(found.value, "linear-recurrence", found.support, variant)
            return


def other_recurrences(
    left: list[int], right: list[int], triangle: Triangle | None
) -> Iterator[Proposal]:
    """Fit the polynomial, quadratic, halving and triangle recurrences that suit the terms."""
    solver = RelationSolver(left, right)
    bits = max(map(abs, left + right)).bit_length()
    for rule, variant, ansatz in _ansatzes(solver.length, solver.gap, bits, triangle):
        if ansatz and (found := solver.solve(ansatz)):
            value, support, _ = found
            # Some weights vanish along a row or a column, where they fit any terms.
            if rule == "triangle-recurrence" and support.misses > support.confirmed:
                continue
            yield (proposal := Proposal(value, rule, support, variant))
            if proposal.conclusive:
                return


def algebraic_recurrences(left: list[int]) -> Iterator[Proposal]:
    """Fit a polynomial equation in x and the generating function, for the term after `left`."""
    if found := algebraic_equation(left):
        degree, solution = found
        yield Proposal(solution.value, "algebraic-recurrence", solution.support, f"degree-{degree}")


def algebraic_equation(left: list[int]) -> tuple[int, Solution] | None:
    """Return the lowest degree for which `algebraic_ansatz` has a solution, and that solution."""
    size = len(left) + 1
    if not 12 <= size <= 64 or not size // 2 < max(map(abs, left)).bit_length() < 8 * size:
        return None
    # Without a constant term, the series' higher powers do not reach the gap.
    series = [0, *left[1:], 0]
    powers = [series]
    while len(powers) < _MAX_POWER:
        last = powers[-1]
        powers.append([sum(map(mul, last, series[n:0:-1])) for n in range(size)])
    solver = RelationSolver(series[:-1], [], [term for power in powers[1:] for term in power])
    for degree in range(2, _MAX_POWER + 1):
        if found := solver.solve(algebraic_ansatz(size, degree)):
            return degree, found
    return None


def transformed_recurrences(question: Subquestion) -> Iterator[Proposal]:
    """Fit the two families that succeed most often, to a transform of the question."""
    solver = RelationSolver(question.left, question.right)
    families = [("linear-recurrence", 0, 1)]
    if max(map(abs, question.left + question.right)).bit_length() > solver.length:
        families.append(("polynomial-recurrence", 2, 0))
    for rule, degree, free in families:
        ansatz = lagged_ansatz(solver.length, solver.gap, degree, free)
        found = solver.solve(ansatz) if ansatz else None
        if found and (value := question.restore([found.value])) is not None:
            yield Proposal(value, rule, found.support, question.name)
            return


def _ansatzes(
    length: int, gap: int, bits: int, triangle: Triangle | None
) -> Iterator[tuple[str, str, Ansatz | None]]:
    """Yield (rule, variant, ansatz) for the families that are likely with terms of `bits` bits."""
    if bits > 12 and 3 * bits > length:
        for degree, free in POLYNOMIAL_FAMILIES:
            yield (
                "polynomial-recurrence",
                f"degree-{degree}",
                lagged_ansatz(length, gap, degree, free),
            )
    if bits > length:
        for variant, lags in (("terms", QUADRATIC_LAGS), ("somos", SOMOS_LAGS)):
            yield "quadratic-recurrence", variant, quadratic_ansatz(length, lags)
    else:
        for base in (2, 3):
            yield "halving-recurrence", f"base-{base}", halving_ansatz(length, gap, base)
    if triangle is not None:
        yield "triangle-recurrence", "constant", pascal_ansatz(triangle, weighted=False)
        if bits > 6:
            yield "triangle-recurrence", "weighted", pascal_ansatz(triangle, weighted=True)


def _inside(index: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    return np.where((index >= 0) & (index < length), index, OUTSIDE)


@lru_cache(256)
def lagged_ansatz(length: int, gap: int, degree: int, free: int) -> Ansatz | None:
    """Write p0(n) a(n) + p1(n) a(n - 1) + ... = q(n), at the highest order that can be fitted."""
    most = _MAX_UNKNOWNS if degree else _MAX_LINEAR_UNKNOWNS

    def determined(order: int) -> bool:
        equations = max(gap - order, 0) + max(length - 1 - gap - order, 0)
        return free + (order + 1) * (degree + 1) - 1 <= min(equations, most)

    order = 0
    while determined(order + 1):
        order += 1
    if order == 0:
        return None
    n = np.arange(length - 1, -1, -1)
    lag, power = np.divmod(np.arange((order + 1) * (degree + 1)), degree + 1)
    first = np.vstack([np.full((free, length), ONE), _inside(n - lag[:, None], length)])
    return Ansatz(first, n ** np.concatenate([np.arange(free), power])[:, None])


@lru_cache(256)
def quadratic_ansatz(length: int, lags: tuple[tuple[int, int], ...]) -> Ansatz:
    """Write a sum of products a(n - i) a(n - j). A lag of -1 leaves its factor out."""
    n = np.arange(length - 1, 1, -1)
    lag = np.array(lags).T[:, :, None]  # [2, columns, 1]
    first, second = np.where(lag < 0, ONE, _inside(n - lag, length))
    return Ansatz(first, np.ones_like(first), second)


@lru_cache(256)
def halving_ansatz(length: int, gap: int, base: int) -> Ansatz:
    """Relate a(n) to its predecessors and a(n / base), for n in the gap's class modulo `base`."""
    n = np.arange(gap % base, length, base)[::-1]
    part = n // base
    first = _inside(np.array([n, n, part, part - 1, n, part + 1, n - 1, n - 2]), length)
    weight = np.ones_like(first)
    first[[0, 4]], weight[4] = ONE, n
    return Ansatz(first, weight)


@lru_cache(256)
def algebraic_ansatz(size: int, degree: int) -> Ansatz:
    """Relate the coefficients of x^shift A(x)^power, where power p starts at index (p - 1) size.

    Leaving out the first equations stands for a free polynomial in x.
    """
    shifts = min(size, 32) // (degree + 1)
    shift, power = np.divmod(np.arange(shifts * degree)[:, None], degree)
    first = power * size + np.arange(size - 1, shifts - 1, -1) - shift
    return Ansatz(first, np.ones_like(first))


def pascal_ansatz(triangle: Triangle, weighted: bool) -> Ansatz:
    """Relate T(r, c) to the cells above it, with coefficients constant or linear in r and c."""
    row, column = np.array(triangle.cells[::-1]).T
    up, back = np.array(CELLS[:3] if weighted else CELLS).T[:, :, None]
    r, c = row - up, column - back
    starts = np.array(triangle.starts)
    start = starts[np.maximum(r, 0)]
    inside = (r >= 0) & (c >= 0) & (c < starts[np.maximum(r, 0) + 1] - start)
    first = np.where(inside, start + c, ZERO)
    # The edges follow rules of their own, so only a gap on one is fitted with them.
    edge = ~(inside[1] & inside[2])
    keep = ~edge | (edge[len(row) - 1 - triangle.gap] & (row > 1))
    weight = np.ones_like(first)
    if weighted:
        first = np.vstack([first, first[1:], first[1:], first[:1], first[:1]])
        weight = np.vstack([weight, row, row, column, column, row, column])
    else:
        first = np.insert(first, 3, ONE, axis=0)
        weight = np.ones_like(first)
    return Ansatz(first[:, keep], weight[:, keep])
