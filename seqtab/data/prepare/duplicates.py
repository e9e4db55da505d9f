"""Telling rows that an export holds twice from events that just look alike.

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

# How many distinct rows a day has that occur so often, by (day, occurrences).
Occurrences = Mapping[tuple[int, int], int]
_SAMPLED_ROWS = 2_000_000
_FEWEST_IN_ALL, _FEWEST_IN_A_DAY = 3, 20  # distinct rows; among fewer, any pattern may be chance
_LEAST_SHARE = 0.1


def occurrences_in(db: sql.Database, events: Path) -> Occurrences:
    """Of an ingested log; on a large one, of a sample that keeps equal rows together."""
    one_in = -(-info_of(events).rows // _SAMPLED_ROWS)
    rows = f"""SELECT floor(time / {DAY})::BIGINT AS day, hash(*COLUMNS(*)) AS content
        FROM {sql.table(events)} WHERE hash(id, time) % {one_in} = 0"""
    found = db.execute(f"""SELECT day, times, count(*)
        FROM (SELECT day, count(*) AS times FROM ({rows}) GROUP BY day, content)
        GROUP BY ALL ORDER BY ALL""").fetchall()
    return {(day, times): rows for day, times, rows in found}


def duplicates_warning(occurrences: Occurrences) -> str | None:
    """What to tell the user, if the whole log or some of its days were copied."""
    by_day, overall = defaultdict[int, Counter[int]](Counter), Counter[int]()
    for (day, times), rows in occurrences.items():
        by_day[day][times] += rows
        overall[times] += rows
    copies = {day: _copies(own, _FEWEST_IN_A_DAY) for day, own in by_day.items()}
    days, count, when = sorted(filter(copies.get, copies)), _copies(overall, _FEWEST_IN_ALL), ""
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


def _copies(rows: Counter[int], fewest: int) -> int:
    """How many rows are wholesale copies, from the distinct rows by their occurrences."""
    repeated = {times: count for times, count in sorted(rows.items()) if times > 1}
    if not repeated:
        return 0
    factor = max(repeated, key=repeated.__getitem__)
    copied = {times: count for times, count in repeated.items() if times % factor == 0}
    multiples = sum(copied.values())
    others, share = sum(repeated.values()) - multiples, multiples / rows.total()
    # If a share of the rows came twice by chance, about half that share of these would come again.
    by_chance = multiples * share / 2
    telling = share == 1 or (by_chance >= 10 and others < by_chance / 10)
    if multiples < fewest or share < _LEAST_SHARE or not telling:
        return 0
    return sum(count * (times - times // factor) for times, count in copied.items())
