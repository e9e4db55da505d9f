"""Formulas for generating functions, triangles and multiplicative sequences."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import comb, gcd, isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.formulas.formula import (
    Formula,
    Number,
    Writer,
    bracketed,
    initial_terms,
    offset,
    power,
    product,
    quotient,
    total,
)
from seqtab.bertis.rules.families.recurrences import CELLS, algebraic_equation, pascal_ansatz
from seqtab.bertis.rules.families.triangles import Triangle
from seqtab.bertis.rules.primes import factors
from seqtab.bertis.rules.relations import RelationSolver

_MAX_SERIES_TERMS = 80
_MAX_MULTIPLICATIVE_TERMS = 400

_Powers = Mapping[tuple[int, int], int]  # the coefficient of x^i A(x)^j, by (i, j)
# What each column of `pascal_ansatz` holds: a weight, and a cell or None for a constant.
_Column = tuple[str, tuple[int, int] | None]
_CONSTANT: list[_Column] = [("", cell) for cell in (*CELLS[:3], None, *CELLS[3:])]
_WEIGHTED: list[_Column] = [
    *(("", cell) for cell in CELLS[:3]),
    *((weight, cell) for weight in "nk" for cell in CELLS[1:3]),
    *((weight, CELLS[0]) for weight in "nk"),
]


@dataclass(frozen=True)
class Algebraic(Formula):
    """The coefficients of a power series that solves a polynomial equation."""

    equation: _Powers
    initial: tuple[int, ...]  # they choose among the roots
    slope: int  # the first nonzero coefficient of the equation's derivative in A
    unknowns: int

    def terms(self, count: int) -> list[Number]:
        terms: list[Number] = list(self.initial)
        delay = len(terms) - 1  # the power of x at which the derivative has `slope`
        while len(terms) < min(count, _MAX_SERIES_TERMS):
            residual = _substituted(self.equation, terms, len(terms) + delay + 1)
            if any(residual[:-1]):
                break
            terms.append(quotient(-residual[-1], self.slope))
        return terms[:count]

    @property
    def spent(self) -> int:
        return len(self.initial) + self.unknowns

    def define(self, letter: str, writer: Writer) -> str:
        ordered = sorted(self.equation.items(), key=lambda item: item[0][::-1], reverse=True)
        unit = gcd(*self.equation.values()) * (1 if ordered[0][1] > 0 else -1)
        side = total((c // unit, product(power("x", i), power("G", j))) for (i, j), c in ordered)
        first = initial_terms(letter, self.initial)
        return f"the generating function G of {letter} satisfies {side} = 0{first}"


def _substituted(equation: _Powers, terms: list[Any], size: int) -> NDArray[Any]:
    """Return the first `size` coefficients of the equation's left side at this power series."""
    result = np.zeros(size, object)
    for j in range(max(j for _, j in equation), -1, -1):
        result = np.convolve(result, np.array(terms[:size], object))[:size]
        for i in range(size):
            result[i] += equation.get((i, j), 0)
    return result


def fit_algebraic(terms: list[int]) -> Formula | None:
    if not (found := algebraic_equation(terms[:-1])):
        return None
    degree, solution = found
    equation: Counter[tuple[int, int]] = Counter()
    for column, coefficient in solution.coefficients.items():
        i, j = column // degree, column % degree + 1
        for k in range(j + 1):  # the ansatz is about the series without its constant term
            equation[i, k] += coefficient * comb(j, k) * (-terms[0]) ** (j - k)
    # The ansatz leaves a polynomial in x free.
    free = _substituted(equation, terms, min(len(terms), 32) // (degree + 1))
    equation.subtract({(i, 0): coefficient for i, coefficient in enumerate(free)})
    derivative = {(i, j - 1): j * c for (i, j), c in equation.items() if j}
    slopes = _substituted(derivative, terms, len(terms) // 2)
    if not slopes.any():
        return None
    delay = int(slopes.nonzero()[0][0])
    kept = {powers: c for powers, c in equation.items() if c}
    unknowns = solution.support.order + int(np.count_nonzero(free))
    return Algebraic(kept, tuple(terms[: delay + 1]), slopes[delay], unknowns)


@dataclass(frozen=True)
class TriangleRecurrence(Formula):
    """A triangle T(n, k), 0 <= k <= n, read by rows. Each cell follows from those above it."""

    equation: Mapping[_Column, int]
    apex: int
    edges: tuple[Formula | None, Formula | None]  # T(n, 0) and T(n, n), if the equation fails there
    unknowns: int

    def terms(self, count: int) -> list[Number]:
        rows = isqrt(2 * count) + 1
        left, right = (edge.terms(rows) if edge else [] for edge in self.edges)
        cells: dict[tuple[int, int], Number] = {(0, 0): self.apex}
        for n, k in _cells(count)[1:]:
            edge = left if k == 0 else right if k == n else []
            if edge:
                value = edge[n] if n < len(edge) else None
            else:
                value = _cell(self.equation, cells, n, k)
            if value is None:
                break
            cells[n, k] = value
        return list(cells.values())

    @property
    def spent(self) -> int:
        return 1 + self.unknowns + sum(edge.spent for edge in self.edges if edge)

    @property
    def bits(self) -> float:
        return sum(edge.bits for edge in self.edges if edge)

    def define(self, letter: str, writer: Writer) -> str:
        lead = [(c, weight) for (weight, cell), c in self.equation.items() if cell == CELLS[0]]
        unit = gcd(*self.equation.values()) * (1 if lead[0][0] > 0 else -1)
        side = total(
            (
                -c // unit,
                product(weight, f"T(n{offset(-cell[0])}, k{offset(-cell[1])})" if cell else ""),
            )
            for (weight, cell), c in self.equation.items()
            if cell != CELLS[0]
        )
        if (below := total((c // unit, weight) for c, weight in lead)) != "1":
            side = f"{bracketed(side, ' ')}/{bracketed(below, ' *-')}"
        given = [f"T(0, 0) = {self.apex}"]
        given += [
            f"T(n, {k}) = {writer.term(edge)}"
            for k, edge in zip("0n", self.edges, strict=True)
            if edge
        ]
        return (
            f"{letter} is the triangle T(n, k) = {side} for 0 <= k <= n, read by rows, "
            f"with {', '.join(given)} and 0 outside"
        )


def _cells(count: int) -> list[tuple[int, int]]:
    return [(n, k) for n in range(isqrt(2 * count) + 1) for k in range(n + 1)][:count]


def _cell(
    equation: Mapping[_Column, int], cells: Mapping[tuple[int, int], Number], n: int, k: int
) -> Number | None:
    rest: Number = 0
    lead = 0
    for (weight, cell), coefficient in equation.items():
        coefficient *= {"": 1, "n": n, "k": k}[weight]
        if cell == CELLS[0]:
            lead += coefficient
        else:
            rest += coefficient * (cells.get((n - cell[0], k - cell[1]), 0) if cell else 1)
    return quotient(-rest, lead) if lead else None


def fit_triangle(
    terms: list[int], fit_edge: Callable[[list[int]], Formula | None]
) -> Formula | None:
    cells = dict(zip(_cells(len(terms)), terms, strict=True))
    last = max(i for i, (n, k) in enumerate(cells) if 0 < k < n)
    starts = [n * (n + 1) // 2 for n in range(isqrt(2 * last) + 3)]
    layout = Triangle(last, starts, list(cells)[: last + 1])
    for weighted, columns in ((False, _CONSTANT), (True, _WEIGHTED)):
        found = RelationSolver(terms[:last], []).solve(pascal_ansatz(layout, weighted))
        if not found or found.support.misses:
            continue
        equation = {columns[i]: c for i, c in found.coefficients.items()}
        if all(cell != CELLS[0] for _, cell in equation):
            continue
        edges = []
        for side in (0, 1):
            line = [(n, k) for n, k in cells if k == n * side]
            holds = all(_cell(equation, cells, *at) == cells[at] for at in line[1:])
            edges.append(None if holds else fit_edge([cells[at] for at in line]))
        return TriangleRecurrence(equation, terms[0], (edges[0], edges[1]), found.support.order)
    return None


@dataclass(frozen=True)
class Multiplicative(Formula):
    """A sequence from n = 1 that is multiplicative, or additive, over coprime factors."""

    at_prime_powers: Mapping[int, int]
    additive: bool

    def terms(self, count: int) -> list[Number]:
        terms = [int(not self.additive)]
        for n in range(2, count + 1):
            prime, exponent = factors(n)[0]
            if (part := prime**exponent) not in self.at_prime_powers:
                break
            u, v = self.at_prime_powers[part], terms[n // part - 1]
            terms.append(u + v if self.additive else u * v)
        return [*terms]

    @property
    def spent(self) -> int:
        return len(self.at_prime_powers)

    def define(self, letter: str, writer: Writer) -> str:
        a, sign = letter, " + " if self.additive else "*"
        values = {1: int(not self.additive), **self.at_prime_powers}
        listed = ", ".join(f"{a}({n}) = {term}" for n, term in values.items())
        return f"{a}(u*v) = {a}(u){sign}{a}(v) for coprime u, v >= 1, with {listed}"


def fit_multiplicative(terms: list[int]) -> Formula | None:
    if terms[0] not in (0, 1) or len(terms) > _MAX_MULTIPLICATIVE_TERMS:
        return None
    values = {n: term for n, term in enumerate(terms, 1) if len(factors(n)) == 1}
    return Multiplicative(values, additive=terms[0] == 0)
