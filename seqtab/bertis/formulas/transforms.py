"""The named transforms of sequences, such as the binomial and Euler transforms, and their inverses.

Each keeps a sequence's length, and term n of its result depends only on the terms up to n. As in
the OEIS, those of divisors and of power series number the terms from 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from math import comb, prod
from typing import NamedTuple

import numpy as np

from seqtab.bertis.formulas.arithmetic import EXACT, Entry, ExactArithmetic, Rows
from seqtab.bertis.formulas.formula import Derived, Formula, Number, Writer
from seqtab.bertis.rules.primes import factors

_Map = Callable[[ExactArithmetic, Rows], Rows]


class Transform(NamedTuple):
    """A step of a formula: `apply` makes a from b, and `undo` finds b from a."""

    name: str
    apply: _Map
    undo: _Map
    most: int = 128  # terms, because the time grows with their square or cube

    def around(self, inner: Formula) -> Formula:
        return Transformed(inner, self)


@dataclass(frozen=True)
class Transformed(Derived):
    transform: Transform

    def terms(self, count: int) -> list[Number]:
        terms = self.inner.terms(min(count, self.transform.most))
        return self.transform.apply(EXACT, EXACT.array(terms)[None])[0].tolist() if terms else []

    @property
    def bits(self) -> float:
        return self.inner.bits + 4

    def define(self, letter: str, writer: Writer) -> str:
        return f"{letter} is the {self.transform.name} of {self.inner.noun(writer)}"


def _sums(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    return arithmetic.reduce(x.cumsum(1))


def _differences(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    return arithmetic.reduce(np.hstack([x[:, :1], x[:, 1:] - x[:, :-1]]))


def _products(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    result = x.copy()
    for n in range(1, x.shape[1]):
        result[:, n] = arithmetic.reduce(result[:, n - 1] * x[:, n])
    return result


def _ratios(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    return np.hstack([x[:, :1], arithmetic.divide(x[:, 1:], x[:, :-1])])


def _linear(entry: Entry) -> _Map:
    """Return the map whose term n is the sum of entry(n, k) times term k."""
    return lambda arithmetic, x: arithmetic.dot(x, arithmetic.matrix(entry, x.shape[1]).T)


def _mu(n: int) -> int:
    return prod(-1 if exponent == 1 else 0 for _, exponent in factors(n))


@cache
def _stirling(n: int, k: int, first_kind: bool) -> int:
    if k <= 0 or k >= n:
        return int(k == n)
    weight = 1 - n if first_kind else k
    return _stirling(n - 1, k - 1, first_kind) + weight * _stirling(n - 1, k, first_kind)


_pair_sums = _linear(lambda n, k: int(n - k < 2))
_alternating_sums = _linear(lambda n, k: (-1) ** (n - k))
_binomial = _linear(comb)
_inverse_binomial = _linear(lambda n, k: (-1) ** (n - k) * comb(n, k))
_moebius = _linear(lambda n, k: 0 if (n + 1) % (k + 1) else _mu((n + 1) // (k + 1)))
_divisor_sums = _linear(lambda n, k: int((n + 1) % (k + 1) == 0))
_stirling_second = _linear(lambda n, k: _stirling(n + 1, k + 1, False))
_stirling_first = _linear(lambda n, k: _stirling(n + 1, k + 1, True))


def _feedback(
    arithmetic: ExactArithmetic, x: Rows, inverse: bool, weight: Entry | None, by_n: bool = False
) -> Rows:
    """Solve a(n) = b(n) + the sum of w(n, k) b(k) a(n - k) for a or, if `inverse`, for b.

    With `by_n`, the left side is n a(n).
    """
    result = np.zeros_like(x)
    a, b = (x, result) if inverse else (result, x)
    weights = arithmetic.matrix(weight, x.shape[1]) if weight else None
    backward = a[:, ::-1]
    for n, first in enumerate(range(x.shape[1], 0, -1)):
        earlier = b[:, :n] if weights is None else arithmetic.reduce(b[:, :n] * weights[n, :n])
        products = np.vecdot(earlier, backward[:, first:]) if n else 0
        if inverse:
            b[:, n] = arithmetic.reduce((a[:, n] * (n + 1) if by_n else a[:, n]) - products)
        else:
            term = arithmetic.reduce(b[:, n] + products)
            a[:, n] = arithmetic.divide(term, n + 1) if by_n else term
    return result


def _feedback_pair(weight: Entry | None) -> tuple[_Map, _Map]:
    solve = partial(_feedback, weight=weight)
    return partial(solve, inverse=False), partial(solve, inverse=True)


def _euler(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    n = arithmetic.array(range(1, x.shape[1] + 1))
    sums = _divisor_sums(arithmetic, arithmetic.reduce(x * n))
    return _feedback(arithmetic, sums, False, None, by_n=True)


def _inverse_euler(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    n = arithmetic.array(range(1, x.shape[1] + 1))
    return arithmetic.divide(_moebius(arithmetic, _feedback(arithmetic, x, True, None, True)), n)


def _reversion(arithmetic: ExactArithmetic, x: Rows) -> Rows:
    """Revert t (1 + x(1) t + x(2) t^2 + ...) = t F. Term n is [t^n] F^-(n + 1) / (n + 1)."""
    size = x.shape[1]
    reciprocal = _feedback(arithmetic, arithmetic.reduce(-x), False, None)
    series = np.hstack([np.ones_like(x[:, :1]), reciprocal])
    lags = np.arange(size + 1) - np.arange(size + 1)[:, None]
    times_series = series[:, lags] * (lags >= 0)  # [sequences, size + 1, size + 1]
    powers, result = series[:, None], np.zeros_like(x)
    for n in range(1, size + 1):
        powers = arithmetic.dot(powers, times_series)
        result[:, n - 1] = powers[:, 0, n]
    return arithmetic.divide(result, arithmetic.array(range(2, size + 2)))


def _with_inverse(name: str, apply: _Map, undo: _Map) -> tuple[Transform, Transform]:
    return Transform(name, apply, undo), Transform(f"inverse {name}", undo, apply)


_ANY_LENGTH = 1 << 30
SUMS = Transform("partial sums", _sums, _differences, _ANY_LENGTH)
DIFFERENCES = Transform("differences", _differences, _sums, _ANY_LENGTH)
PRODUCTS = Transform("partial products", _products, _ratios)
PAIR_SUMS = Transform("pair sums", _pair_sums, _alternating_sums)
ALTERNATING_SUMS = Transform("alternating sums", _alternating_sums, _pair_sums)
BINOMIAL, INVERSE_BINOMIAL = _with_inverse("binomial transform", _binomial, _inverse_binomial)
MOEBIUS, INVERSE_MOEBIUS = _with_inverse("Moebius transform", _moebius, _divisor_sums)
EULER, INVERSE_EULER = _with_inverse("Euler transform", _euler, _inverse_euler)
INVERT, INVERSE_INVERT = _with_inverse("invert transform", *_feedback_pair(None))
EXPONENTIAL, LOGARITHMIC = _with_inverse("exponential transform", *_feedback_pair(comb))
EXPONENTIAL_INVERT, _ = _with_inverse(
    "exponential invert transform", *_feedback_pair(lambda n, k: comb(n + 1, k + 1))
)
STIRLING, INVERSE_STIRLING = _with_inverse("Stirling transform", _stirling_second, _stirling_first)
REVERSION = Transform("series reversion", _reversion, _reversion, 40)
