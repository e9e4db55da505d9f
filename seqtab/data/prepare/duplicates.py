"""Tells rows that an export holds twice from separate events that only look alike.

The items of a basket may agree in every column that is read, but such rows come in ones, twos,
threes and fours. Rows that were copied wholesale all come in multiples of one number.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from seqtab.data import sql
from seqtab.data.prepare.period import shown_time
from seqtab.data.tables import info_of
from seqtab.schemas.features import DAY

# Maps (day, n) to the number of distinct rows of that day that occur n times.
Occurrences = Mapping[tuple[int, int], int]
_SAMPLED_ROWS = 2_000_000
_FEWEST_IN_ALL, _FEWEST_IN_A_DAY = 3, 20  # distinct rows; among fewer, any pattern may be chance
_LEAST_SHARE = 0.1


def occurrences_in(db: sql.Database, events: Path) -> Occurrences:
    """Count how often rows occur. A large log is sampled so that equal rows stay together."""
    one_in = -(-info_of(events).rows // _SAMPLED_ROWS)
    rows = f"""SELECT floor(time / {DAY})::BIGINT AS day, hash(*COLUMNS(*)) AS content
        FROM {sql.table(events)} WHERE hash(id, time) % {one_in} = 0"""
    found = db.execute(f"""SELECT day, times, count(*)
        FROM (SELECT day, count(*) AS times FROM ({rows}) GROUP BY day, content)
        GROUP BY ALL ORDER BY ALL""").fetchall()
    return {(day, times): rows for day, times, rows in found}


def duplicates_warning(occurrences: Occurrences) -> str | None:
    """Return a warning if the whole log, or some of its days, seem to have been copied."""
    by_day, overall = defaultdict[int, Counter[int]](Counter), Counter[int]()
    for (day, times), rows in occurrences.items():
        by_day[day][times] += rows
        overall[times] += rows
    copies = {day: _count_copies(own, _FEWEST_IN_A_DAY) for day, own in by_day.items()}
    days = sorted(day for day, count in copies.items() if count)
    count, when = _count_copies(overall, _FEWEST_IN_ALL), ""
    if days and not count:
        first, last = (shown_time(day * DAY) for day in (days[0], days[-1]))
        count = sum(copies.values())
        when = f" They are dated {first}{f' to {last}' * (last != first)}."
    if not count:
        return None
    share = count / sum(times * rows for times, rows in overall.items())
    return (
        f"About {100 * share:.2g}% of the rows of `events` are duplicates: they repeat another row "
        f"in every column that is read, and count as events again.{when} If exports overlap, or a "
        "join has multiplied the rows, remove the copies."
    )


def _count_copies(rows: Counter[int], fewest: int) -> int:
    """Count the wholesale copies. `rows` maps n to the number of distinct rows seen n times."""
    repeated = {times: count for times, count in sorted(rows.items()) if times > 1}
    if not repeated:
        return 0
    factor = max(repeated, key=repeated.__getitem__)
    copied = {times: count for times, count in repeated.items() if times % factor == 0}
    multiples = sum(copied.values())
    others, share = sum(repeated.values()) - multiples, multiples / rows.total()
    # If a share of the rows came twice by chance, about half that share of those would come three
    # times. So it is not chance if far fewer rows occur any other number of times.
    by_chance = multiples * share / 2
    convincing = share == 1 or (by_chance >= 10 and others < by_chance / 10)
    if multiples < fewest or share < _LEAST_SHARE or not convincing:
        return 0
    return sum(count * (times - times // factor) for times, count in copied.items())
