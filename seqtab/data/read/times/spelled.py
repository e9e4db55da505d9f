"""Rewrites times whose days are spelled out, such as 1 Mar 2024, 01/03/24 or day number 4."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.days import day_number, day_of, needing_order, orders_of
from seqtab.data.read.staging import Staged
from seqtab.data.read.times.clocks import day_text, parts_of, with_iso_clock
from seqtab.data.read.times.counts import FIRST_DAYS
from seqtab.data.read.times.iso import time_in
from seqtab.errors import excerpt
from seqtab.schemas.project.reading import Order
from seqtab.schemas.tables import Source

_MOST_DAYS = 100_000


class SpelledColumn(NamedTuple):
    """A staged column whose days are not written as in ISO 8601."""

    staged: Staged
    column: int
    text: str  # SQL for its trimmed values
    days: list[str]  # its distinct days, as they are written


def spelled_column(db: sql.Database, staged: Staged, column: int, text: str) -> SpelledColumn:
    query = f"""SELECT {day_text("text")} AS day
        FROM (SELECT {text} AS text, min(rowid) AS first FROM {staged.name} GROUP BY text)
        WHERE text NOTNULL GROUP BY day ORDER BY min(first) LIMIT {_MOST_DAYS}"""
    return SpelledColumn(staged, column, text, [day for (day,) in db.execute(query).fetchall()])


def rewrite_spelled(
    db: sql.Database, spelled: Sequence[SpelledColumn], source: Source
) -> tuple[Order | None, list[str]]:
    """Rewrite the columns to ISO 8601. Return the order of day and month, and any warnings.

    A column's values decide the order first, then all columns and files, then the training files.
    """
    unclear = [needing_order(each.days) for each in spelled]
    pooled = orders_of([day for days in unclear for day in days]) if any(unclear) else []
    agreed = source.reading.dates or (pooled[0] if len(pooled) == 1 else None)
    readings_used: dict[tuple[int, Order, bool], list[str]] = {}
    for each, days in zip(spelled, unclear, strict=True):
        orders = orders_of(days) if days and not source.reading.dates else []
        order = orders[0] if len(orders) == 1 else agreed or source.usual.dates
        if len(orders) > 1 and order not in orders:
            example = next(day for day in days if day_of(day, orders[0]) != day_of(day, orders[1]))
            readings = " or ".join(str(day_of(example, order)) for order in orders)
            raise each.staged.error(
                db,
                f"{day_text(each.text)} = {sql.text(example)}",
                source.columns[each.column].name,
                f"{excerpt(example)} is ambiguous: it may be {readings}, and no other date tells",
                f"Set `{source.section}.dates` to {' or '.join(orders)}",
            )
        _rewrite(db, each, order, source)
        if days and order:
            # A file from another country may fit the order of the others, which scatters its dates.
            other = _other_order(order)
            scattered = len(orders) > 1 and _span(days, order) > 5 * _span(days, other)
            readings_used.setdefault((each.column, order, scattered), []).extend(days)
    notes = (_order_warning(source, *reading, days) for reading, days in readings_used.items())
    return agreed, list(filter(None, notes))


def _order_warning(
    source: Source, column: int, order: Order, scattered: bool, days: list[str]
) -> str | None:
    """Return a warning if these dates would fit the other order of day and month too."""
    other = _other_order(order)
    stated = source.reading.dates or order == source.usual.dates
    example = next((day for day in days if day_of(day, order) != day_of(day, other)), None)
    if not example or (stated and not scattered) or not all(day_of(day, other) for day in days):
        return None
    why = "No date of that column proves it"
    cure = f"set `{source.section}.dates` to {other}"
    if scattered:
        why = "That order comes from other files, and scatters the dates of this one over the year"
        cure = "write that file's dates as 2024-03-01"
    return (
        f"In {source.columns[column].name!r} of `{source.section}`, {excerpt(example)} is read as "
        f"{day_of(example, order)}. {why}. If it means {day_of(example, other)}, {cure}."
    )


def _other_order(order: Order) -> Order:
    return "mdy" if order == "dmy" else "dmy"


def _span(days: list[str], order: Order) -> int:
    found = [day.toordinal() for text in days if (day := day_of(text, order))]
    return max(found, default=0) - min(found, default=0)


def _rewrite(db: sql.Database, spelled: SpelledColumn, order: Order | None, source: Source) -> None:
    """Rewrite spelled times. One that is not understood stays, so that the error can quote it."""
    staged, i, text, days = spelled
    known = {text: str(day) for text in days if (day := day_of(text, order))}
    known |= _numbered_days(db, spelled, source)
    table = pa.table({"spelled": pa.array(known, pa.string()), "day": [*known.values()]})
    db.register("days", table)
    rows = with_iso_clock(f"SELECT rowid AS place, {parts_of(text)} AS parts FROM {staged.name}")
    db.execute(f"""UPDATE {staged.name} SET raw{i} = iso FROM (
            SELECT place, day || iso_clock AS iso FROM ({rows}) JOIN days ON parts.day = spelled)
        WHERE {staged.name}.rowid = place AND {time_in("iso")} NOTNULL""")


def _numbered_days(db: sql.Database, spelled: SpelledColumn, source: Source) -> dict[str, str]:
    """Return the date of each day, if the column gives days by number, as in `4 01:00:01`."""
    numbers = {day: number for day in spelled.days if (number := day_number(day)) is not None}
    if 2 * len(numbers) <= len(set(spelled.days) - {""}):
        return {}
    if any("day" in day for day in numbers):  # a duration of under a day is only a clock
        numbers[""] = 0
    if (first := FIRST_DAYS.get(source.reading.epoch or source.usual.epoch)) is None:
        example = next(iter(numbers))
        raise spelled.staged.error(
            db,
            f"{day_text(spelled.text)} = {sql.text(example)}",
            source.columns[spelled.column].name,
            f"times give a day's number, such as {excerpt(example)}, and no date",
            f"Set `{source.section}.epoch` to days (which count from 1970) or excel",
        )
    return {day: str(first + timedelta(number)) for day, number in numbers.items()}
