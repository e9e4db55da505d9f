"""Runs the exact rules on a question, and collects their proposals for the missing term."""

from collections.abc import Iterator, Sequence

from seqtab.bertis.rules.backtest import MaskedTerms
from seqtab.bertis.rules.families import guesses, recurrences, triangles
from seqtab.bertis.rules.families.differences import polynomial, quasi_polynomial
from seqtab.bertis.rules.families.multiplicative import multiplicative_rules
from seqtab.bertis.rules.families.repetition import repetitions
from seqtab.bertis.rules.lookup import Lookup
from seqtab.bertis.rules.proposal import MAX_BITS, Proposal, Subquestion, split_at_gap
from seqtab.bertis.rules.transforms import transforms, untransformed

# The terms read on each side of the gap, which bounds the time for a question.
MAX_LEFT, MAX_RIGHT = 255, 64

# Each family of rules runs only on the transforms where it pays for its time.
_SUBSEQUENCES = {"bisection", "trisection", "column", "diagonal", "row-sums"}
_RARE = {"absolute", "exponents", "from-binary", "square-roots", "ratios", "prime-ranks"}
_SERIES = {"inverse-euler", "moebius", "reciprocal"}
_OF_NEIGHBOURS = {"differences", "second-differences", "ratios"}
_WITH_RECURRENCES = _RARE | {"bisection", "column", "diagonal"}
_WITH_FORMULAS = _SUBSEQUENCES | _RARE | _SERIES | {"minus-fibonacci"}
_WITH_REPETITIONS = _SERIES | _OF_NEIGHBOURS | {"absolute", "bisection", "n-over"}


def propose(terms: Sequence[int | None], lookup: Lookup | None = None) -> list[Proposal]:
    """Return proposals for the one None in `terms`, in a fixed order that is not a ranking.

    Several may have the same value or the same rule, and there is at least one if any term is
    known. The search stops after the first group of rules that gives a conclusive proposal.
    """
    left, right = split_at_gap(terms)
    left, right = left[-MAX_LEFT:], right[:MAX_RIGHT]
    proposals: list[Proposal] = []
    if left or right:
        for group in _groups_of_proposals(left, right, lookup):
            proposals += group
            if any(proposal.conclusive for proposal in group):
                break
    return [proposal for proposal in proposals if proposal.value.bit_length() <= MAX_BITS]


def _groups_of_proposals(
    left: list[int], right: list[int], lookup: Lookup | None
) -> Iterator[list[Proposal]]:
    """Run the rules one group at a time, starting with those that are cheap and often right."""
    terms: MaskedTerms = [*left, None, *right]
    original = untransformed(left, right)
    first = [*polynomial(original), *guesses.neighbour_rules(terms)]
    if lookup is not None:
        first += lookup.exact(original, "lookup", limit=32, keep=4)
        first += lookup.scaled(original, "scaled-lookup", limit=16, keep=2)
    yield first
    yield [*repetitions(original, keep=3), *recurrences.linear_recurrences(left, right)]
    triangle = triangles.find_triangle(terms)
    yield list(recurrences.other_recurrences(left, right, triangle))
    if not right:
        yield list(recurrences.algebraic_recurrences(left))
    yield [
        *quasi_polynomial(left, right),
        *repetitions(original, keep=1, reflect=True),
        *multiplicative_rules(terms),
        *guesses.smooth(original),
        *guesses.rounded_curve(left, right),
        *guesses.unused(left, right),
        *guesses.sieve(left, right),
    ]
    if triangle is not None:
        yield list(triangles.triangle_rules(terms, triangle))
        for question in triangles.triangle_transforms(terms, triangle):
            yield list(_on_transform(question, lookup))
    for question in transforms(left, right):
        yield list(_on_transform(question, lookup))


def _on_transform(question: Subquestion, lookup: Lookup | None) -> Iterator[Proposal]:
    known = question.left + question.right
    if len(known) < 2:
        return
    if question.name in _WITH_REPETITIONS:
        yield from repetitions(question, keep=1)
    few_values = 2 * len(set(known)) <= len(known)
    if question.width == 1 and question.name in _WITH_FORMULAS:
        yield from polynomial(question)
        yield from guesses.constant_ratio(question)
        if question.name in _WITH_RECURRENCES and not few_values:
            yield from recurrences.transformed_recurrences(question)
    if lookup is not None:
        # A scaled look-up finds exact copies too, but needs more terms and more variety.
        search = lookup.exact if few_values or len(known) < 7 else lookup.scaled
        yield from search(question, "transformed-lookup", limit=4, keep=1)
