"""The catalogue: every sequence that a chain of transforms may start from, indexed by hashes.

Its entries are the training sequences, the simple sequences, and variations on the popular ones.
A hash covers a window of terms, and is the same for a(n) as for c a(n) + d. Hashes only find
entries: a formula is checked in exact integers afterwards.
"""

from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqtab.bertis.corpus import Corpus, NpyFolder
from seqtab.bertis.formulas.arithmetic import MODULAR, PRIME
from seqtab.bertis.formulas.formula import Formula
from seqtab.bertis.formulas.functions import FUNCTIONS, SIMPLE
from seqtab.bertis.formulas.known import Known, Mapped, Simple
from seqtab.data.ragged import Ints, row_indices_of, spans
from seqtab.train.rng import uniform

TERMS = 32  # how many first terms of a question the search reads
SHIFTS = (0, 1, -1, 2, -2)  # an entry's term n + shift may be the question's term n
_COLUMNS = TERMS + max(SHIFTS)
_SECTIONED, _MAPPED, _PARTNERS = 20_000, 3000, 2048  # how many of the most popular sequences
_PARTNER_TERMS = 24
_COPIES = 6  # the most entries that are kept for one hash
_PLACE_BITS = 27  # the low bits of a key number the entry and the shift
_NONE = -1
_SIMPLE, _FUNCTIONS = list(SIMPLE), list(FUNCTIONS)


class TermRange(NamedTuple):
    start: int
    stop: int


HEADS = (TermRange(3, 23), TermRange(3, 13), TermRange(2, 8))  # the longest first
TAIL = TermRange(13, 24)  # for a question whose gap is early


@dataclass(frozen=True, eq=False)
class Catalogue(NpyFolder):
    # [entries, 4] the corpus's row or ~index in SIMPLE, start, stride, and index in FUNCTIONS
    entries: NDArray[np.int32]
    residues: NDArray[np.int32]  # [entries, _COLUMNS] the first terms, modulo PRIME
    lengths: NDArray[np.int32]  # [entries]
    keys: Ints  # sorted
    partners: Ints  # the entries that a sequence may be joined with, the most popular first

    @classmethod
    def build(cls, corpus: Corpus) -> Self:
        """List the entries. `corpus` must be the training split."""
        table = MODULAR.array(corpus.distinct())
        everything = _Block.known(corpus, table, np.arange(len(corpus)), 0, 1)
        popular = _by_popularity(everything)
        computed = _computed()
        blocks = [computed, everything]
        blocks += [_Block.known(corpus, table, popular[:_SECTIONED], start, 2) for start in (0, 1)]
        values = _Block.known(corpus, corpus.table, np.sort(popular[:_MAPPED]), 0, 1)
        blocks += [values.mapped(function) for function in range(len(FUNCTIONS))]
        whole = _Block(*map(np.concatenate, zip(*blocks, strict=True)))
        plain = np.flatnonzero((computed.entries[:, 3] == _NONE) | (computed.entries[:, 0] == ~0))
        partners = np.concatenate([plain, len(computed.lengths) + popular[: 2 * _PARTNERS]])
        partners = partners[whole.lengths[partners] >= _PARTNER_TERMS]
        _, distinct = np.unique(whole.terms[partners, :_PARTNER_TERMS], True, axis=0)
        arrays = (np.asarray(array, np.int32) for array in whole)
        return cls(
            next(arrays),
            next(arrays),
            next(arrays),
            _keys(whole),
            partners[np.sort(distinct)][:_PARTNERS],
        )

    def formula(self, corpus: Corpus, entry: int, skipped: int = 0) -> Formula:
        """Return an entry as a formula, without its first `skipped` terms."""
        row, start, stride, function = self.entries[entry].tolist()
        start += skipped * stride
        inner = (
            Simple(_SIMPLE[~row], start)
            if row < 0
            else Known(corpus.ids[row], corpus[row], start, stride)
        )
        return inner if function == _NONE else Mapped(inner, _FUNCTIONS[function])

    def find(self, rows: Ints, window: TermRange) -> tuple[Ints, Ints, Ints]:
        """Return the row, entry and shift of each match between the rows and the entries."""
        hashes = _hashes(rows[:, window.start : window.stop])
        order = np.argsort(hashes)  # sorted look-ups miss the cache far less
        order = order[hashes[order] > 0]
        first = self.keys.searchsorted(hashes[order] << _PLACE_BITS)
        hit = self.keys[np.minimum(first, len(self.keys) - 1)] >> _PLACE_BITS == hashes[order]
        order, first = order[hit], first[hit]
        counts = self.keys.searchsorted(hashes[order] + 1 << _PLACE_BITS) - first
        places = self.keys[spans(first, counts)] & (1 << _PLACE_BITS) - 1
        entries, shifts = np.divmod(places, len(SHIFTS))
        return order[row_indices_of(counts)], entries, np.array(SHIFTS)[shifts]


class _Block(NamedTuple):
    """Some entries, their first terms and their lengths."""

    entries: Ints
    terms: Ints
    lengths: Ints

    @classmethod
    def known(cls, corpus: Corpus, table: Ints, rows: Ints, start: int, stride: int) -> Self:
        lengths = -((start - np.diff(corpus.offsets)[rows]) // stride)
        at = corpus.offsets[rows, None] + start + stride * np.arange(_COLUMNS)
        terms = table[corpus.codes[np.minimum(at, len(corpus.codes) - 1)]]
        entries = np.column_stack([rows, np.tile([start, stride, _NONE], (len(rows), 1))])
        return cls(entries, terms * (np.arange(_COLUMNS) < lengths[:, None]), lengths)

    def mapped(self, function: int) -> "_Block":
        """Apply a function to terms that are exact, from the first or second term on."""
        apply, low, high = FUNCTIONS[_FUNCTIONS[function]]
        late = self.terms[:, 0] < low
        terms = np.where(late[:, None], np.roll(self.terms, -1, 1), self.terms)
        defined = np.minimum.accumulate((low <= terms) & (terms < high), 1)
        defined &= np.arange(_COLUMNS) < (np.minimum(self.lengths, _COLUMNS) - late)[:, None]
        distinct, codes = np.unique(terms[defined], return_inverse=True)
        images = np.zeros_like(terms)
        images[defined] = MODULAR.reduce(apply(distinct))[codes]
        entries = self.entries + np.outer(late, [0, 1, 0, 0])
        entries[:, 3] = function
        return _Block(
            entries, images, np.where(defined[:, -2], self.lengths - late, defined.sum(1))
        )


def _computed() -> _Block:
    """Return the simple sequences, and each function of each of them."""
    exact = [[term(n) for n in range(_COLUMNS)] for term in SIMPLE.values()]
    entries = np.array([[~index, 0, 1, _NONE] for index in range(len(SIMPLE))])
    lengths = np.full(len(SIMPLE), 1 << 30)
    bounded = np.array([[min(term, 1 << 62) for term in terms] for terms in exact])
    blocks = [_Block(entries, np.array(list(map(MODULAR.array, exact))), lengths)]
    blocks += [_Block(entries, bounded, lengths).mapped(each) for each in range(len(FUNCTIONS))]
    return _Block(*map(np.concatenate, zip(*blocks, strict=True)))


def _by_popularity(known: _Block) -> Ints:
    """Order the sequences by how many others are copies of them, and by how early they come."""
    start, stop = HEADS[1]
    hashes = np.array([_hashes(known.terms[:, start + s : stop + s]) for s in SHIFTS])
    copies = np.sort(hashes.ravel())
    counts = copies.searchsorted(hashes[0], "right") - copies.searchsorted(hashes[0])
    rows = np.sort(np.unique(hashes[0], return_index=True)[1])
    rows = rows[hashes[0, rows] > 0]
    return rows[np.argsort(-np.sqrt(counts[rows]) / (rows + 1000), kind="stable")]


def _keys(block: _Block) -> Ints:
    parts = []
    for start, stop in (*HEADS, TAIL):
        for number, shift in zip(count(), SHIFTS):
            rows = np.flatnonzero(block.lengths >= stop + shift)
            hashes = _hashes(block.terms[rows, start + shift : stop + shift])
            parts.append((hashes << _PLACE_BITS | rows * len(SHIFTS) + number)[hashes > 0])
    keys = np.sort(np.concatenate(parts))
    surplus = keys[_COPIES:] >> _PLACE_BITS == keys[:-_COPIES] >> _PLACE_BITS
    return np.delete(keys, _COPIES + np.flatnonzero(surplus))


def _hashes(windows: Ints) -> Ints:
    """Hash each row, or give 0 if it is constant. Sums cancel a shift, and ratios a scale."""
    sums = MODULAR.dot(windows, _weights(windows.shape[1]))
    ratios = MODULAR.divide(sums[:, 1:], sums[:, :1])
    return (ratios[:, 0] * PRIME + ratios[:, 1]) & (1 << 62 - _PLACE_BITS) - 1


@cache
def _weights(size: int) -> Ints:
    """Return three columns of random residues that each add up to 0."""
    weights = (uniform(0, size, np.arange(3 * size)) * PRIME).astype(np.int64).reshape(size, 3)
    return MODULAR.reduce(weights - np.roll(weights, 1, 0))
