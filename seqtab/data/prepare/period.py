"""The period that a log really covers, whatever typos and placeholders such as 9999-12-31 say."""

from typing import NamedTuple, Self

import numpy as np

from seqtab.data import sql
from seqtab.data.ragged import Ints
from seqtab.schemas.features import DAY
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
        days, starts, counts = np.unique((times := np.sort(times)) // DAY, True, return_counts=True)
        return cls(days, counts, times[starts], times[starts + counts - 1])

    def period(self, trusted: int | None = None) -> Period:
        """Without the strays at both ends. No event before the moment `trusted` is a late one."""
        sure = 0 if trusted is None else int(np.searchsorted(self.firsts, trusted))
        # Many logs start with a trickle, so early strays must lie a whole log's length away.
        start = len(self.days) - _before_strays(-self.days[::-1], self.counts[::-1], lengths=1)
        stop = _before_strays(self.days, self.counts, sure=sure)
        first, last = int(self.firsts[start]), int(self.lasts[stop - 1])
        strays = int(self.counts.sum() - self.counts[start:stop].sum())
        early, late = int(self.firsts[0]), int(self.lasts[-1])
        farthest = late if late - last >= first - early else early
        return Period(first=first, last=last, strays=strays, farthest=farthest if strays else None)

    def events_between(self, start: int, end: int) -> int:
        """Of the days whose first event lies between the two moments."""
        return int(self.counts[(start <= self.firsts) & (self.firsts < end)].sum())


def shown_time(microseconds: int) -> str:
    """Python's own dates end with the year 9999, which placeholders may pass."""
    text = str(np.datetime64(microseconds, "us").astype("datetime64[s]"))
    return text.removesuffix("T00:00:00").replace("T", " ")


def _before_strays(days: Ints, counts: Ints, sure: int = 0, lengths: int = 0) -> int:
    """How many of the days come before the silence that only strays follow; `sure` at least.

    That silence is longer than `lengths` times the log before it.
    """
    total, so_far = counts.sum(), counts.cumsum()
    # Gaps are judged from the first quartile on, so that early strays set no precedent.
    start = int(np.searchsorted(so_far, total / 4))
    kept = np.arange(start + 1, len(days))  # for each gap, the days before it
    gaps, later = days[kept] - days[kept - 1], total - so_far[kept - 1]
    length = days[kept - 1] - days[start]
    longest_before = np.maximum.accumulate(np.append(1, gaps))[:-1]
    busiest_later = np.maximum.accumulate(counts[::-1])[::-1][kept]
    # A typo: an unusual silence, and then no day that looks like a usual one.
    trickle = (later <= total / 100) & (busiest_later <= max(2, np.median(counts) / 10))
    typos = trickle & (gaps > np.maximum(3 * longest_before, lengths * length))
    # A placeholder may be common, but lies many times the log's length away.
    placeholders = (later < total / 2) & (gaps > np.maximum(365, 10 * length))
    return int(kept[(typos | placeholders) & (kept >= sure)].min(initial=len(days)))
