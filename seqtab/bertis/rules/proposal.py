"""The types that all rules share, and some small integer helpers.

A question is a sequence with one unknown term, the gap. A proposal is one rule's value for it.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

FOLLOWING = 5  # how many further terms an explanation gives
MAX_BITS = 10_000  # a larger value is a runaway extrapolation, which Python would not print


class Support(NamedTuple):
    """The evidence for a proposal. A field that a rule has no use for is 0."""

    confirmed: int = 0  # equations or terms that agree, beyond those spent on unknowns
    misses: int = 0  # equations or terms that the rule leaves unexplained
    order: int = 0  # unknowns fitted, degree, period or distance
    left: int = 0  # matching terms just before the gap
    right: int = 0  # and just after it
    votes: int = 0  # matches or trials that favour this value
    against: int = 0  # and those that do not
    bits: float = 0.0  # the information in the matched terms; for `smooth`, the precision


@dataclass(frozen=True, slots=True)
class Proposal:
    """One rule's value for the gap. `variant` names the transform or the sub-rule.

    Users see the names of rules and variants, and saved rankings store them, so they cannot change.
    """

    value: int
    rule: str
    support: Support
    variant: str = "terms"
    known: str | None = None  # the id of the training sequence that a look-up matched
    confirmed: bool = False  # whether a formula for all the terms gives this value beyond chance

    @property
    def source(self) -> str:
        return self.rule if self.variant == "terms" else f"{self.rule} ({self.variant})"

    @property
    def conclusive(self) -> bool:
        """Whether the evidence is so strong that further rules would only cost time."""
        support = self.support
        if self.confirmed:
            return True
        if self.rule.endswith("lookup"):
            return support.confirmed >= 12 and support.bits >= 60 and not support.against
        fitted = self.rule == "polynomial" or self.rule.endswith("recurrence")
        # A very short formula also fits long regular runs in sequences that it does not describe.
        plausible = support.order >= 2 and support.misses <= 1 and not support.against
        return fitted and plausible and support.confirmed >= 4 and support.bits >= 50


@dataclass(frozen=True, slots=True)
class Subquestion:
    """A question, or a transform of it such as its differences, with `width` unknown terms.

    `restore` turns the unknown terms into the original question's answer, or None if none fits.
    """

    name: str
    left: list[int]
    right: list[int]
    restore: Callable[[Sequence[int]], int | None]
    width: int = 1


def split_at_gap(terms: Sequence[int | None]) -> tuple[list[int], list[int]]:
    """Return the terms before and after the one None."""
    known = [operator.index(term) for term in terms if term is not None]
    if len(known) != len(terms) - 1:
        raise ValueError(f"Expected exactly one None among the terms, got {terms.count(None)}.")
    gap = terms.index(None)
    return known[:gap], known[gap:]


def exact_quotient(numerator: int, denominator: int) -> int | None:
    """Return the quotient if it is an integer, and otherwise None."""
    if denominator == 0:
        return None
    quotient, remainder = divmod(numerator, denominator)
    return None if remainder else quotient


def steps_of(terms: Sequence[int]) -> list[int]:
    """Return the difference of each term from the one before it."""
    return list(map(operator.sub, terms[1:], terms))


def information_bits(terms: Sequence[int]) -> float:
    """Estimate how hard `terms` are to match by chance. Constant or linear runs count little."""
    return float(sum(min(step.bit_length(), 32) + 1 for step in set(steps_of(terms))))
