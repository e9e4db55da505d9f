"""Splits a time's text into its day and its time of day, and parses the latter."""

import re
from collections.abc import Collection
from typing import get_args

from seqtab.data import sql
from seqtab.data.read.days import day_of
from seqtab.data.read.staging import Staged
from seqtab.data.read.times.iso import ZONE
from seqtab.errors import bad_input
from seqtab.schemas.project.reading import Order

# CST, BST, IST and others name several zones, and are refused.
_ABBREVIATIONS = {
    "GMT": 0, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
# A day, and the time of day that may follow it.
_PARTS = r"^(.*?)(?:(?:T|,? +(?:at )?|:)(\d\d?:\d\d.*))?$"
_CLOCK = (
    r"^(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+|:\d\d\d)?))? ?(?:([AaPp])\.?[Mm]\.?)? ?"
    rf"({ZONE}|{'|'.join(_ABBREVIATIONS)})?$"
)
_REWRITES = {
    r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[T _](\d\d)(\d\d)(Z?)$": r"\1 \2:\3\4",
    r"^(\d{8}|\d{4}-\d\d-\d\d)[T _](\d\d)(Z?)$": r"\1 \2:00\3",
    r"^(\d\S{6,})[ -](\d\d?)\.(\d\d)\.(\d\d)": r"\1 \2:\3:\4",  # as Oracle and Db2 print it
    r"^(\d+)\.(\d\d:\d\d:)|^(\d\d?:\d\d)": r"\1 \2\3",  # 4.01:00:01 has a day; 01:00:01 has none
    r"^(\w+ \w+ +\d+) (\d\d:\d\d:\d\d.*) (\d{4})$": r"\1 \3 \2",  # as `date` prints it
    r"(GMT|UTC)([+-]\d)": r"\2",
    # Go, Java and JavaScript name the zone after its offset.
    r"(Z|[+-]\d\d:?\d\d)( [A-Z]{3,5}|\[.*\])$| \(.*\)$": r"\1",
}
_PACKED_CLOCK = re.compile(r"(([01]\d|2[0-3])([0-5]\d([0-5]\d(\d\d\d|\.\d+)?)?)?)?", re.ASCII)


def day_text(text: str) -> str:
    """Return SQL for the part of a time's text that gives the day."""
    return f"regexp_extract({_rewritten(text)}, '{_PARTS}', 1)"


def parts_of(text: str) -> str:
    """Return SQL for a struct with the texts `day` and `clock`."""
    return f"regexp_extract({_rewritten(text)}, '{_PARTS}', ['day', 'clock'])"


def with_iso_clock(rows: str) -> str:
    """Return a query that adds `iso_clock` to rows with `parts`. It is NULL if that is no clock."""
    hour = """CASE WHEN c.half = '' THEN c.h::INT
        WHEN c.h::INT BETWEEN 1 AND 12 THEN c.h::INT % 12 + 12 * (lower(c.half) = 'p')::INT END"""
    named = " ".join(f"WHEN '{name}' THEN '{hours:+03}'" for name, hours in _ABBREVIATIONS.items())
    fields = f"regexp_extract(parts.clock, '{_CLOCK}', ['h', 'm', 's', 'half', 'zone'])"
    return f"""SELECT *, CASE WHEN parts.clock = '' THEN '' WHEN c.h <> '' THEN
            ' ' || lpad(({hour})::VARCHAR, 2, '0') || ':' || c.m || ':'
            || translate(coalesce(nullif(c.s, ''), '00'), ',:', '..')
            || CASE c.zone WHEN '' THEN '' {named} ELSE ' ' || c.zone END END AS iso_clock
        FROM (SELECT *, {fields} AS c FROM ({rows}))"""


def day_digits(values: Collection[str]) -> int | None:
    """Return how many digits give the day, if the values are packed times such as 202403011430."""
    short, long = (sum(_is_packed(value, digits) for value in values) for digits in (6, 8))
    if 2 * long > len(values) and long >= short:
        return 8
    return 6 if short > 0.9 * len(values) else None  # many numbers fit a short year by chance


def unpacked(text: str, digits: int) -> str:
    """Return SQL that puts a space and colons into a packed time, and leaves other texts alone."""
    day = rf"^(\d{{{digits}}})"
    for old, new in (
        (r"^(\d+)\.0+$", r"\1"),  # pandas has made it a float
        (r"^(\d{7})$", r"0\1"),  # a spreadsheet has dropped the zero of 01032024
        (day + r"(\d\d)$", r"\1 \2:00"),
        (day + r"(\d\d)(\d\d)$", r"\1 \2:\3"),
        (day + r"(\d\d)(\d\d)(\d\d)(?:\.(\d+)|(\d\d\d))?$", r"\1 \2:\3:\4.\5\60"),
    ):
        text = f"regexp_replace({text}, '{old}', '{new}')"
    return text


def join_clock(db: sql.Database, staged: Staged) -> None:
    """Add the last column, a time of day, to the second, a date."""
    staged.materialise(db)
    staged.types.pop()
    # Workbooks hold dates as midnights, and pandas makes floats of days' numbers.
    day = "regexp_replace(raw1::VARCHAR, '([T ]00:00:00([.]0*)?|^([0-9]+)[.]0+)$', '\\3')"
    clock = _with_colons(db, staged, f"raw{len(staged.types)}::VARCHAR")
    db.execute(f"ALTER TABLE {staged.name} ALTER raw1 TYPE VARCHAR USING {day} || ' ' || {clock}")
    staged.types[1] = "VARCHAR"


def _with_colons(db: sql.Database, staged: Staged, clock: str) -> str:
    """Return SQL for a column of clocks, which may be integers such as 1430 or 143000."""
    digits = f"regexp_extract({clock}, '^([0-9]{{1,6}})([.]0+)?$', 1)"
    first = f"SELECT {digits} FROM {staged.name} WHERE {clock} NOTNULL LIMIT 1"
    if not any(found for (found,) in db.execute(first).fetchall()):
        return clock
    query = f"""SELECT min(length(d)), max(length(d)), count(DISTINCT d), max(d)
        FROM (SELECT {digits} AS d FROM {staged.name}) WHERE d <> ''"""
    shortest, longest, distinct, example = sql.one_row(db, query)
    # Zeros on the left get lost, so a few short values do not show whether 15 is 15:00 or 00:15.
    if longest < 5 and distinct < 10 and not shortest == longest == 4:
        problem = f"the time of day is a number such as {example}, whose digits may be hours or not"
        raise bad_input(staged.raw.file, problem, "Write it with a colon, as in 09:30")
    full = f"rpad(lpad({digits}, {longest + longest % 2}, '0'), 6, '0')"
    return f"if({digits} = '', {clock}, regexp_replace({full}, '(..)(..)(..)', '\\1:\\2:\\3'))"


def _is_packed(value: str, digits: int) -> bool:
    value = re.sub(r"\.0+$", "", value)
    value = value.zfill(8) if len(value) == 7 else value
    day, clock = value[:digits], value[digits:]
    if not (len(day) == digits and day.isdigit() and _PACKED_CLOCK.fullmatch(clock)):
        return False
    if digits == 8 and len(clock) in (2, 4):  # as long as a count since 1970, so be strict
        return "1970" <= day < "2100" and day_of(day, None) is not None
    return any(day_of(day, order) for order in get_args(Order))


def _rewritten(text: str) -> str:
    """Return SQL that brings unusual layouts into a common form."""
    text = f"translate({text}, '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}', '  ')"
    for old, new in _REWRITES.items():
        text = f"regexp_replace({text}, '{old}', '{new}')"
    return text
