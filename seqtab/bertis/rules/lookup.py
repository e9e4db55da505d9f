"""Look a gap's context up in the training set, as it stands or scaled and shifted.

Hashes only find the places. Every proposal is checked against the exact terms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.corpus import Corpus
from seqtab.bertis.rules.proposal import Proposal, Stream, Support, divide, information, sides
from seqtab.bertis.rules.suffixes import BOUNDARY, DEPTH, PADDING, Suffixes

NEAR_DUPLICATE_TERMS = 12
_PRIME = 65521
_NO_SHAPE = _PRIME  # a term with no earlier step to compare its own with


@dataclass(frozen=True, eq=False)
class Lookup:
    """Self-contained: it holds the sequences that it searches."""

    corpus: Corpus
    values: Suffixes  # each term's residue
    shapes: Suffixes  # each step over the last nonzero step: the same for a(n) and c a(n) + d
    starts: NDArray[np.int64]  # of each sequence in both texts

    @classmethod
    def build(cls, corpus: Corpus) -> Self:
        """`corpus` must hold the training split only, or a question finds its own answer."""
        residues = np.array([term % _PRIME for term in corpus.distinct()], np.int64)[corpus.codes]
        texts = []
        for symbols in (residues, _corpus_shapes(residues, corpus.offsets)):
            text = np.insert(symbols.astype(np.uint16), corpus.offsets[1:], BOUNDARY)
            texts.append(Suffixes.build(np.pad(text, PADDING, constant_values=BOUNDARY)))
        return cls(corpus, texts[0], texts[1], _starts(corpus))

    @classmethod
    def load(cls, folder: Path) -> Self:
        corpus = Corpus.load(folder / "corpus")
        symbols = len(corpus.codes) + len(corpus) + 2 * PADDING
        values, shapes = (Suffixes.load(folder / name, symbols) for name in ("values", "shapes"))
        return cls(corpus, values, shapes, _starts(corpus))

    def save(self, folder: Path) -> None:
        self.corpus.save(folder / "corpus")
        self.values.save(folder / "values")
        self.shapes.save(folder / "shapes")

    def near_duplicate(self, terms: Sequence[int | None]) -> bool:
        """Whether a training sequence has 12 of the terms next to the gap, left plus right.

        What that sequence holds in the gap does not matter, and it may end or start there.
        """
        left, right = sides(terms)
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

    def exact(self, stream: Stream, rule: str, limit: int, keep: int) -> Iterator[Proposal]:
        """Up to `keep` proposals from about `limit` places that have the stream's own terms."""
        left, right = _residues(stream.left[-DEPTH:]), _residues(stream.right[:DEPTH])
        matches = self.values.matches(left, right, stream.width, 0, limit)
        return self._proposals(stream, rule, matches, keep, scaled=False)

    def scaled(self, stream: Stream, rule: str, limit: int, keep: int) -> Iterator[Proposal]:
        """The same, from places that have c a(n) + d."""
        left = _shapes(stream.left[-DEPTH - 2 :])
        right = _shapes(stream.right[: DEPTH + 2])
        skip = len(right) - right[::-1].index(_NO_SHAPE) if right else 0
        matches = self.shapes.matches(left, right[skip:], stream.width, skip, limit)
        return self._proposals(stream, rule, matches, keep, scaled=True)

    def _proposals(
        self,
        stream: Stream,
        rule: str,
        matches: list[tuple[int, int, bytes, int]],
        keep: int,
        scaled: bool,
    ) -> Iterator[Proposal]:
        if not matches:
            return
        longest = max(left + right for left, right, _, _ in matches)
        if keep == 1 and longest < 2:
            return
        # Shorter matches vote as well, but not those far shorter than the best.
        matches = [match for match in matches if 2 * (match[0] + match[1]) >= longest]
        votes = Counter(gap for _, _, gap, _ in matches)
        matches.sort(key=lambda match: (match[0] + match[1], votes[match[2]]), reverse=True)
        best: dict[bytes, tuple[bool, int]] = {}
        for left, right, gap, place in matches:
            best.setdefault(gap, (left >= right, place))
        chosen = list(best)[:keep]
        if keep > 1 and (popular := votes.most_common(1)[0][0]) not in chosen:
            chosen.append(popular)
        for gap in chosen:
            from_left, place = best[gap]
            sequence, at = self._around(place)
            found = _align(stream, sequence, at, from_left if scaled else None)
            if found is None:
                continue
            value, left, right, enlarged = found
            matched = stream.left[len(stream.left) - left :] + stream.right[:right]
            support = Support(
                confirmed=left + right - 2 * scaled,
                misses=min(len(stream.left), DEPTH) + min(len(stream.right), DEPTH) - left - right,
                order=scaled + enlarged,
                left=left,
                right=right,
                votes=votes[gap],
                against=len(matches) - votes[gap],
                bits=information(matched),
            )
            yield Proposal(value, rule, support, stream.name)

    def _around(self, place: int) -> tuple[list[int], int]:
        """The exact terms near a place in the text, and the place's index among them."""
        index = int(self.starts.searchsorted(place, "right")) - 1
        start, stop = self.corpus.offsets[index : index + 2].tolist()
        at = place - PADDING - index
        start, stop = max(start, at - DEPTH), min(stop, at + DEPTH + 2)
        return self.corpus.decode(self.corpus.codes[start:stop]), at - start


def _align(
    stream: Stream, sequence: list[int], at: int, scale_from_left: bool | None
) -> tuple[int, int, int, bool] | None:
    """The answer if the gap is at `at`, the terms matched on each side, and if c is not 1."""
    end = at + stream.width
    before = list(zip(reversed(stream.left), reversed(sequence[:at]), strict=False))
    after = list(zip(stream.right[:DEPTH], sequence[end:], strict=False))
    # ours * run == theirs * rise + shift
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
        for ours, theirs in pairs:
            if ours * run != theirs * rise + shift:
                break
            count += 1
        counts.append(count)
    gap = [t for term in sequence[at:end] if (t := divide(term * rise + shift, run)) is not None]
    if len(gap) != stream.width or sum(counts) < (1 if scale_from_left is None else 3):
        return None
    value = stream.restore(gap)
    return None if value is None else (value, counts[0], counts[1], rise != run)


def _starts(corpus: Corpus) -> NDArray[np.int64]:
    return corpus.offsets[:-1] + np.arange(len(corpus)) + PADDING


def _residues(terms: list[int]) -> list[int]:
    return [term % _PRIME for term in terms]


@cache
def _inverses() -> list[int]:
    inverses = [0, 1]
    for n in range(2, _PRIME):
        inverses.append(-(_PRIME // n) * inverses[_PRIME % n] % _PRIME)
    return inverses


def _shapes(terms: list[int]) -> list[int]:
    inverses, shapes, scale = _inverses(), [_NO_SHAPE] if terms else [], 0
    for i in range(1, len(terms)):
        step = (terms[i] - terms[i - 1]) % _PRIME
        if step:
            shapes.append(step * scale % _PRIME if scale else _NO_SHAPE)
            scale = inverses[step]
        else:
            shapes.append(0)
    return shapes


def _corpus_shapes(residues: NDArray[np.int64], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """`_shapes` of every sequence at once."""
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
