"""Builds the training batches of `bertis`.

A view is what the model sees of one sequence at one step. It depends only on the seed, the step
and the sequence, so all ranks agree on it and a resumed run repeats it.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from seqtab.bertis.arrays import SequenceArrays
from seqtab.bertis.network.features import DirectedBatch, DirectedTerms
from seqtab.bertis.network.negatives import closest, profiles
from seqtab.bertis.terms import Terms, signed_log10
from seqtab.data.ragged import Ints
from seqtab.schemas.bertis_recipes import BertisRecipe
from seqtab.train.rng import uniform

VALIDATION_STEP = -1
_CANDIDATES = 8192  # a matched negative is the closest of this many parts


class _ClozeDraw(IntEnum):
    """Which of a view's random numbers decides what."""

    CROP = 0
    OPENING = 1
    WINDOW = 2
    PAIR = 3
    MATCHED = 4
    NEGATIVE = 5


@dataclass(frozen=True)
class SequenceView:
    terms: Terms  # read forward: each is predicted from those before it
    window: slice  # of `terms`, also read backward: each is predicted from both sides
    negative: Terms | None  # a false continuation of the first part of `terms`


@dataclass(frozen=True)
class ClozeBatch:
    """The tokens of a batch, and the gaps and pairs that are asked about them."""

    directed: DirectedBatch
    gaps: Ints  # [gaps, 3] tokens: the left neighbour, the term, the right one; -1 for none
    pairs: Ints  # [pairs, 3] tokens: start, seam, stop; true and false pairs alternate


class ClozeBatcher:
    """Makes views and batches of `rows`, which also supply each other's negatives."""

    def __init__(self, arrays: SequenceArrays, rows: Ints, recipe: BertisRecipe) -> None:
        self.arrays, self.recipe = arrays, recipe
        self.part_lengths = np.minimum(arrays.lengths // 2, recipe.part)
        shuffled = rows[uniform(recipe.optimisation.seed, rows).argsort()]
        logs = signed_log10(arrays.table)
        self.pools, self.profiles = {}, {}  # by part length: rows, and their second parts' profiles
        for length in np.unique(self.part_lengths[rows]).tolist():
            if length > 0:
                pool = self.pools[length] = shuffled[self.part_lengths[shuffled] == length]
                second = arrays.offsets[pool, None] + length + np.arange(length)
                self.profiles[length] = profiles(logs[arrays.codes[second]])

    def view(self, row: int, step: int) -> SequenceView:
        recipe, terms = self.recipe, self.arrays[row]
        draws = uniform(recipe.optimisation.seed, step, row, np.arange(len(_ClozeDraw)))
        from_start = draws[_ClozeDraw.OPENING] < recipe.opening_share
        if not from_start:
            terms = terms[int(draws[_ClozeDraw.CROP] * max(len(terms) - recipe.context + 1, 1)) :]
        terms = terms[: recipe.context]
        width = min(recipe.window, len(terms))
        start = 0 if from_start else int(draws[_ClozeDraw.WINDOW] * (len(terms) - width + 1))
        negative, length = None, self.part_lengths[row]
        if length and draws[_ClozeDraw.PAIR] < recipe.pair_share:
            matched = draws[_ClozeDraw.MATCHED] < recipe.matched_share
            true = terms[length : 2 * length]
            negative = self._negative(true, matched, draws[_ClozeDraw.NEGATIVE])
        return SequenceView(terms, slice(start, start + width), negative)

    def batch(self, rows: Ints, step: int) -> ClozeBatch:
        """Lay out each view as a forward stream, a backward window and maybe a false pair."""
        streams, gaps, pairs = [], [np.zeros((0, 3), np.int64)], []
        first = 0
        for row in rows.tolist():
            view = self.view(row, step)
            start, stop, count = view.window.start, view.window.stop, len(view.terms)
            streams.append(DirectedTerms(view.terms))
            streams.append(DirectedTerms(view.terms[view.window], backward=True, start=start))
            token = first + np.arange(count)
            left = np.where(token > first, token - 1, -1)
            # The window's last term has nothing on its right, so it is not asked for twice.
            inner = slice(start, stop - 1)
            right = first + count + np.arange(stop - start - 1)[::-1]
            gaps.append(np.stack([left, token, np.full(count, -1)], 1))
            gaps.append(np.stack([left[inner], token[inner], right], 1))
            end = first + count + stop - start
            if view.negative is not None:
                length = len(view.negative)
                streams.append(DirectedTerms(np.concatenate([view.terms[:length], view.negative])))
                pairs += [[at, at + length, at + 2 * length] for at in (first, end)]
                end += 2 * length
            first = end
        pair_tokens = np.array(pairs, np.int64).reshape(-1, 3)
        return ClozeBatch(DirectedBatch.of(streams), np.concatenate(gaps), pair_tokens)

    def _negative(self, true: Terms, matched: bool, draw: float) -> Terms | None:
        """Return another sequence's second part: a random one, or one matched in magnitude."""
        length = len(true)
        pool = self.pools[length]

        def part(place: int) -> Terms:
            return self.arrays[pool[place]][length : 2 * length]

        def differs(place: int) -> bool:
            return bool((part(place)["fingerprint"] != true["fingerprint"]).any())

        if not matched:
            place = int(draw * len(pool))
            return part(place) if differs(place) else None
        start = int(draw * max(len(pool) - _CANDIDATES + 1, 1))
        candidates = self.profiles[length][:, start : start + _CANDIDATES]
        found = closest(profiles(signed_log10(true)), candidates, lambda i: differs(start + i))
        return None if found is None else part(start + found)
