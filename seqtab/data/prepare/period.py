"""Finds the period that a log covers, ignoring stray dates: typos, or the likes of 9999-12-31."""

from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from seqtab.data import sql
from seqtab.data.ragged import Ints
from seqtab.schemas.features import DAY
from seqtab.schemas.project.sources import nearest_midnight
from seqtab.schemas.tables import Period


class Calendar(NamedTuple):
    """The days on which a log has events, in order."""

    days: Ints  # since 1970, in UTC
    counts: Ints
    firsts: Ints  # the time of each day's first event
    lasts: Ints

    @classmethod
    def query(cls, db: sql.Database, rows: str) -> Self:
        figures = f"floor(time / {DAY})::BIGINT AS day, count(*), min(time), max(time)"
        found = db.execute(f"SELECT {figures} FROM {rows} GROUP BY day ORDER BY day").fetchall()
        return cls(*np.array(found, np.int64).T)

    @classmethod
    def of(cls, times: Ints) -> Self:
        times = np.sort(times)
        days, starts, counts = np.unique(times // DAY, return_index=True, return_counts=True)
        return cls(days, counts, times[starts], times[starts + counts - 1])

    def period(self, trusted: int | None = None, timezone: str = "UTC") -> Period:
        """Return the period without its strays. No event before `trusted` is a late stray."""
        at_least = 0 if trusted is None else int(np.searchsorted(self.firsts, trusted))
        # Many logs start with a trickle, so early strays must lie a whole log's length away.
        start = len(self.days) - _before_strays(-self.days[::-1], self.counts[::-1], lengths=1)
        stop = _before_strays(self.days, self.counts, at_least=at_least)
        first, last = int(self.firsts[start]), int(self.lasts[stop - 1])
        strays = int(self.counts.sum() - self.counts[start:stop].sum())
        early, late = int(self.firsts[0]), int(self.lasts[-1])
        farthest = late if late - last >= first - early else early
        return Period(
            first=first,
            last=last,
            strays=strays,
            farthest=farthest if strays else None,
            only_dates=self._only_dates(slice(start, stop), timezone),
        )

    def _only_dates(self, days: slice, timezone: str) -> bool:
        times = np.union1d(self.firsts[days], self.lasts[days]).tolist()
        with suppress(OverflowError, ValueError):  # beyond Python's years
            return all(time == nearest_midnight(time, timezone) for time in times)
        return False

    def events_between(self, start: int, end: int) -> int:
        """Count the events of the days whose first event lies between the two moments."""
        return int(self.counts[(start <= self.firsts) & (self.firsts < end)].sum())


def shown_time(microseconds: int) -> str:
    """Format a time. This uses NumPy, as placeholders may lie beyond Python's last year, 9999."""
    text = str(np.datetime64(microseconds, "us").astype("datetime64[s]"))
    return text.removesuffix("T00:00:00").replace("T", " ")


def _before_strays(days: Ints, counts: Ints, at_least: int = 0, lengths: int = 0) -> int:
    """Count the days before the first gap that only strays follow, or all days if there is none.

    A gap before typos must also be longer than `lengths` times the log before it.
    """
    total, so_far = counts.sum(), counts.cumsum()
    # Gaps are judged from the first quartile on, so that early strays set no precedent.
    start = int(np.searchsorted(so_far, total / 4))
    kept = np.arange(start + 1, len(days))  # for each gap, the days before it
    gaps, later = days[kept] - days[kept - 1], total - so_far[kept - 1]
    length = days[kept - 1] - days[start]
    longest_before = np.maximum.accumulate(np.append(1, gaps))[:-1]
    busiest_later = np.maximum.accumulate(counts[::-1])[::-1][kept]
    # Typos follow an unusually long gap, and none of their days has a usual number of events.
    trickle = (later <= total / 100) & (busiest_later <= max(2, np.median(counts) / 10))
    typos = trickle & (gaps > np.maximum(3 * longest_before, lengths * length))
    # A placeholder may be common, but lies many times the log's length away.
    placeholders = (later < total / 2) & (gaps > np.maximum(365, 10 * length))
    return int(kept[(typos | placeholders) & (kept >= at_least)].min(initial=len(days)))
