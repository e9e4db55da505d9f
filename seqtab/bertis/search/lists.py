"""Recognises a rising list of all the numbers that meet a few conditions.

An example is the primes k for which 2k + 1 is prime too. Each condition limits the values of one
expression in k. They are chosen greedily, by how many other numbers they rule out for their size.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.formulas import functions
from seqtab.bertis.formulas.formula import Formula, Number, Writer, prefixed, total
from seqtab.bertis.formulas.functions import FUNCTIONS, are_prime
from seqtab.bertis.rules.proposal import split_at_gap, steps_of
from seqtab.data.ragged import Ints

_TABLE, _LIMIT = 1 << 14, 150_000  # conditions are chosen below the first, and hold to the second
_MIN_MEMBERS = 10
_SAMPLE = 160  # of the other numbers, to estimate what a condition rules out
_CONDITIONS, _POLYNOMIALS = 3, 4
_CODES = 64  # values are told apart up to about this, so that a set of them is one word of bits
_PRIME = " is prime"

_Expression = Callable[[Ints], Ints]


class Condition(NamedTuple):
    text: str  # of the expression
    expression: _Expression
    values: tuple[int, ...]
    excluded: bool  # whether the values are those that it must not have
    bits: float

    def holds(self, k: Ints) -> NDArray[np.bool_]:
        return np.isin(self.expression(k), self.values, invert=self.excluded)

    def __str__(self) -> str:
        if self.text.endswith(_PRIME):
            negated = (self.values == (0,)) != self.excluded
            return self.text.replace(_PRIME, " is not prime") if negated else self.text
        listed = ", ".join(map(str, self.values))
        if len(self.values) == 1:
            return f"{self.text} is {'not ' * self.excluded}{listed}"
        return f"{self.text} is {'not ' * self.excluded}in {{{listed}}}"


@dataclass(frozen=True)
class Listed(Formula):
    first: int
    conditions: tuple[Condition, ...]

    def terms(self, count: int) -> list[Number]:
        terms: list[Number] = []
        start = self.first
        while len(terms) < count and start < _LIMIT:
            k = np.arange(start, min(start + 128 + (start - self.first) // 2, _LIMIT))
            start += len(k)
            for condition in self.conditions:
                k = k[condition.holds(k)]
            terms += k.tolist()
        return terms[:count]

    @property
    def spent(self) -> int:
        return 1

    @property
    def bits(self) -> float:
        # A greedy choice among so many conditions fits by chance more often than its size says.
        return 1.3 * sum(condition.bits for condition in self.conditions)

    def define(self, letter: str, writer: Writer) -> str:
        conditions = " and ".join(map(str, self.conditions))
        return f"{letter} lists the k >= {self.first} for which {conditions}"


def lists(question: Sequence[int | None]) -> Iterator[Formula]:
    """Yield a list that has the question's terms, and no others between them, if one is found."""
    left, right = split_at_gap(question)
    known = left + right
    if len(known) < _MIN_MEMBERS or not 0 <= known[0] < known[-1] < _LIMIT:
        return
    members = np.array([k for k in known if 0 < k < _TABLE])
    if min(steps_of(known)) <= 0 or len(members) < _MIN_MEMBERS or not left or left == [0]:
        return
    others = np.setdiff1d(np.arange(members[0], members[-1]), members, assume_unique=True)
    if right:
        others = others[(others < left[-1]) | (others > right[0])]
    polynomials, conditions = list(_prime_polynomials(members)), list[Condition]()
    while len(others) and len(conditions) < _CONDITIONS:
        if not (best := _best_condition(members, others, polynomials)):
            return
        conditions.append(best)
        others = others[best.holds(others)]
    if conditions and not len(others):
        formula = Listed(int(members[0]), tuple(conditions))
        yield prefixed([0], formula) if known[0] == 0 else formula


def _best_condition(members: Ints, others: Ints, extra: list[Condition]) -> Condition | None:
    """Return the condition that saves the most bits in listing the members, if any saves some."""
    codes, kinds = _codes()
    sample = others[(np.arange(min(len(others), _SAMPLE)) * 0.618034 % 1 * len(others)).astype(int)]
    sample = others if len(others) <= _SAMPLE else sample
    allowed = np.bitwise_or.reduce(np.uint64(1) << codes[members], 0)  # [expressions]
    survive = (allowed >> codes[sample] & np.uint64(1)).mean(0)
    size = np.bitwise_count(allowed).astype(int)
    bits = 8 + np.minimum(np.minimum(size, kinds - size) * np.log2(kinds), kinds)
    survive = np.append(survive, [condition.holds(sample).mean() for condition in extra])
    bits = np.append(bits, [condition.bits for condition in extra])

    def listing(rest: NDArray[np.floating]) -> NDArray[np.floating]:
        pool = len(members) + rest
        return len(members) * np.log2(pool / len(members)) + rest * np.log2(pool / (rest + 1e-9))

    gains = listing(np.array(len(others), float)) - listing(survive * len(others)) - bits
    if gains[best := int(gains.argmax())] <= 0:
        return None
    if best >= len(kinds):
        return extra[best - len(kinds)]
    text, expression = list(_expressions().items())[best]
    kept = set(expression(members).tolist())
    dropped = set(expression(others).tolist()) - kept
    excluded = len(dropped) < len(kept) and not text.startswith("mod(k, ")
    values = tuple(sorted(dropped if excluded else kept))
    listed = sum(value.bit_length() + 1 for value in values)
    cost = bits[best] if text.startswith("mod(") else max(bits[best], 8 + 2 * listed)
    return Condition(text, expression, values, excluded, float(cost))


def _prime_polynomials(members: Ints) -> Iterator[Condition]:
    """Yield the simplest conditions "a k^2 + b k + c is prime" that all the members meet."""
    coefficients = _coefficients()
    for k in members[: 2 * _MIN_MEMBERS].tolist():
        values = np.array([k * k, k, 1]) @ coefficients
        coefficients = coefficients[:, np.flatnonzero(are_prime(values, unsieved=True))]
    found = 0
    for a, b, c in coefficients[:, : 10 * _POLYNOMIALS].T.tolist():
        expression = partial(_is_prime_at, (a, b, c))
        if found < _POLYNOMIALS and expression(members).all():
            found += 1
            text = total([(a, "k^2"), (b, "k"), (c, "")]) + _PRIME
            bits = 6 + log2((a + 1) * (abs(b) + 1) * (abs(c) + 1))
            yield Condition(text, expression, (1,), False, bits)


def _is_prime_at(coefficients: tuple[int, int, int], k: Ints) -> Ints:
    return are_prime(np.polyval(coefficients, k)).astype(np.int64)


@cache
def _coefficients() -> Ints:
    """Return the polynomials that may have many prime values, [3, polynomials], simplest first."""
    grids = (
        np.mgrid[0:1, 1:121, -130:131],
        np.mgrid[1:11, -10:11, -45:46],
        np.mgrid[1:61, 0:1, -99:100],
    )
    a, b, c = every = np.hstack([grid.reshape(3, -1) for grid in grids])
    useful = (np.gcd.reduce(every) == 1) & (c != 0) & ((c % 2 == 1) | ((a + b) % 2 == 1))
    order = np.argsort((a + 1) * (abs(b) + 1) * (abs(c) + 1), kind="stable")
    return every[:, order[useful[order]]]


@cache
def _codes() -> tuple[NDArray[np.uint8], Ints]:
    """Return each expression's values, [k, expressions], and how many distinct ones it has."""
    k = np.maximum(np.arange(_TABLE), 1)
    codes = [
        (each(k).clip(-1, _CODES - 2) + 1).astype(np.uint8) for each in _expressions().values()
    ]
    return np.column_stack(codes), np.array([np.count_nonzero(np.bincount(c)) for c in codes])


@cache
def _expressions() -> dict[str, _Expression]:
    """Return the expressions by the way they are written. Of equally good ones the first wins."""
    table: dict[str, _Expression] = {"k is prime": partial(_is_prime_at, (0, 1, 0))}
    table |= {f"mod(k, {m})": functions.remainder(m).apply for m in range(2, _CODES)}
    for name in ("bigomega", "omega", "mu", "tau", "lpf", "gpf"):
        table |= _at_arguments(f"{name}({{k}})")
    table["valuation(k, 2)"] = FUNCTIONS["valuation({k}, 2)"].apply
    for base in (10, *range(2, 10)):
        table[f"digitsum(k, {base})"] = functions.digit_sum(base).apply
        table[f"runs(k, {base})"] = functions.digit_runs(base).apply
        for digit in range(base):
            table[f"digitcount(k, {base}, {digit})"] = functions.digit_count(base, digit).apply
    names = ["sigma", "phi", "tau", "bigomega", "omega", "sopf", "sopfr", "gpf", "prime"]
    templates = [f"{name}({{k}})" for name in names]
    templates += [f"{name}({{k}}, {base})" for name in ("digitsum", "reverse") for base in (10, 2)]
    for template in templates:
        table |= _comparisons(template)
    return table


def _at_arguments(template: str) -> dict[str, _Expression]:
    f = FUNCTIONS[template].apply
    return {
        template.format(k="k"): f,
        template.format(k="k + 1"): lambda k: f(k + 1),
        template.format(k="2*k + 1"): lambda k: f(2 * k + 1),
        template.format(k="2*k - 1"): lambda k: f(2 * k - 1),
    }


def _comparisons(template: str) -> dict[str, _Expression]:
    f, text = FUNCTIONS[template].apply, template.format(k="k")
    return {
        f"{text} is prime": lambda k: are_prime(f(k)).astype(np.int64),
        f"k + {text} is prime": lambda k: are_prime(k + f(k)).astype(np.int64),
        f"{text} + 2 is prime": lambda k: are_prime(f(k) + 2).astype(np.int64),
        f"sign({text} - k)": lambda k: np.sign(f(k) - k),
        f"sign({text} - 2*k)": lambda k: np.sign(f(k) - 2 * k),
        f"sign({template.format(k='k + 1')} - {text})": lambda k: np.sign(f(k + 1) - f(k)),
        f"sign(mod(k, max({text}, 1)))": lambda k: np.sign(k % np.maximum(f(k), 1)),
        f"sign(gcd(k, {text}) - 1)": lambda k: np.sign(np.gcd(k, f(k)) - 1),
        f"mod({text}, 2)": lambda k: f(k) % 2,
        f"mod({text}, 3)": lambda k: f(k) % 3,
        f"mod({text}, 4)": lambda k: f(k) % 4,
    }
