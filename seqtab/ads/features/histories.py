"""History windows: what each row, a user at a moment, may know.

Everything that depends on the moment is computed here: which events are read, their ages, the ages
of dates, and how new and how popular each value is. Nothing at or after the moment gets in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqtab.data.encode.arrays import Arrays, EncodedTable, Rows, log_ages
from seqtab.data.ragged import (
    Ints,
    offsets_of,
    positions_of,
    row_indices_of,
    search_sorted_runs,
    spans,
)
from seqtab.schemas.features import MISSING, SECOND, TableLayout

Floats = NDArray[np.float32]
_EVENTS_AT_ONCE, _COST_OF_A_ROW = 100_000, 20


def in_chunks(arrays: Arrays, users: Ints) -> list[Ints]:
    """Split users into groups whose histories fit in memory together."""
    return [users[some] for some in chunks_of(arrays, arrays.final_rows(users))]


def chunks_of(arrays: Arrays, rows: Rows) -> list[Ints]:
    """Split the indices of rows into groups whose histories fit in memory together."""
    starts, ends = arrays.bounds(rows)
    chunks = offsets_of(ends - starts + _COST_OF_A_ROW)[:-1] // _EVENTS_AT_ONCE
    return np.split(np.arange(len(chunks)), np.flatnonzero(np.diff(chunks)) + 1)


@dataclass(frozen=True)
class HistoryWindow:
    """A run of events for each of some rows. Its arrays hold all these runs, one after another."""

    arrays: Arrays
    users: Ints  # [rows]
    moments: Ints  # [rows]
    starts: Ints  # [rows] indices into the arrays' events
    ends: Ints  # [rows]
    oldest: Ints  # [rows] the first event within `lookback`; the row knows of none before it
    # Whether popularity counts the other users who first had a value at the same time as this
    # one. That is right for describing training users, but a new user's inputs could not match it.
    counts_ties: bool = False
    # Whether to describe rows as models of format 1 expect. Those read fewer aggregates, and count
    # empty cells as values.
    format_1: bool = False

    @classmethod
    def of(cls, arrays: Arrays, rows: Rows) -> Self:
        """Return all the events that the rows may read."""
        starts, ends = arrays.bounds(rows)
        return cls(arrays, rows.users, rows.moments, starts, ends, starts)

    @classmethod
    def final(cls, arrays: Arrays, users: Ints) -> Self:
        """Return the histories of the users' final rows, which are the ones that a run embeds."""
        return cls.of(arrays, arrays.final_rows(users))

    def latest(self, count: int) -> Self:
        return replace(self, starts=np.maximum(self.starts, self.ends - count))

    def following(self, microseconds: int) -> Self:
        """Return the events from each moment on. They are for targets, and never for inputs."""
        stops, until = self.arrays.offsets[self.users + 1], self.moments + microseconds
        ends = search_sorted_runs(self.arrays.times, self.ends, stops, until)
        return replace(self, starts=self.ends, ends=ends)

    @cached_property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    @cached_property
    def events(self) -> Ints:
        """[events] indices into the arrays."""
        return spans(self.starts, self.lengths)

    @cached_property
    def owners(self) -> Ints:
        """[events] the row of each."""
        return row_indices_of(self.lengths)

    @cached_property
    def from_end(self) -> Ints:
        """[events] 0 for each row's latest."""
        return self.ends[self.owners] - 1 - self.events

    @cached_property
    def times(self) -> Ints:
        return self.arrays.times[self.events]

    @cached_property
    def reference_times(self) -> Ints:
        """[rows] the times from which ages count."""
        return self.arrays.reference_times(self.moments, self.ends)

    @cached_property
    def ages(self) -> Floats:
        """[events] seconds before the row's reference time."""
        return ((self.reference_times[self.owners] - self.times) / SECOND).astype(np.float32)

    @cached_property
    def gaps(self) -> Floats:
        """[events] seconds since the previous event; NaN for the first."""
        gaps = (self.times - self.arrays.times[self.events - 1]) / SECOND
        return np.where(self._predecessors == 0, np.nan, gaps).astype(np.float32)

    @cached_property
    def visits(self) -> NDArray[np.bool_]:
        """[events] the first of each group of simultaneous events, such as a basket's items."""
        return self.gaps != 0

    @cached_property
    def numbers(self) -> Floats:
        """[events, numeric columns], standardised. The last column is the gap."""
        # Without `as_of`, a date is as old as it was at its own event.
        now = self.times if self.arrays.clock.as_of is None else self.moments[self.owners]
        numbers = _with_ages(self.arrays.events, self.arrays.layout.events, self.events, now)
        if self.arrays.clock.lookback:
            numbers[self._predecessors == 0, -1] = np.nan
        return numbers

    @cached_property
    def static_numbers(self) -> Floats:
        """[rows, numeric attributes], standardised."""
        now: np.ndarray = self.moments
        if self.arrays.clock.as_of is None:  # a date is as old as it was at the first event
            firsts = self.arrays.times.take(self.oldest, mode="clip")
            now = np.where(self.oldest < self.ends, firsts, np.nan)
        return _with_ages(self.arrays.static, self.arrays.layout.static, self.users, now)

    @cached_property
    def back(self) -> NDArray[np.int32]:
        """[events, symbolic columns] how many events ago the row last had the value; 0 if never."""
        back = self.arrays.events.back[self.events]
        return back * (back <= self._predecessors[:, None]) if self.arrays.clock.lookback else back

    @cached_property
    def seen(self) -> NDArray[np.int32]:
        """[events, symbolic columns] how often the row had the value before."""
        if not self.arrays.clock.lookback:
            return self.arrays.events.seen[self.events]
        # The arrays count from the user's first event ever. Subtract their count at the value's
        # first event within `lookback`, which following `back` again and again leads to.
        whole = replace(self, starts=self.oldest)
        first = np.arange(len(whole.events))[:, None] - whole.back
        while not np.array_equal(further := np.take_along_axis(first, first, 0), first):
            first = further
        seen = self.arrays.events.seen[whole.events]
        return (seen - np.take_along_axis(seen, first, 0))[
            whole.events >= self.starts[whole.owners]
        ]

    @cached_property
    def popularity(self) -> NDArray[np.float16]:
        """[events, symbolic columns] ln(1 + other training users who had the value by then)."""
        table = self.arrays.events
        values, ties = table.popular[self.events], table.ties[self.events]
        ties = ties.clip(max=1) if self.counts_ties else ties
        # An event that follows the moment is a target, and is described as it is once it happens.
        moments = np.maximum(self.moments[self.owners], self.times + 1)
        logs = np.empty(values.shape, np.float16)
        for i, column in enumerate(table.popularity):
            logs[:, i] = column.log_users(values[:, i], ties[:, i], moments)
        return logs

    @cached_property
    def _predecessors(self) -> Ints:
        """[events] how many events the row knows of before each."""
        return self.events - self.oldest[self.owners]

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        """[events, symbolic columns] the cells that count as values."""
        return (self.arrays.events.codes[self.events] != MISSING) | self.format_1

    def decay(self, seconds: Sequence[float]) -> Floats:
        """[events, seconds] weights that are 1 for an event just now, and 1/e that long ago."""
        return np.exp(-(self.ages[:, None] / np.array(seconds, np.float32)).clip(max=30))

    def reduce(self, how: np.ufunc, values: np.ndarray, empty: float = np.nan) -> Floats:
        """Reduce each row's values to one: [events, ...] -> [rows, ...]."""
        result = np.full((len(self.users), *values.shape[1:]), empty, np.float32)
        if (some := self.lengths > 0).any():
            firsts = offsets_of(self.lengths)[:-1][some]
            result[some] = how.reduceat(values.astype(np.float32, copy=False), firsts)
        return result

    def sum(self, values: np.ndarray) -> Floats:
        return self.reduce(np.add, values, 0)

    def mean(self, values: np.ndarray) -> Floats:
        """Average each row's values that are not NaN. A row that has none gets NaN."""
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            totals, counts = self.sum(np.where(missing, 0, values)), self.sum(~missing)
        else:
            totals = self.sum(values)
            counts = self.lengths.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return (totals / np.where(counts > 0, counts, np.nan)).astype(np.float32)

    def std(self, values: Floats, mean: Floats) -> Floats:
        return np.sqrt(self.mean(np.square(values - mean[self.owners])))

    def at(self, values: np.ndarray, end: int) -> Floats:
        """Pick each row's first (0) or last (-1) value."""
        result = np.full((len(self.users), *values.shape[1:]), np.nan, np.float32)
        bounds, some = offsets_of(self.lengths), self.lengths > 0
        result[some] = values[(bounds[1:] - 1 if end else bounds[:-1])[some]]
        return result

    def known_at(self, values: Floats, end: int) -> Floats:
        """Pick each row's first (0) or last (-1) value that is not NaN, in each column."""
        if not (missing := np.isnan(values)).any():
            return self.at(values, end)
        positions = np.where(
            missing, np.nan, positions_of(self.lengths).astype(np.float32)[:, None]
        )
        found = self.reduce(np.fmax if end else np.fmin, positions)  # [rows, columns]
        places = offsets_of(self.lengths)[:-1, None] + np.nan_to_num(found).astype(np.int64)
        picked = np.take_along_axis(values, places.clip(max=len(values) - 1), 0)
        return np.where(np.isnan(found), np.nan, picked)


def _with_ages(table: EncodedTable, layout: TableLayout, indices: Ints, now: np.ndarray) -> Floats:
    """Return a copy of some numbers of a table, in which dates have become standardised ages."""
    numbers = table.numbers[indices]
    for i, dates in table.dates.items():
        scaler = layout.numeric[i]
        numbers[:, i] = (log_ages(dates[indices], now) - scaler.mean) / scaler.scale
    return numbers
