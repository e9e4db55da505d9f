"""How often each user has each common value, word and pattern, as one wide table."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqtab.ads.features.histories import Floats, HistoryWindow
from seqtab.data.ragged import Ints
from seqtab.schemas.features import RESERVED, UNKNOWN, TableLayout

# A pattern is the pace of an event together with its value or, in a column of many values, with
# how new and how popular that value is. No linear map of the separate counts can tell it.
_PACES = (180, 900, 86_400)  # seconds
_POPULARITIES = np.log([1.5, 5.5])
_FEW_VALUES, _KINDS = 64, 9
_VALUES_OF_A_COLUMN, _VALUES_OF_ALL = 400, 4000


def counted_values(layout: TableLayout) -> int:
    """How many of each column's commonest values the default model counts."""
    return min(_VALUES_OF_A_COLUMN, _VALUES_OF_ALL // max(1, len(layout.symbolic)))


class ValueCounts:
    def __init__(
        self, layout: TableLayout, most: int, patterns: bool = False, skips_missing: bool = True
    ) -> None:
        """Vocabularies are sorted by users, so the first `most` of a column are its commonest."""
        self.skips_missing = skips_missing
        self.layout, self.sizes = layout, [min(c.size, RESERVED + most) for c in layout.symbolic]
        self.patterned = [i for i, c in enumerate(layout.symbolic) if patterns and c.kind != "text"]
        self.ordered = [i for i in self.patterned if layout.symbolic[i].size <= _FEW_VALUES]
        patterns_width = _KINDS * (len(self.patterned) * (len(_PACES) + 2))
        self.width = sum(self.sizes) + patterns_width + len(self.ordered) * _KINDS**2

    def visits(self, past: HistoryWindow, seconds: float) -> Floats:
        """[users, width] visits with each value. In the last `seconds`, one counts up to twice."""
        # A basket counts once for each value in it.
        back, times = past.arrays.events.back[past.rows], past.arrays.times
        fresh = (back == 0) | (times[past.rows[:, None] - back] < past.times[:, None])
        return self.count(past, [fresh * (1 + past.freshness([seconds]))])[0]

    def count(self, events: HistoryWindow, weights: Sequence[np.ndarray]) -> list[Floats]:
        """[users, width] for each of `weights`: [events, symbolic columns], or [events, 1]."""
        users, shape = len(events.users), (len(events.rows), len(self.sizes))
        counts, start = [np.empty((users, self.width), np.float32) for _ in weights], 0
        for column, rows, codes, size in self._parts(events):
            places = events.owners[rows] * size + codes
            for table, each in zip(counts, weights, strict=True):
                total = np.bincount(
                    places, np.broadcast_to(each, shape)[rows, column], users * size
                )
                table[:, start : start + size] = total.reshape(users, size)
            start += size
        return counts

    def _parts(self, events: HistoryWindow) -> Iterator[tuple[int, Ints | slice, np.ndarray, int]]:
        """A column, some of the events, a code for each of them, and how many codes there are."""
        table = events.arrays.events
        codes = table.read(events.rows)
        for column, size in enumerate(self.sizes):
            own, rows = codes[:, column], None
            if column in table.bags:
                own, offsets = table.bags[column].take(own.astype(np.int64))
                rows = np.arange(len(codes)).repeat(np.diff(offsets))
            yield (
                column,
                slice(None) if rows is None else rows,
                np.where(own < size, own, UNKNOWN),
                size,
            )
        paces = len(_PACES) + 2  # the last is a user's first event
        pace = np.where(np.isnan(events.gaps), paces - 1, np.searchsorted(_PACES, events.gaps))
        filled = events.filled(self.skips_missing)
        for column in self.patterned:
            if column in self.ordered:
                kind = codes[:, column].clip(max=_KINDS - 1)
                yield column, slice(None), kind * paces + pace, _KINDS * paces
                continue
            rows = np.flatnonzero(filled[:, column])  # an empty cell has no popularity
            popularity = table.popularity[events.rows[rows], column].astype(np.float32)
            kind = 3 * table.back[events.rows[rows], column].clip(max=2)
            kind += np.searchsorted(_POPULARITIES, popularity)
            yield column, rows, kind * paces + pace[rows], _KINDS * paces
        later = np.flatnonzero(np.diff(events.owners) == 0) + 1
        for column in self.ordered:  # which value follows which
            kind = codes[:, column].clip(max=_KINDS - 1)
            yield column, later, kind[later - 1] * _KINDS + kind[later], _KINDS**2
