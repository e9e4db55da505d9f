"""The families of recurrences that are fitted to a question."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.proposal import Proposal, Stream
from seqtab.bertis.relations import ONE, OUTSIDE, ZERO, Ansatz, Solver
from seqtab.bertis.triangles import Triangle

MAX_UNKNOWNS = 36
_CERTAIN = 6  # confirmations after which richer families only find the same relation again

# (rule, variant, degree of the coefficients, terms of the free polynomial)
_FAMILIES = (
    ("linear-recurrence", "terms", 0, 1),
    ("linear-recurrence", "homogeneous", 0, 0),
    ("linear-recurrence", "plus-polynomial", 0, 4),
    ("polynomial-recurrence", "degree-1", 1, 1),
    ("polynomial-recurrence", "degree-2", 2, 0),
    ("polynomial-recurrence", "degree-3", 3, 0),
    ("polynomial-recurrence", "degree-4", 4, 0),
    ("polynomial-recurrence", "degree-6", 6, 0),
)
_QUADRATIC_LAGS = ((-1, -1), (0, -1), (1, -1), (1, 1), (2, -1), (0, 2), (1, 2), (0, 1), (2, 2))
_SOMOS_LAGS = ((2, 2), (1, 3), (0, 4), (2, 3), (1, 4), (0, 5), (3, 3), (2, 4), (1, 5), (0, 6))
_CUBIC_LAGS = ((1, 1), (0, 2), (1, 2), (0, 3), (-1, -1), (1, -1), (2, -1), (0, -1))


def recurrences(left: list[int], right: list[int], triangles: list[Triangle]) -> list[Proposal]:
    solver = Solver(left, right)
    proposals = []
    for rule, via, ansatz in _ansatzes(solver.length, solver.gap, triangles):
        if found := solver.solve(ansatz):
            value, support = found
            proposals.append(Proposal(value, rule, support, via))
            if support.confirmed >= _CERTAIN and not support.misses and support.order > 1:
                break
    return proposals


def stream_recurrences(stream: Stream) -> Iterator[Proposal]:
    """The two most fruitful families, on a transform of the question."""
    solver = Solver(stream.left, stream.right)
    for rule, degree, free in (("linear-recurrence", 0, 1), ("polynomial-recurrence", 2, 0)):
        ansatz = _lagged(solver.length, solver.gap, degree, free)
        found = ansatz and solver.solve(ansatz)
        if found and (value := stream.restore([found[0]])) is not None:
            yield Proposal(value, rule, found[1], stream.name)
            return


def _ansatzes(
    length: int, gap: int, triangles: list[Triangle]
) -> Iterator[tuple[str, str, Ansatz]]:
    for rule, via, degree, free in _FAMILIES:
        if ansatz := _lagged(length, gap, degree, free):
            yield rule, via, ansatz
    for via, lags in (("terms", _QUADRATIC_LAGS), ("somos", _SOMOS_LAGS), ("cross", _CUBIC_LAGS)):
        yield "quadratic-recurrence", via, _quadratic(length, lags)
    for base in (2, 3):
        yield "halving-recurrence", f"base-{base}", _halving(length, gap, base)
    for triangle in triangles:
        yield "triangle-recurrence", "constant", _pascal(triangle, weighted=False)
        yield "triangle-recurrence", "weighted", _pascal(triangle, weighted=True)


def _inside(index: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    return np.where((index >= 0) & (index < length), index, OUTSIDE)


def _lagged(length: int, gap: int, degree: int, free: int) -> Ansatz | None:
    """p0(n) a(n) + p1(n) a(n - 1) + ... = q(n), of the highest order the terms determine."""

    def determined(order: int) -> bool:
        equations = max(gap - order, 0) + max(length - 1 - gap - order, 0)
        return free + (order + 1) * (degree + 1) - 1 <= min(equations, MAX_UNKNOWNS)

    order = 0
    while determined(order + 1):
        order += 1
    if order == 0:
        return None
    n = np.arange(length - 1, -1, -1)
    lag, power = np.divmod(np.arange((order + 1) * (degree + 1)), degree + 1)
    first = np.vstack([np.full((free, length), ONE), _inside(n - lag[:, None], length)])
    return Ansatz(first, n ** np.concatenate([np.arange(free), power])[:, None])


def _quadratic(length: int, lags: tuple[tuple[int, int], ...]) -> Ansatz:
    """A sum of products a(n - i) a(n - j); a lag of -1 leaves its factor out."""
    n = np.arange(length - 1, 1, -1)
    lag = np.array(lags).T[:, :, None]  # [2, columns, 1]
    first, second = np.where(lag < 0, ONE, _inside(n - lag, length))
    return Ansatz(first, np.ones_like(first), second)


def _halving(length: int, gap: int, base: int) -> Ansatz:
    """a(n), for n in the gap's class modulo `base`, from its predecessors and a(n / base)."""
    n = np.arange(gap % base, length, base)[::-1]
    part = n // base
    first = _inside(np.array([n, n, part, part - 1, n, part + 1, n - 1, n - 2]), length)
    weight = np.ones_like(first)
    first[[0, 4]], weight[4] = ONE, n
    return Ansatz(first, weight)


def _pascal(triangle: Triangle, weighted: bool) -> Ansatz:
    """T(r, c) from the cells above it, with coefficients constant or linear in r and c."""
    row, column = np.array(triangle.cells[::-1]).T
    shifts = [(0, 0), (1, 0), (1, 1)]
    if not weighted:
        shifts += [(2, 1), (2, 0), (2, 2), (0, 1), (1, -1), (1, 2)]
    up, back = np.array(shifts).T[:, :, None]
    r, c, starts = row - up, column - back, np.array(triangle.starts)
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
