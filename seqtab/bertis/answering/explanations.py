"""Puts into words why a value was proposed, and says which terms follow from that."""

from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from seqtab.bertis.answering.evidence import NETWORK
from seqtab.bertis.answering.predictor import Question
from seqtab.bertis.answering.ranking import RankedValue
from seqtab.bertis.answering.reasoner import Findings
from seqtab.bertis.formulas.formula import Writer
from seqtab.bertis.rules.proposal import FOLLOWING, MAX_BITS, Proposal

_GUESSES = {
    NETWORK: "the network finds this value likely",
    "polynomial": "the terms near the gap follow a polynomial of degree {order}",
    "quasi-polynomial": "the terms near the gap follow a polynomial in each residue class of n",
    "linear-recurrence": "many of the terms follow a linear recurrence",
    "polynomial-recurrence": "many of the terms follow a recurrence with polynomial coefficients",
    "quadratic-recurrence": "many of the terms follow a recurrence with products of terms",
    "algebraic-recurrence": "many of the terms fit an algebraic generating function",
    "halving-recurrence": "many of the terms follow from those at a half or a third of their index",
    "triangle-recurrence": "as a triangle read by rows, many cells follow from those above them",
    "period": "most of the terms repeat after {order} places",
    "repetition": "{matched} next to the gap can also be found {order} places away",
    "reflection": "{matched} next to the gap can also be found in reverse order",
    "lookup": "{matched} next to the gap can also be found in {known}",
    "scaled-lookup": "{matched} next to the gap can also be found in {known}, scaled and shifted",
    "transformed-lookup": "{matched} next to the gap can also be found in {known}, up to a scale",
    "multiplicative": "the terms seem to depend on the prime factors of their index",
    "triangle": "as a triangle read by rows, the cells near the gap follow a pattern",
    "copy": "this value is next to the gap, or common among the terms",
    "mean": "this value continues the difference between the neighbouring terms",
    "geometric": "this value continues the ratio between the neighbouring terms",
    "smooth": "this value lies on a smooth curve through the terms",
    "unused": "the terms look like a permutation, and this value has not been used",
    "sieve": "this value shares the residues, and perhaps another property, of the listed numbers",
}


class Candidate(NamedTuple):
    """A value for the gap, how likely it is, and why it was proposed."""

    value: int
    probability: float
    source: str
    confirmed: bool  # whether the explanation gives every term, with enough terms to spare
    explanation: str
    next: list[int]  # the terms after the question's end, as far as the explanation gives them


def explain(
    question: Question, ranked: RankedValue, found: Findings, names: Mapping[str, str]
) -> Candidate:
    """Explain a value by its best formula or, if it has none, by its strongest proposal."""
    own = [each for each in found.formulas if each.proposal.value == ranked.value]
    confirmed = found.confirmed is not None and found.confirmed in own
    best = max(own, key=lambda each: each.verdict.margin if each.verdict else -1e9, default=None)
    best, writer, following = found.confirmed if confirmed else best, Writer(), list[int]()
    if best is None:
        text = f"A guess: {_reason(ranked.proposal, writer)}"
    else:
        writer.letter(best.formula)
        text = "; ".join(writer.clauses)
        if best.verdict:
            later = best.formula.terms(len(question) + FOLLOWING)[len(question) :]
            usable = takewhile(
                lambda t: t.denominator == 1 and int(t).bit_length() <= MAX_BITS, later
            )
            following = list(map(int, usable))
        if not confirmed:
            why = "that the terms do not confirm" if best.verdict else "for some of the terms"
            text = f"A guess {why}: {text}"
    cited = [f'{id} is "{names[id]}"' for id in dict.fromkeys(writer.cited) if id in names]
    text = ". ".join([text, *cited])
    return Candidate(ranked.value, ranked.probability, ranked.source, confirmed, text, following)


def _reason(proposal: Proposal, writer: Writer) -> str:
    count = proposal.support.left + proposal.support.right
    writer.cited += filter(None, [proposal.known])
    text = _GUESSES[proposal.rule].format(
        order=proposal.support.order,
        matched="the term" if count == 1 else f"the {count} terms",
        known=proposal.known,
    )
    return text if proposal.variant == "terms" else f"{text} ({proposal.variant})"
