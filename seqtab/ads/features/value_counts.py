"""Value counts: how often each row has each common value, word and pattern, as one wide table.

A pattern is the gap before an event together with its value or, in a column of many values, with
how new and how popular that value is. No linear map of the separate counts can tell a pattern.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.data.ragged import Ints
from seqtab.schemas.features import RESERVED, UNKNOWN, TableLayout

_GAP_EDGES = (180, 900, 86_400)  # seconds
_GAP_BINS = len(_GAP_EDGES) + 2  # the last is for a first event, which has no gap
_POPULARITY_EDGES = np.log([1.5, 5.5])
_FEW_VALUES, _KINDS = 64, 9
_VALUES_OF_A_COLUMN, _VALUES_OF_ALL = 400, 4000
_NORMALISATION = 0.75  # 1 would give all rows one length, and 0 would leave them as they are


def counted_values(layout: TableLayout) -> int:
    """Return how many of each column's commonest values the default model counts."""
    return min(_VALUES_OF_A_COLUMN, _VALUES_OF_ALL // max(1, len(layout.symbolic)))


class ValueCounts:
    """Counts the `most` commonest values of each column, with which its vocabulary begins."""

    def __init__(self, layout: TableLayout, most: int, patterns: bool = False) -> None:
        self.layout, self.sizes = layout, [min(c.size, RESERVED + most) for c in layout.symbolic]
        self.patterned = [i for i, c in enumerate(layout.symbolic) if patterns and c.kind != "text"]
        self.small = [i for i in self.patterned if layout.symbolic[i].size <= _FEW_VALUES]
        patterns_width = _KINDS * _GAP_BINS * len(self.patterned)
        self.width = sum(self.sizes) + patterns_width + len(self.small) * _KINDS**2

    def columns(self) -> Ints:
        """Return [width]: the symbolic column that each of the table's columns is about."""
        patterns = [_KINDS * _GAP_BINS] * len(self.patterned) + [_KINDS**2] * len(self.small)
        about = [*range(len(self.sizes)), *self.patterned, *self.small]
        return np.repeat(np.array(about, np.int64), self.sizes + patterns)

    def features(self, past: HistoryWindow, horizons: Sequence[float]) -> Floats:
        """Return [rows, width]: how often and how lately each row has had each value."""
        visits = self.visits(past)
        weights = 1 + past.decay(horizons[-1:]), 2 * past.decay(horizons[-2:-1])
        often, lately = self.count(past, [visits * each for each in weights])
        logs = np.log1p(often, out=often) + np.log1p(lately, out=lately) / 2
        # Scaled to nearly one length, they say what a user does. The aggregates say how much.
        lengths = np.sqrt(np.einsum("ij,ij->i", logs, logs))[:, None]
        return logs / lengths.clip(min=1e-6) ** _NORMALISATION

    def visits(self, past: HistoryWindow) -> np.ndarray:
        """Mark [events, symbolic columns] so that a basket counts once for each value in it."""
        previous = past.arrays.times[past.events[:, None] - past.back]
        return (past.back == 0) | (previous < past.times[:, None])

    def count(self, window: HistoryWindow, weights: Sequence[np.ndarray]) -> list[Floats]:
        """Count [rows, width] for each of `weights`: [events, symbolic columns] or [events, 1]."""
        rows, shape = len(window.users), (len(window.events), len(self.sizes))
        counts, start = [np.empty((rows, self.width), np.float32) for _ in weights], 0
        for column, events, codes, size in self._blocks(window):
            cells = window.owners[events] * size + codes
            for table, each in zip(counts, weights, strict=True):
                total = np.bincount(
                    cells, np.broadcast_to(each, shape)[events, column], rows * size
                )
                table[:, start : start + size] = total.reshape(rows, size)
            start += size
        return counts

    def _blocks(self, window: HistoryWindow) -> Iterator[tuple[int, Ints | slice, np.ndarray, int]]:
        """Yield each block of the table: a column, some events, a code for each, and its width."""
        table, every = window.arrays.events, slice(None)
        codes = table.read(window.events)
        for column, size in enumerate(self.sizes):
            events: Ints | slice = every
            values = codes[:, column]
            if column in table.bags:
                values, offsets = table.bags[column].take(values.astype(np.int64))
                events = np.arange(len(codes)).repeat(np.diff(offsets))
            yield column, events, np.where(values < size, values, UNKNOWN), size
        gap = np.where(
            np.isnan(window.gaps), _GAP_BINS - 1, np.searchsorted(_GAP_EDGES, window.gaps)
        )
        filled = window.filled
        for column in self.patterned:
            if column in self.small:
                events, kind = every, codes[:, column].clip(max=_KINDS - 1)
            else:
                events = np.flatnonzero(filled[:, column])  # an empty cell has no popularity
                popularity = window.popularity[events, column].astype(np.float32)
                kind = 3 * window.back[events, column].clip(max=2)
                kind += np.searchsorted(_POPULARITY_EDGES, popularity)
            yield column, events, kind * _GAP_BINS + gap[events], _KINDS * _GAP_BINS
        later = np.flatnonzero(np.diff(window.owners) == 0) + 1
        for column in self.small:  # which value follows which
            kind = codes[:, column].clip(max=_KINDS - 1)
            yield column, later, kind[later - 1] * _KINDS + kind[later], _KINDS**2
