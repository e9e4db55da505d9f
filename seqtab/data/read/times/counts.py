"""Rewrites times that are counts since 1970, in any unit from nanoseconds to days."""

from datetime import date

from seqtab.data import sql
from seqtab.data.read.staging import Staged
from seqtab.data.read.times.iso import time_in
from seqtab.errors import excerpt
from seqtab.schemas.project.reading import Epoch

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3, "days": 864e8, "excel": 864e8}
FIRST_DAYS: dict[Epoch | None, date] = {"days": date(1970, 1, 1), "excel": date(1899, 12, 30)}
UNITS: dict[Epoch, str] = {
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}
_NUMBER = r"-?\d+([.,]\d*)?([eE]\+?\d\d?)?"
_EARLIEST, _LATEST = 1e14, 4.2e15  # 1973 and 2103: within these, no two units give the same number
_NEAR = 5 * 365 * 864e8  # a count that lies further from a column's other times may be no time


def unit_of(number: float) -> Epoch | None:
    """Return the unit in which a count since 1970 is a plausible time, if there is one."""
    return next((u for u in UNITS if _EARLIEST <= number * MICROSECONDS[u] <= _LATEST), None)


def is_count(text: str) -> str:
    """Return SQL that tells whether a text is a number."""
    return f"regexp_full_match({text}, '{_NUMBER}')"


def count_in(text: str) -> str:
    """Return SQL for the number in a text, or NULL."""
    return f"if({is_count(text)}, TRY_CAST(replace({text}, ',', '.') AS DECIMAL(32, 12)), NULL)"


def in_full(text: str) -> str:
    """Return SQL that writes out a number with an exponent or a decimal comma."""
    written = f"coalesce({count_in(text)}::VARCHAR, {text})"
    return f"if(regexp_matches({text}, '[eE,]'), {written}, {text})"


def rewrite_counts(
    db: sql.Database, staged: Staged, i: int, text: str, unit: Epoch, inferred: bool
) -> None:
    """Rewrite the counts of a column. If `unit` was inferred, those before 1973 are left alone."""
    # Seconds among milliseconds would pass for January 1970.
    _rewrite(db, staged, i, text, unit, _EARLIEST if inferred else -_LATEST, _LATEST)


def rewrite_other_counts(db: sql.Database, staged: Staged, i: int, text: str) -> dict[Epoch, int]:
    """Rewrite the counts that are left, if some unit puts them near the column's other times.

    Return how many there were of each unit.
    """
    if other_count(db, staged, text) is None:
        return {}
    times = f"(SELECT {time_in(text)} AS time FROM {staged.name})"
    first, last = sql.one_row(db, f"SELECT min(time), max(time) FROM {times}")
    if first is None:
        return {}
    bounds = max(first - _NEAR, _EARLIEST), min(last + _NEAR, _LATEST)
    found = {unit: _rewrite(db, staged, i, text, unit, *bounds) for unit in UNITS}
    return {unit: rows for unit, rows in found.items() if rows}


def other_count(db: sql.Database, staged: Staged, text: str) -> tuple[str, Epoch] | None:
    """Return the first count that is still in a column, with its unit, if it may be a time."""
    query = f"SELECT {text}, {count_in(text)}::DOUBLE AS n FROM {staged.name} WHERE n > 1e8 LIMIT 1"
    rows = db.execute(query).fetchall()
    return next(((value, unit) for value, number in rows if (unit := unit_of(number))), None)


def refuse_other_unit(db: sql.Database, staged: Staged, text: str, name: str, unit: Epoch) -> None:
    """Raise an error if a count is left that only another unit than `unit` could read."""
    if unit in UNITS and (other := other_count(db, staged, text)):
        value, its_unit = other
        problem = (
            f"the times are read as {UNITS[unit]} since 1970, but {excerpt(value)} is a time only "
            f"in {UNITS[its_unit]}"
        )
        cure = f"Correct it, or write all times in {UNITS[unit]}"
        raise staged.error(db, f"{text} = {sql.text(value)}", name, problem, cure)


def _rewrite(
    db: sql.Database, staged: Staged, i: int, text: str, unit: Epoch, earliest: float, latest: float
) -> int:
    number = count_in(text)
    if unit == "excel":  # days since 1899-12-30 on the wall clock, good to a millisecond
        micros, zone = f"round(({number}::DOUBLE - 25569) * 864e5) * 1000", ""
    elif unit == "ns":
        micros, zone = f"{number}::HUGEINT // 1000", "Z"
    else:
        factor = int(MICROSECONDS[unit])
        micros, zone = f"TRY(round({number} * {factor}::DECIMAL(12)))", "Z"
    update = f"""UPDATE {staged.name}
        SET raw{i} = strftime(make_timestamp(({micros})::BIGINT), '%Y-%m-%d %H:%M:%S.%f{zone}')
        WHERE {micros} BETWEEN {earliest} AND {latest}"""
    return sql.one_row(db, update)[0]
