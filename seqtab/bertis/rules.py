"""Every exact rule's proposals for one missing term."""

from collections.abc import Iterator, Sequence

from seqtab.bertis import guesses
from seqtab.bertis.backtest import Terms
from seqtab.bertis.differences import polynomial, quasi_polynomial
from seqtab.bertis.lookup import Lookup
from seqtab.bertis.multiplicative import multiplicative_rules
from seqtab.bertis.proposal import RULES, Proposal, Stream, Support, sides
from seqtab.bertis.recurrences import recurrences, stream_recurrences
from seqtab.bertis.repetition import repetitions
from seqtab.bertis.transforms import plain, transforms
from seqtab.bertis.triangles import find_triangles, triangle_rules, triangle_streams

__all__ = ["RULES", "Proposal", "Support", "propose"]

# The terms read on each side of the gap, which bounds the time for a question.
MAX_LEFT, MAX_RIGHT = 255, 64

_WITH_RECURRENCES = {
    "bisection",
    "trisection",
    "absolute",
    "column",
    "diagonal",
    "exponents",
    "from-binary",
    "square-roots",
    "ratios",
}


def propose(terms: Sequence[int | None], lookup: Lookup | None = None) -> list[Proposal]:
    """Proposals for the one None in `terms`, in a fixed order that is not a ranking.

    Several may have the same value or the same rule. Any known term gives at least one.
    """
    left, right = sides(terms)
    left, right = left[-MAX_LEFT:], right[:MAX_RIGHT]
    if not left and not right:
        return []
    question: Terms = [*left, None, *right]
    own = plain(left, right)
    triangles = find_triangles(question)
    proposals = [
        *polynomial(own),
        *quasi_polynomial(left, right),
        *recurrences(left, right, triangles),
        *repetitions(own, keep=3),
        *repetitions(own, keep=1, reflect=True),
        *multiplicative_rules(question),
        *guesses.neighbour_rules(question),
        *guesses.smooth(own),
        *guesses.rounded_curve(left, right),
        *guesses.unused(left, right),
        *guesses.sieve(left, right),
    ]
    if lookup is not None:
        proposals += lookup.exact(own, "lookup", limit=64, keep=4)
        proposals += lookup.scaled(own, "scaled-lookup", limit=32, keep=3)
    streams = list(transforms(left, right))
    for triangle in triangles:
        proposals += triangle_rules(question, triangle)
        streams += triangle_streams(question, triangle)
    for stream in streams:
        proposals += _on_transform(stream, lookup)
    return proposals


def _on_transform(stream: Stream, lookup: Lookup | None) -> Iterator[Proposal]:
    if len(stream.left) + len(stream.right) < 2:
        return
    yield from repetitions(stream, keep=1)
    if stream.width == 1:
        yield from polynomial(stream)
        yield from guesses.geometric_stream(stream)
        if stream.name in _WITH_RECURRENCES:
            yield from stream_recurrences(stream)
            yield from guesses.smooth(stream)
    if lookup is not None:
        yield from lookup.exact(stream, "transformed-lookup", limit=8, keep=1)
        yield from lookup.scaled(stream, "transformed-lookup", limit=6, keep=1)
