"""Parses times as people and programs write them, by rewriting staged columns to ISO 8601."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.days import day_of, needing_order, orders_of
from seqtab.data.read.numbers import unless_null
from seqtab.data.read.staging import Staged
from seqtab.errors import excerpt
from seqtab.schemas.project.reading import Epoch, Order
from seqtab.schemas.tables import Source

_ZONE = r"(Z|UTC|[+-]\d\d(:?\d\d)?|[A-Z][a-z]+(/[A-Za-z_-]+)+)"
_ISO = rf"[1-9]\d\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?| {_ZONE})?)?)?"
_NUMBER = r"-?\d+([.,]\d*)?([eE]\+?\d\d?)?"
# A day, and the time of day that may follow it.
_PARTS = r"^(.*?)(?:(?:T|,? +(?:at )?|:)(\d\d?:\d\d.*))?$"
_CLOCK = rf"^(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([AaPp])\.?[Mm]\.?)? ?{_ZONE}?$"
_REWRITES = {
    r"^(\d{8})T?(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"^(\w+ \w+ +\d+) (\d\d:\d\d:\d\d.*) (\d{4})$": r"\1 \3 \2",  # as `date` prints it
    r"(GMT|UTC)([+-]\d)": r"\2",
    r"GMT$": "UTC",
    r" \(.*\)$": "",  # JavaScript names the zone after its offset
}
# CST, BST, IST and others name several zones, and are refused.
_ABBREVIATIONS = {"CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "MDT": -6, "PST": -8, "PDT": -7}
MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3, "days": 864e8, "excel": 864e8}
_EARLIEST, _LATEST = 1e14, 4.2e15  # 1973 and 2103: within these, no two units give the same number
_MOST_DAYS = 100_000


class _SpelledColumn(NamedTuple):
    """A staged column whose days are not written as in ISO 8601."""

    staged: Staged
    column: int
    text: str  # SQL for its trimmed values
    days: list[str]  # its distinct days, as they are written


def time_in(text: str) -> str:
    """Return SQL for the microseconds of an ISO time. A bare cast would put 01/02/24 in year 1."""
    return (
        f"if(regexp_full_match({text}, '{_ISO}'), epoch_us(TRY_CAST({text} AS TIMESTAMPTZ)), NULL)"
    )


def is_typed(type_: str) -> bool:
    """Tell whether a DuckDB type is a date or a timestamp."""
    return type_.startswith(("TIMESTAMP", "DATE"))


def day_text(text: str) -> str:
    """Return SQL for the part of a time's text that gives the day."""
    return f"regexp_extract({_rewritten(text)}, '{_PARTS}', 1)"


def unit_of(number: float) -> Epoch | None:
    """Return the unit in which a count since 1970 is a plausible time, if there is one."""
    units: list[Epoch] = ["s", "ms", "us", "ns"]
    return next((u for u in units if _EARLIEST <= number * MICROSECONDS[u] <= _LATEST), None)


def is_compact(number: float) -> bool:
    """Tell whether a number looks like 20240301 or 20240301143000."""
    return any(1900_00_00 <= number / scale < 2100_00_00 for scale in (1, 1e6))


def join_clock(db: sql.Database, staged: Staged) -> None:
    """Add the last column, a time of day, to the second, a date."""
    staged.materialise(db)
    staged.types.pop()
    day = "regexp_replace(raw1::VARCHAR, '[T ]00:00:00([.]0*)?$', '')"  # as workbooks hold dates
    joined = f"{day} || ' ' || raw{len(staged.types)}::VARCHAR"
    db.execute(f"ALTER TABLE {staged.name} ALTER raw1 TYPE VARCHAR USING {joined}")
    staged.types[1] = "VARCHAR"


def rewrite_times(
    db: sql.Database, files: Sequence[Staged], source: Source
) -> tuple[Order | None, list[str]]:
    """Rewrite all times to ISO 8601. Return the order of day and month, and any warnings.

    A column's values decide the order first, then all columns and files, then the training files.
    """
    spelled = [
        found
        for staged in files
        for i, column in enumerate(source.columns)
        if column.form in ("time", "datetime") and not is_typed(staged.types[i])
        if (found := _prepare_column(db, staged, i, source))
    ]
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
        _rewrite_days(db, each, order)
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


def _prepare_column(
    db: sql.Database, staged: Staged, i: int, source: Source
) -> _SpelledColumn | None:
    """Rewrite a column of counts since 1970 at once. Return a column of spelled days for later."""
    text = unless_null(f"raw{i}::VARCHAR", source.reading.nulls)
    odd = f"SELECT 1 FROM {staged.name} WHERE NOT regexp_full_match({text}, '{_ISO}') LIMIT 1"
    if not db.execute(odd).fetchall():
        return None
    staged.materialise(db)
    db.execute(f"ALTER TABLE {staged.name} ALTER raw{i} TYPE VARCHAR")
    staged.types[i] = "VARCHAR"
    numeric = f"regexp_full_match({text}, '{_NUMBER}')"
    number = f"TRY_CAST(replace({text}, ',', '.') AS DECIMAL(32, 12))"
    share, middle = sql.one_row(
        db, f"SELECT avg({numeric}::INT), median({number}::DOUBLE) FROM {staged.name}"
    )
    stated = source.reading.epoch
    if share > 0.5 and (stated or not is_compact(middle or 0)):
        unit = stated or unit_of(middle or 0) or source.usual.epoch
        if unit is None:
            problem = f"times are numbers such as {middle or 0:.15g}, whose unit cannot be told"
            cure = f"Set `{source.section}.epoch` to s, ms, us, ns, days (all since 1970) or excel"
            raise staged.error(db, numeric, source.columns[i].name, problem, cure)
        # Seconds among milliseconds would pass for January 1970.
        earliest = _EARLIEST if unit == unit_of(middle or 0) and not stated else -_LATEST
        _rewrite_numbers(db, staged, i, f"if({numeric}, {number}, NULL)", unit, earliest)
        return None
    query = f"""SELECT {day_text(text)} AS day FROM {staged.name} WHERE {text} NOTNULL
        GROUP BY day ORDER BY min(rowid) LIMIT {_MOST_DAYS}"""
    return _SpelledColumn(staged, i, text, [day for (day,) in db.execute(query).fetchall()])


def _rewrite_numbers(
    db: sql.Database, staged: Staged, i: int, number: str, unit: Epoch, earliest: float
) -> None:
    if unit == "excel":  # days since 1899-12-30 on the wall clock, good to a millisecond
        micros, zone = f"round(({number}::DOUBLE - 25569) * 864e5) * 1000", ""
    elif unit == "ns":
        micros, zone = f"{number}::HUGEINT // 1000", "Z"
    else:
        factor = int(MICROSECONDS[unit])
        micros, zone = f"TRY(round({number} * {factor}::DECIMAL(12)))", "Z"
    db.execute(f"""UPDATE {staged.name}
        SET raw{i} = strftime(make_timestamp(({micros})::BIGINT), '%Y-%m-%d %H:%M:%S.%f{zone}')
        WHERE {micros} BETWEEN {earliest} AND {_LATEST}""")


def _rewrite_days(db: sql.Database, spelled: _SpelledColumn, order: Order | None) -> None:
    """Rewrite spelled times. One that is not understood stays, so that the error can quote it."""
    staged, i, text, days = spelled
    known = {text: str(day) for text in days if (day := day_of(text, order))}
    table = pa.table({"spelled": pa.array(known, pa.string()), "day": [*known.values()]})
    db.register("days", table)
    clock = f"regexp_extract({_rewritten(text)}, '{_PARTS}', 2)"
    hour = """CASE WHEN c.half = '' THEN c.h::INT
        WHEN c.h::INT BETWEEN 1 AND 12 THEN c.h::INT % 12 + 12 * (lower(c.half) = 'p')::INT END"""
    iso = f"""day || CASE WHEN clock = '' THEN '' WHEN c.h <> '' THEN
        ' ' || lpad(({hour})::VARCHAR, 2, '0') || ':' || c.m || ':'
        || replace(coalesce(nullif(c.s, ''), '00'), ',', '.')
        || if(c.zone ~ 'UTC|.*/.*', ' ', '') || c.zone END"""
    db.execute(f"""UPDATE {staged.name} SET raw{i} = iso FROM (
            SELECT place, {iso} AS iso FROM (
                SELECT *, regexp_extract(clock, '{_CLOCK}', ['h', 'm', 's', 'half', 'zone']) AS c
                FROM (SELECT rowid AS place, {day_text(text)} AS spelled, {clock} AS clock
                    FROM {staged.name}) JOIN days USING (spelled)))
        WHERE {staged.name}.rowid = place AND {time_in("iso")} NOTNULL""")


def _rewritten(text: str) -> str:
    """Return SQL that brings unusual layouts and names of time zones into a common form."""
    text = f"translate({text}, '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}', '  ')"
    zones = {f" {name}$": f"{hours:+03}" for name, hours in _ABBREVIATIONS.items()}
    for old, new in (_REWRITES | zones).items():
        text = f"regexp_replace({text}, '{old}', '{new}')"
    return text
