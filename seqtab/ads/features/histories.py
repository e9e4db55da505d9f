"""Users' histories as they stood at some moment. Nothing at or after that moment is in them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqtab.data.encode.arrays import Arrays
from seqtab.data.ragged import Ints, offsets_of, owners_of, positions_of, spans
from seqtab.schemas.features import MISSING

Floats = NDArray[np.float32]
SECOND = 1_000_000
DAY = 86_400 * SECOND
_EVENTS_AT_ONCE, _COST_OF_A_USER = 100_000, 20


def in_chunks(arrays: Arrays, users: Ints) -> list[Ints]:
    """Groups of users whose whole histories fit in memory together."""
    lengths = arrays.lengths_of(users) + _COST_OF_A_USER
    chunks = offsets_of(lengths)[:-1] // _EVENTS_AT_ONCE
    return np.split(users, np.flatnonzero(np.diff(chunks)) + 1)


def first_from(arrays: Arrays, users: Ints, moments: Ints) -> Ints:
    """The row of each user's first event at or after its moment, or else the end of its rows."""
    low, high = arrays.offsets[users], arrays.offsets[users + 1]
    while (open_ := low < high).any():
        middle = (low + high) // 2
        early = open_ & (arrays.times[np.minimum(middle, len(arrays.times) - 1)] < moments)
        low, high = (
            np.where(early, middle + 1, low),
            np.where(early, high, np.minimum(middle, high)),
        )
    return low


class HistoryWindow:
    """A run of events for each of some users, seen from the moment `now`."""

    def __init__(self, arrays: Arrays, users: Ints, starts: Ints, ends: Ints, now: Ints) -> None:
        self.arrays, self.users, self.starts, self.ends, self.now = arrays, users, starts, ends, now
        self.lengths = ends - starts
        self.rows, self.owners = spans(starts, self.lengths), owners_of(self.lengths)

    @classmethod
    def before(cls, arrays: Arrays, users: Ints, now: Ints) -> Self:
        return cls(arrays, users, arrays.offsets[users], first_from(arrays, users, now), now)

    @classmethod
    def whole(cls, arrays: Arrays, users: Ints) -> Self:
        """At `as_of`. Without one, each history ends with its own last event."""
        starts, ends, as_of = arrays.offsets[users], arrays.offsets[users + 1], arrays.clock.as_of
        now = arrays.times[ends - 1] + 1 if as_of is None else np.full(len(users), as_of)
        return cls(arrays, users, starts, ends, now)

    def latest(self, count: int) -> "HistoryWindow":
        starts = np.maximum(self.starts, self.ends - count)
        return HistoryWindow(self.arrays, self.users, starts, self.ends, self.now)

    @cached_property
    def times(self) -> Ints:
        return self.arrays.times[self.rows]

    @cached_property
    def ages(self) -> Floats:
        """Seconds before `now`."""
        return ((self.now[self.owners] - self.times) / SECOND).astype(np.float32)

    @cached_property
    def gaps(self) -> Floats:
        """Seconds since the user's previous event; NaN for the first ever."""
        opening = self.rows == self.arrays.offsets[self.users][self.owners]
        gaps = (self.times - self.arrays.times[self.rows - 1]) / SECOND
        return np.where(opening, np.nan, gaps).astype(np.float32)

    @cached_property
    def visits(self) -> NDArray[np.bool_]:
        """The first of each group of simultaneous events, such as the items of a basket."""
        return self.gaps != 0

    @cached_property
    def from_end(self) -> Ints:
        return self.lengths[self.owners] - 1 - positions_of(self.lengths)

    def freshness(self, seconds: Sequence[float]) -> Floats:
        """[events, seconds] 1 for an event just now, and 1/e for one that many seconds ago."""
        return np.exp(-(self.ages[:, None] / np.array(seconds, np.float32)).clip(max=30))

    def reduce(self, how: np.ufunc, values: np.ndarray, empty: float = np.nan) -> Floats:
        """[events, ...] -> [users, ...]"""
        result = np.full((len(self.users), *values.shape[1:]), empty, np.float32)
        if (some := self.lengths > 0).any():
            firsts = offsets_of(self.lengths)[:-1][some]
            result[some] = how.reduceat(values.astype(np.float32, copy=False), firsts)
        return result

    def sum(self, values: np.ndarray) -> Floats:
        return self.reduce(np.add, values, 0)

    def mean(self, values: np.ndarray) -> Floats:
        """Of the values that are not NaN; NaN if there are none."""
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            totals, counts = self.sum(np.where(missing, 0, values)), self.sum(~missing)
        else:
            totals = self.sum(values)
            counts = self.lengths.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return (totals / np.where(counts > 0, counts, np.nan)).astype(np.float32)

    def spread(self, values: Floats, mean: Floats) -> Floats:
        return np.sqrt(self.mean(np.square(values - mean[self.owners])))

    def at(self, values: np.ndarray, end: int) -> Floats:
        """The first (0) or the last (-1) value of each user."""
        result = np.full((len(self.users), *values.shape[1:]), np.nan, np.float32)
        bounds, some = offsets_of(self.lengths), self.lengths > 0
        result[some] = values[(bounds[1:] - 1 if end else bounds[:-1])[some]]
        return result

    def known_at(self, values: Floats, end: int) -> Floats:
        """The first (0) or the last (-1) value of each user that is not NaN, in each column."""
        if not (missing := np.isnan(values)).any():
            return self.at(values, end)
        positions = np.where(
            missing, np.nan, positions_of(self.lengths).astype(np.float32)[:, None]
        )
        found = self.reduce(np.fmax if end else np.fmin, positions)  # [users, columns]
        rows = offsets_of(self.lengths)[:-1, None] + np.nan_to_num(found).astype(np.int64)
        picked = np.take_along_axis(values, rows.clip(max=len(values) - 1), 0)
        return np.where(np.isnan(found), np.nan, picked)

    def filled(self, skips_missing: bool) -> NDArray[np.bool_]:
        """[events, symbolic columns] the cells that count as values: all, in format 1."""
        return (self.arrays.events.codes[self.rows] != MISSING) | (not skips_missing)
