"""The look-up rules, which find a gap's context in the training set, as it is or rescaled.

Hashes only find the places. Every proposal is checked against the exact terms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.rules.proposal import (
    Proposal,
    Subquestion,
    Support,
    exact_quotient,
    information_bits,
    split_at_gap,
)
from seqtab.bertis.rules.suffixes import BOUNDARY, DEPTH, PADDING, ContextMatch, SuffixArray

NEAR_DUPLICATE_TERMS = 12
_ALIGNMENTS = 64
_PRIME = 65521  # a term's hash is its residue modulo this, the largest prime below 2^16
_NO_SHAPE = _PRIME  # a term with no earlier step to compare its own with


@dataclass(frozen=True, eq=False)
class Lookup:
    """An index of the training sequences, which also holds the sequences themselves."""

    corpus: Corpus
    values: SuffixArray  # each term's residue
    shapes: SuffixArray  # see `_shapes`: they are the same for a(n) and c a(n) + d
    starts: NDArray[np.int64]  # of each sequence in both texts

    @classmethod
    def build(cls, corpus: Corpus) -> Self:
        """Index `corpus`. It must be the training split, or a question finds its own answer."""
        residues = np.array([term % _PRIME for term in corpus.distinct()], np.int64)[corpus.codes]
        texts = []
        for symbols in (residues, _corpus_shapes(residues, corpus.offsets)):
            text = np.insert(symbols.astype(np.uint16), corpus.offsets[1:], BOUNDARY)
            texts.append(SuffixArray.build(np.pad(text, PADDING, constant_values=BOUNDARY)))
        return cls(corpus, texts[0], texts[1], _starts(corpus))

    @classmethod
    def load(cls, folder: Path) -> Self:
        corpus = Corpus.load(folder / "corpus")
        symbols = len(corpus.codes) + len(corpus) + 2 * PADDING
        values, shapes = (SuffixArray.load(folder / name, symbols) for name in ("values", "shapes"))
        return cls(corpus, values, shapes, _starts(corpus))

    def save(self, folder: Path) -> None:
        self.corpus.save(folder / "corpus")
        self.values.save(folder / "values")
        self.shapes.save(folder / "shapes")

    def near_duplicate(self, terms: Sequence[int | None]) -> bool:
        """Return whether a training sequence has 12 of the terms next to the gap, left plus right.

        What that sequence holds in the gap does not matter, and it may end or start there.
        """
        left, right = split_at_gap(terms)
        total = NEAR_DUPLICATE_TERMS
        for count in range(max(total - len(right), 0), min(total, len(left)) + 1):
            before, after = left[len(left) - count :], right[: total - count]
            for place in self.values.surrounded(_residues(before), _residues(after)):
                inside = place - 1 if before else place + 1
                sequence, at = self._around(inside)
                at += place - inside
                if sequence[max(at - count, 0) : max(at, 0)] == before and (
                    sequence[at + 1 : at + 1 + len(after)] == after
                ):
                    return True
        return False

    def exact(self, question: Subquestion, rule: str, limit: int, keep: int) -> Iterator[Proposal]:
        """Yield up to `keep` proposals from about `limit` places that have the same terms."""
        left, right = _residues(question.left[-DEPTH:]), _residues(question.right[:DEPTH])
        matches = self.values.matches(left, right, question.width, 0, limit)
        return self._proposals(question, rule, matches, keep, scaled=False)

    def scaled(self, question: Subquestion, rule: str, limit: int, keep: int) -> Iterator[Proposal]:
        """Do the same as `exact`, for places whose terms a(n) match as c a(n) + d."""
        left = _shapes(question.left[-DEPTH - 2 :])
        right = _shapes(question.right[: DEPTH + 2])
        # The first shapes after the gap depend on the gap, so they cannot be compared.
        skip = len(right) - right[::-1].index(_NO_SHAPE) if right else 0
        matches = self.shapes.matches(left, right[skip:], question.width, skip, limit)
        return self._proposals(question, rule, matches, keep, scaled=True)

    def alignments(self, terms: list[int], scaled: bool) -> list[tuple[int, int]]:
        """Return (row, shift) where a training sequence's term n + shift may be `terms[n]`.

        These are the places that match the end of `terms` longest, in the corpus's order.
        """
        symbols = _shapes(terms[-DEPTH - 3 :]) if scaled else _residues(terms[-DEPTH - 1 :])
        text = self.shapes if scaled else self.values
        matches = text.matches(symbols[:-1], [], 1, 0, _ALIGNMENTS)
        matches = [match for match in matches if match.gap == symbols[-1].to_bytes(2)]
        # A sequence that differs in its first few terms is still worth a look.
        enough = max((match.left for match in matches), default=0) - 3
        places = sorted(self._locate(match.place) for match in matches if match.left >= enough)
        return [(row, index - len(terms) + 1) for row, index in places]

    def _proposals(
        self,
        question: Subquestion,
        rule: str,
        matches: list[ContextMatch],
        keep: int,
        scaled: bool,
    ) -> Iterator[Proposal]:
        """Let the matches vote on the gap, and propose the values of the longest ones."""
        if not matches:
            return
        longest = max(match.left + match.right for match in matches)
        if keep == 1 and longest < 2:
            return
        # Shorter matches vote as well, but not those far shorter than the best.
        matches = [match for match in matches if 2 * (match.left + match.right) >= longest]
        votes = Counter(match.gap for match in matches)
        matches.sort(key=lambda match: (match.left + match.right, votes[match.gap]), reverse=True)
        best: dict[bytes, ContextMatch] = {}
        for match in matches:
            best.setdefault(match.gap, match)
        chosen = list(best)[:keep]
        if keep > 1 and (popular := votes.most_common(1)[0][0]) not in chosen:
            chosen.append(popular)
        compared = min(len(question.left), DEPTH) + min(len(question.right), DEPTH)
        for gap in chosen:
            match = best[gap]
            sequence, at = self._around(match.place)
            found = _align(question, sequence, at, match.left >= match.right if scaled else None)
            if found is None:
                continue
            value, left, right, rescaled = found
            matched = question.left[len(question.left) - left :] + question.right[:right]
            support = Support(
                confirmed=left + right - (2 if scaled else 0),  # two terms fix c and d
                misses=compared - left - right,
                order=scaled + rescaled,
                left=left,
                right=right,
                votes=votes[gap],
                against=len(matches) - votes[gap],
                bits=information_bits(matched),
            )
            known = self.corpus.ids[self._locate(match.place)[0]]
            yield Proposal(value, rule, support, question.name, known)

    def _locate(self, place: int) -> tuple[int, int]:
        """Return the row of the sequence at a place in the text, and the place's index in it."""
        row = int(self.starts.searchsorted(place, "right")) - 1
        return row, place - int(self.starts[row])

    def _around(self, place: int) -> tuple[list[int], int]:
        """Return the exact terms near a place in the text, and the place's index among them."""
        row, index = self._locate(place)
        start, stop = self.corpus.offsets[row : row + 2].tolist()
        at = start + index
        start, stop = max(start, at - DEPTH), min(stop, at + DEPTH + 2)
        return self.corpus.decode(self.corpus.codes[start:stop]), at - start


def _align(
    question: Subquestion, sequence: list[int], at: int, scale_from_left: bool | None
) -> tuple[int, int, int, bool] | None:
    """Compare exact terms, with the gap at `sequence[at]`. Either side may fix a scale, or neither.

    Return the answer, the terms matched on the left and right, and whether the scale is not 1.
    """
    end = at + question.width
    before = list(zip(reversed(question.left), reversed(sequence[:at]), strict=False))
    after = list(zip(question.right[:DEPTH], sequence[end:], strict=False))
    # A pair of terms matches if asked * run == stored * rise + shift.
    rise, run, shift = 1, 1, 0
    if scale_from_left is not None:
        pairs = before if scale_from_left else after
        other = next((pair for pair in pairs if pair[0] != pairs[0][0]), None)
        if other is None or other[1] == pairs[0][1]:
            return None
        rise, run = other[0] - pairs[0][0], other[1] - pairs[0][1]
        shift = other[0] * run - other[1] * rise
    counts = []
    for pairs in (before, after):
        count = 0
        for asked, stored in pairs:
            if asked * run != stored * rise + shift:
                break
            count += 1
        counts.append(count)
    gap = [
        t
        for term in sequence[at:end]
        if (t := exact_quotient(term * rise + shift, run)) is not None
    ]
    if len(gap) != question.width or sum(counts) < (1 if scale_from_left is None else 3):
        return None
    value = question.restore(gap)
    return None if value is None else (value, counts[0], counts[1], rise != run)


def _starts(corpus: Corpus) -> NDArray[np.int64]:
    return corpus.offsets[:-1] + np.arange(len(corpus)) + PADDING


def _residues(terms: list[int]) -> list[int]:
    return [term % _PRIME for term in terms]


@cache
def _inverses() -> list[int]:
    """Return the inverse of each residue. The recurrence is several times as fast as `pow`."""
    inverses = [0, 1]
    for n in range(2, _PRIME):
        inverses.append(-(_PRIME // n) * inverses[_PRIME % n] % _PRIME)
    return inverses


def _shapes(terms: list[int]) -> list[int]:
    """Divide each step by the last nonzero step, which cancels any scale and shift."""
    shapes = [_NO_SHAPE] if terms else []
    inverses, scale = _inverses(), 0
    for previous, term in pairwise(terms):
        if step := (term - previous) % _PRIME:
            shapes.append(step * scale % _PRIME if scale else _NO_SHAPE)
            scale = inverses[step]
        else:
            shapes.append(0)
    return shapes


def _corpus_shapes(residues: NDArray[np.int64], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Compute `_shapes` for every sequence at once."""
    steps = np.diff(residues, prepend=0) % _PRIME
    firsts = offsets[:-1][np.diff(offsets) > 0]
    steps[firsts] = 0
    moves = steps != 0
    moves[firsts] = True
    moves_at = np.flatnonzero(moves)
    scale = np.array(_inverses())[np.roll(steps[moves_at], 1)]
    shapes = np.zeros_like(steps)
    shapes[moves_at] = np.where(scale == 0, _NO_SHAPE, steps[moves_at] * scale % _PRIME)
    shapes[firsts] = _NO_SHAPE
    return shapes
