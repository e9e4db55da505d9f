"""Formulas that are built from known sequences: as they are, rescaled, mapped or in pairs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import takewhile
from math import log2
from typing import NamedTuple

import numpy as np

from seqtab.bertis.formulas.arithmetic import EXACT, ExactArithmetic, Rows
from seqtab.bertis.formulas.formula import (
    MAX_IRREGULAR,
    Derived,
    Formula,
    Number,
    Writer,
    bracketed,
    prefixed,
    quotient,
    total,
)
from seqtab.bertis.formulas.functions import FUNCTIONS, SIMPLE
from seqtab.bertis.rules.lookup import Lookup
from seqtab.bertis.rules.proposal import FOLLOWING
from seqtab.data.ragged import Ints

_MAX_TERMS = 400  # of a simple sequence, which may grow very fast
_MAX_ALIGNMENTS = 12


@dataclass(frozen=True)
class Known(Formula):
    """A training sequence from the term at index `start`, or every second term of it."""

    id: str
    values: Sequence[int] = field(repr=False, hash=False)
    start: int = 0
    stride: int = 1

    def terms(self, count: int) -> list[Number]:
        return [*self.values[self.start :: self.stride][:count]]

    @property
    def bits(self) -> float:
        return 16 + log2(1 + self.start)

    def noun(self, writer: Writer) -> str:
        writer.cited.append(self.id)
        text = self.id if self.stride == 1 else f"every second term of {self.id}"
        return f"{text} from its {_ordinal(self.start + 1)} term" if self.start else text

    def define(self, letter: str, writer: Writer) -> str:
        return f"{letter} is {self.noun(writer)}"


def _ordinal(n: int) -> str:
    return f"{n}{'th' if 10 < n % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"


@dataclass(frozen=True)
class Simple(Formula):
    """One of `SIMPLE`, from n = `start`."""

    template: str
    start: int = 0

    def terms(self, count: int) -> list[Number]:
        return [SIMPLE[self.template](self.start + n) for n in range(min(count, _MAX_TERMS))]

    @property
    def bits(self) -> float:
        return 5

    def expression(self, writer: Writer) -> str:
        if not self.start:
            return self.template.format(n="n")
        shifted = re.sub(
            r"\({n}([-+]1)\)", lambda m: f"(n+{self.start + int(m[1])})", self.template
        )
        if shifted == "{n}":
            return f"n+{self.start}"
        shifted = shifted.replace("({n})", "{n}").replace("(n+0)", "n")
        return shifted.format(n=f"(n+{self.start})")


@dataclass(frozen=True)
class Mapped(Derived):
    """One of `FUNCTIONS` of each term."""

    template: str

    def terms(self, count: int) -> list[Number]:
        apply, low, high = FUNCTIONS[self.template]
        defined = takewhile(lambda term: low <= term < high, self.inner.terms(count))
        return apply(np.array(list(defined), np.int64)).tolist()

    @property
    def bits(self) -> float:
        return self.inner.bits + 4

    def expression(self, writer: Writer) -> str:
        return self.template.format(k=writer.term(self.inner))


@dataclass(frozen=True)
class Scaled(Derived):
    scale: Number
    shift: Number

    def terms(self, count: int) -> list[Number]:
        return [quotient(self.scale * term + self.shift, 1) for term in self.inner.terms(count)]

    @property
    def spent(self) -> int:
        return self.inner.spent + (self.scale != 1) + (self.shift != 0)

    def expression(self, writer: Writer) -> str:
        return total([(self.scale, bracketed(writer.term(self.inner))), (self.shift, "")])


def scaled(inner: Formula, scale: Number, shift: Number) -> Formula:
    return inner if (scale, shift) == (1, 0) else Scaled(inner, scale, shift)


def fit_known(terms: list[int], lookup: Lookup) -> Formula | None:
    """Find a training sequence that gives all terms but the first few, rescaled if need be."""
    found = []
    for rescale in (False, True):
        aligned = [each for each in lookup.alignments(terms, rescale) if each[1] >= -MAX_IRREGULAR]
        for row, lead in aligned[:_MAX_ALIGNMENTS]:
            values = lookup.corpus[row]
            pairs = list(zip(terms[::-1], values[len(terms) + lead - 1 :: -1], strict=False))
            y, x = pairs[0]
            slopes = (quotient(y - b, x - a) for b, a in pairs if a != x)
            scale = next(slopes, 0) if rescale else 1
            shift = y - scale * x
            agreeing = takewhile(lambda pair: pair[0] == scale * pair[1] + shift, pairs)  # noqa: B023
            if scale and (head := len(terms) - len(list(agreeing))) <= MAX_IRREGULAR:
                known = Known(lookup.corpus.ids[row], values, head + lead)
                formula = prefixed(terms[:head], scaled(known, scale, shift))
                ends_soon = len(values) - lead < len(terms) + FOLLOWING
                if not formula.spent and not ends_soon:
                    return formula
                found.append((formula.spent + ends_soon, formula))
    return min(found, key=lambda pair: pair[0])[1] if found else None


class Operation(NamedTuple):
    """A way to join a sequence b with a partner p.

    `join(b, rows)` joins one sequence with each row, and `inverse(rows)` are the rows that undo
    that. If `inverted`, it is the partner's inverse that b is joined with.
    """

    name: str
    join: Callable[[ExactArithmetic, Rows, Rows], Rows]
    inverse: Callable[[ExactArithmetic, Rows], Rows]
    inverted: bool = False
    symbol: str | None = None

    def undoing(self, arithmetic: ExactArithmetic, partners: Rows) -> Rows:
        """Return the rows that a must be joined with to give b."""
        return partners if self.inverted else self.inverse(arithmetic, partners)


@cache
def _cofactors(size: int, dirichlet: bool) -> Ints:
    """Return, by [k, n], the index that meets index k in term n of a convolution, or else -1."""
    k, n = np.indices((size, size))
    if dirichlet:
        return np.where((n + 1) % (k + 1) == 0, (n + 1) // (k + 1) - 1, -1)
    return np.maximum(n - k, -1)


def _convolution(name: str, dirichlet: bool) -> Operation:
    def join(arithmetic: ExactArithmetic, x: Rows, rows: Rows) -> Rows:
        return arithmetic.dot(rows, np.append(x, x[:1] * 0)[_cofactors(len(x), dirichlet)])

    def inverse(arithmetic: ExactArithmetic, rows: Rows) -> Rows:
        result = np.zeros_like(rows)
        for n, others in enumerate(_cofactors(rows.shape[1], dirichlet).T):
            k = np.flatnonzero(others[:n] >= 0)
            rest = arithmetic.reduce((n == 0) - (result[:, k] * rows[:, others[k]]).sum(1))
            result[:, n] = arithmetic.divide(rest, rows[:, 0])
        return result

    return Operation(name, join, inverse)


PLUS = Operation("sum", lambda a, x, y: a.reduce(x + y), lambda a, y: a.reduce(-y), False, " + ")
TIMES = Operation(
    "product", lambda a, x, y: a.reduce(x * y), lambda a, y: a.divide(y**0, y), False, "*"
)
OVER = TIMES._replace(name="quotient", inverted=True, symbol="/")
OPERATIONS = (
    PLUS,
    PLUS._replace(name="difference", inverted=True, symbol=" - "),
    TIMES,
    OVER,
    _convolution("convolution", dirichlet=False),
    _convolution("Dirichlet convolution", dirichlet=True),
)


class Pairing(NamedTuple):
    """A step that joins a sequence with a fixed partner. It can stand in for a `Transform`."""

    operation: Operation
    partner: Formula

    @property
    def name(self) -> str:
        return self.operation.name

    def undo(self, arithmetic: ExactArithmetic, x: Rows) -> Rows:
        rows = _undoing(self, arithmetic, x.shape[1])
        x = x[:, : rows.shape[1]]
        # Only the termwise operations can join many sequences with one partner.
        return self.operation.join(arithmetic, x if self.operation.symbol else x[0], rows)

    def around(self, inner: Formula) -> Formula:
        return Joined(inner, self.operation, self.partner)


@lru_cache(512)
def _undoing(step: Pairing, arithmetic: ExactArithmetic, size: int) -> Rows:
    return step.operation.undoing(arithmetic, arithmetic.array(step.partner.terms(size))[None])


@dataclass(frozen=True)
class Joined(Derived):
    operation: Operation
    partner: Formula

    def terms(self, count: int) -> list[Number]:
        partner = self.partner.terms(min(count, _MAX_TERMS))
        if self.operation is OVER:
            partner = list(takewhile(bool, partner))
        if not (terms := self.inner.terms(len(partner)) if partner else []):
            return []
        rows = EXACT.array(partner[: len(terms)])[None]
        if self.operation.inverted:
            rows = self.operation.inverse(EXACT, rows)
        return [quotient(t, 1) for t in self.operation.join(EXACT, EXACT.array(terms), rows)[0]]

    @property
    def bits(self) -> float:
        return self.inner.bits + min(self.partner.bits, 12) + 2  # partners are a short list

    def expression(self, writer: Writer) -> str | None:
        if not (symbol := self.operation.symbol):
            return None
        left, right = writer.term(self.inner), writer.term(self.partner)
        if left == "1" and symbol == "*":
            return right
        if symbol in "*/":
            return bracketed(left) + symbol + bracketed(right, " +-/" + "*" * (symbol == "/"))
        return left + symbol + bracketed(right, " +-")

    def define(self, letter: str, writer: Writer) -> str:
        if self.operation.symbol:
            return super().define(letter, writer)
        first, second = writer.letter(self.inner), writer.letter(self.partner)
        return f"{letter} is the {self.operation.name} of {first} and {second}"
