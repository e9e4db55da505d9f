"""Every exact rule's proposals for one missing term."""

from collections.abc import Iterator, Sequence

from seqtab.bertis.rules.backtest import Terms
from seqtab.bertis.rules.families import guesses
from seqtab.bertis.rules.families.differences import polynomial, quasi_polynomial
from seqtab.bertis.rules.families.multiplicative import multiplicative_rules
from seqtab.bertis.rules.families.recurrences import (
    algebraic_recurrences,
    linear_recurrences,
    other_recurrences,
    stream_recurrences,
)
from seqtab.bertis.rules.families.repetition import repetitions
from seqtab.bertis.rules.families.triangles import find_triangle, triangle_rules, triangle_streams
from seqtab.bertis.rules.lookup import Lookup
from seqtab.bertis.rules.proposal import Proposal, Stream, sides
from seqtab.bertis.rules.transforms import plain, transforms

# The terms read on each side of the gap, which bounds the time for a question.
MAX_LEFT, MAX_RIGHT = 255, 64
_MOST_BITS = 10_000  # a runaway extrapolation is no answer, and Python would refuse to print it

# Each rule runs only on the transforms where it pays for its time.
_PARTS = {"bisection", "trisection", "column", "diagonal", "row-sums"}
_RARE = {"absolute", "exponents", "from-binary", "square-roots", "ratios", "prime-ranks"}
_WITH_RECURRENCES = _RARE | {"bisection", "column", "diagonal"}
_WITH_FORMULAS = _PARTS | _RARE | {"inverse-euler", "reciprocal", "moebius", "minus-fibonacci"}
_WITH_REPETITIONS = {
    "absolute",
    "bisection",
    "differences",
    "inverse-euler",
    "moebius",
    "n-over",
    "ratios",
    "reciprocal",
    "second-differences",
}


def propose(terms: Sequence[int | None], lookup: Lookup | None = None) -> list[Proposal]:
    """Proposals for the one None in `terms`, in a fixed order that is not a ranking.

    Several may have the same value or the same rule. Any known term gives at least one.
    The search stops at a proposal that `settles` the question.
    """
    left, right = sides(terms)
    left, right = left[-MAX_LEFT:], right[:MAX_RIGHT]
    proposals: list[Proposal] = []
    if left or right:
        for stage in _stages(left, right, lookup):
            proposals += stage
            if any(proposal.settles for proposal in stage):
                break
    return [proposal for proposal in proposals if proposal.value.bit_length() <= _MOST_BITS]


def _stages(left: list[int], right: list[int], lookup: Lookup | None) -> Iterator[list[Proposal]]:
    """Cheap and fruitful rules first."""
    question: Terms = [*left, None, *right]
    own = plain(left, right)
    first = [*polynomial(own), *guesses.neighbour_rules(question)]
    if lookup is not None:
        first += lookup.exact(own, "lookup", limit=32, keep=4)
        first += lookup.scaled(own, "scaled-lookup", limit=16, keep=2)
    yield first
    yield [*repetitions(own, keep=3), *linear_recurrences(left, right)]
    triangle = find_triangle(question)
    yield list(other_recurrences(left, right, triangle))
    if not right:
        yield list(algebraic_recurrences(left))
    yield [
        *quasi_polynomial(left, right),
        *repetitions(own, keep=1, reflect=True),
        *multiplicative_rules(question),
        *guesses.smooth(own),
        *guesses.rounded_curve(left, right),
        *guesses.unused(left, right),
        *guesses.sieve(left, right),
    ]
    if triangle is not None:
        yield list(triangle_rules(question, triangle))
        for stream in triangle_streams(question, triangle):
            yield list(_on_transform(stream, lookup))
    for stream in transforms(left, right):
        yield list(_on_transform(stream, lookup))


def _on_transform(stream: Stream, lookup: Lookup | None) -> Iterator[Proposal]:
    known = stream.left + stream.right
    if len(known) < 2:
        return
    if stream.name in _WITH_REPETITIONS:
        yield from repetitions(stream, keep=1)
    few_values = 2 * len(set(known)) <= len(known)
    if stream.width == 1 and stream.name in _WITH_FORMULAS:
        yield from polynomial(stream)
        yield from guesses.geometric_stream(stream)
        if stream.name in _WITH_RECURRENCES and not few_values:
            yield from stream_recurrences(stream)
    if lookup is not None:
        # A scaled look-up finds exact copies too, but needs more terms and more variety.
        search = lookup.exact if few_values or len(known) < 7 else lookup.scaled
        yield from search(stream, "transformed-lookup", limit=4, keep=1)
