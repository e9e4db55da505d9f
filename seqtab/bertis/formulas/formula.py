"""What every formula has in common: it generates terms, and it can be written down.

A formula is written as clauses that each define one letter, starting with `a`. The index n is 0 at
the first term of every letter.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import lcm

Number = int | Fraction  # a step inside a formula may have fractions
MAX_IRREGULAR = 3  # how many first terms a formula may list as exceptions
_LETTERS = "abcdfghjlm"
_BRACKETED = re.compile(r"\([^()]*\)")


class Formula(ABC):
    """A rule for a whole sequence. A subclass overrides `expression` or `define`."""

    @abstractmethod
    def terms(self, count: int) -> list[Number]:
        """Generate the first `count` terms, or as many of them as the formula determines."""

    @property
    def spent(self) -> int:
        """How many of the given terms went into the formula's constants, and so confirm nothing."""
        return 0

    @property
    def bits(self) -> float:
        """The log2 of the number of such formulas that had their chance to fit."""
        return 0.0

    @property
    def exceptions(self) -> int:
        """How many first terms it may merely list, and so say nothing about."""
        return 0

    def expression(self, writer: "Writer") -> str | None:
        """Write term n without a letter of its own, if that is possible."""
        return None

    def noun(self, writer: "Writer") -> str:
        """Name the whole sequence, as the object of a sentence."""
        return writer.letter(self)

    def define(self, letter: str, writer: "Writer") -> str:
        """Write the clause that defines `letter` as this sequence."""
        return f"{letter}(n) = {self.expression(writer)} for n >= 0"


class Writer:
    """Collects the clauses of a formula, and the ids of the known sequences that they cite."""

    def __init__(self) -> None:
        self.clauses: list[str] = []
        self.cited: list[str] = []

    def letter(self, formula: Formula) -> str:
        """Define the next letter as `formula`, and return it."""
        index = len(self.clauses)
        self.clauses.append("")
        self.clauses[index] = formula.define(_LETTERS[index], self)
        return _LETTERS[index]

    def term(self, formula: Formula) -> str:
        return formula.expression(self) or f"{self.letter(formula)}(n)"


@dataclass(frozen=True)
class Derived(Formula):
    """A formula that is made from another, and inherits its costs."""

    inner: Formula

    @property
    def spent(self) -> int:
        return self.inner.spent

    @property
    def bits(self) -> float:
        return self.inner.bits

    @property
    def exceptions(self) -> int:
        return self.inner.exceptions


@dataclass(frozen=True)
class Prefixed(Derived):
    """A few listed terms, and then another sequence."""

    head: tuple[Number, ...]

    def terms(self, count: int) -> list[Number]:
        return [*self.head, *self.inner.terms(max(count - len(self.head), 1))][:count]

    @property
    def spent(self) -> int:
        return self.inner.spent + len(self.head)

    @property
    def exceptions(self) -> int:
        return self.inner.exceptions + len(self.head)

    def define(self, letter: str, writer: Writer) -> str:
        return f"{letter} is {', '.join(map(str, self.head))} followed by {self.inner.noun(writer)}"


def prefixed(head: Sequence[Number], inner: Formula) -> Formula:
    if isinstance(inner, Prefixed):
        return Prefixed(inner.inner, (*head, *inner.head))
    return Prefixed(inner, tuple(head)) if head else inner


@dataclass(frozen=True)
class Interleaved(Formula):
    """Sequences that take turns. A part that is None has no formula, and ends the terms."""

    parts: tuple[Formula | None, ...]

    def terms(self, count: int) -> list[Number]:
        size = len(self.parts)
        parts = [part.terms(-(-count // size)) if part else [] for part in self.parts]
        count = min(count, *(size * len(part) + i for i, part in enumerate(parts)))
        return [parts[n % size][n // size] for n in range(count)]

    @property
    def spent(self) -> int:
        return sum(part.spent for part in self.parts if part)

    @property
    def bits(self) -> float:
        return sum(part.bits for part in self.parts if part)

    @property
    def exceptions(self) -> int:
        return len(self.parts) * max((part.exceptions for part in self.parts if part), default=0)

    def define(self, letter: str, writer: Writer) -> str:
        equations = [
            f"{letter}({len(self.parts)}*n{offset(i)}) = {writer.term(part)}"
            for i, part in enumerate(self.parts)
            if part
        ]
        return f"{' and '.join(equations)} for n >= 0"


def quotient(numerator: Number, denominator: Number) -> Number:
    """Divide exactly. The result is an int wherever it can be, because fractions are slow."""
    whole, remainder = divmod(numerator, denominator)
    return Fraction(numerator, denominator) if remainder else whole


def offset(amount: int) -> str:
    """Write what is added to an index: "+2", "-1" or nothing."""
    return f"{amount:+}" if amount else ""


def power(base: str, exponent: int) -> str:
    """Write a power. That of exponent 0 is empty, which `product` and `total` read as 1."""
    return "" if exponent == 0 else base if exponent == 1 else f"{base}^{exponent}"


def product(*factors: str) -> str:
    return "*".join(filter(None, factors))


def bracketed(expression: str, operators: str = " +-/") -> str:
    """Put an expression in brackets, if it has one of `operators` outside all brackets."""
    outside, found = expression, 1
    while found:
        outside, found = _BRACKETED.subn("", outside)
    return f"({expression})" if set(outside) & set(operators) else expression


def total(summands: Iterable[tuple[Number, str]]) -> str:
    """Write a sum of (coefficient, factor), over a common denominator."""
    kept = [(coefficient, factor) for coefficient, factor in summands if coefficient]
    denominator = lcm(*(coefficient.denominator for coefficient, _ in kept))
    text = ""
    for coefficient, factor in kept:
        size = abs(int(coefficient * denominator))
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + (factor if size == 1 and factor else product(str(size), factor))
    return text or "0" if denominator == 1 else f"{bracketed(text, ' ')}/{denominator}"


def initial_terms(letter: str, terms: Sequence[Number]) -> str:
    listed = ", ".join(f"{letter}({n}) = {term}" for n, term in enumerate(terms))
    return f", with {listed}" if listed else ""
