"""Finds the column that says when an event happened, among those that hold times of any sort."""

import re
from collections.abc import Sequence
from datetime import date
from enum import IntEnum
from itertools import chain

import numpy as np

from seqtab.data.read.days import day_of, needing_order, orders_of
from seqtab.data.read.formats.headers import listed
from seqtab.data.read.times import MICROSECONDS, day_digits, day_text, unit_of
from seqtab.errors import InputError, bad_input
from seqtab.project.guessing import words
from seqtab.project.guessing.asking import ColumnGuess, UnclearError, which
from seqtab.project.guessing.columns import FEW_ROWS, SurveyedColumn, SurveyedTable

Columns = Sequence[SurveyedColumn]

_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AaPp][Mm])?Z?")
_PARTS = frozenset({"year", "month", "week", "weekday", "dow", "hour", "minute", "days"})
_COUNTERS = frozenset({"number", "num", "no", "seq", "sequence", "step", "index", "position"})
_PLAIN = words.TIMES | words.TIME_FILLERS
_MINUTE, _DAY = 60, 86_400
_LONGEST_DELAY = 30 * _DAY  # a time that lies further back is about something else
_COMPARED_ROWS = 300
_UNIX_YEARS = 1995, 2040  # numbers without a name are only taken for times between these


class Meaning(IntEnum):
    """What a time's name says about it. The lower, the likelier it is the time of the event."""

    OCCURRED = 0  # `event_time`, or `refunded_at` in a table of refunds
    PLAIN = 1  # `timestamp` or `order_date`
    BEGUN = 2  # `created_at`
    UNKNOWN = 3
    RECEIVED = 4  # `received_at`
    FOLLOWED = 5  # `shipped_at`
    LOADED = 6  # `server_upload_time`
    LIFELONG = 7  # `signup_date`


def meaning_of(column: SurveyedColumn) -> Meaning:
    if column.has_word(words.LOADED):
        return Meaning.LOADED
    own = set(column.words) - _PLAIN
    about = [word[:4] for word in column.table.words[-1:]]
    if len(own) == 1 and min(own)[:4] in about and not own & words.RECEIVED:
        return Meaning.OCCURRED
    for meaning, its_words in (
        (Meaning.LIFELONG, words.LIFELONG),
        (Meaning.FOLLOWED, words.FOLLOWED),
        (Meaning.RECEIVED, words.RECEIVED),
        (Meaning.OCCURRED, words.OCCURRED),
    ):
        if own & its_words:
            return meaning
    if own <= words.ACTIONS and column.words and column.words[0] != "created":
        return Meaning.PLAIN
    begun = column.has_word(words.BEGUN) and own <= words.BEGUN | words.ACTIONS
    return Meaning.BEGUN if begun else Meaning.UNKNOWN


def time_columns(table: SurveyedTable) -> list[SurveyedColumn]:
    """Return the columns that may hold the time of an event, in any unit."""
    found = [c for c in table.usable if c.holds_times]
    if not any(meaning_of(c) < Meaning.RECEIVED and c.filled > 0.9 for c in found):
        others = [c for c in table.usable if c.mostly_numbers and c not in found]
        found += [c for c in others if _times_without_name(c)] or _counts_of_time(table, others)
    return found


def guess_time(table: SurveyedTable, user: SurveyedColumn | None) -> ColumnGuess:
    """Choose the time of the event by the names, check that against the values, or ask."""
    if not (found := [c for c in time_columns(table) if c is not user]):
        raise no_times(table)
    found.sort(key=lambda c: (c.filled < 0.9, meaning_of(c), c.filled < 1, len(c.words)))
    likely = [c for c in found if c.filled >= 0.9 and meaning_of(c) < Meaning.LOADED]
    if not likely:
        doubt = "each time seems to tell of something else, such as an upload or a sign-up"
        raise which(
            table, "time", found, doubt if found[0].filled >= 0.9 else "none fills its rows"
        )
    if len(found) == 1:
        return ColumnGuess(found[0])
    varying = [c for c in likely if not _fixed_for_each(user, c)]
    if varying and meaning_of(varying[0]) > max(Meaning.UNKNOWN, meaning_of(likely[0])):
        raise which(table, "time", found, "the likeliest never changes for a user")
    return _compared(table, varying or likely, found)


def guess_clock(time: SurveyedColumn) -> SurveyedColumn | None:
    """Find a column with the time of day, if the time column holds only days."""
    if not _holds_days(time):
        return None
    columns = time.table.columns
    for column in time.table.usable:
        if column.filled < 1 or column is time:
            continue
        beside = abs(columns.index(column) - columns.index(time)) == 1
        named = column.has_word(words.TIMES)
        if column.has_word(words.AMOUNTS):  # a duration is spelled like a time of day
            continue
        if (beside or named) and all(map(_CLOCK.fullmatch, column.values.texts)):
            return column
        if named and meaning_of(column) <= Meaning.BEGUN and _holds_packed_clock(column):
            return column
    return None


def no_times(table: SurveyedTable) -> InputError:
    """Say that a table has no times, and how its events can be ordered nevertheless."""
    problem, key = "no column holds times", f"{table.section}.time"
    numbers = [c for c in table.usable if c.holds_numbers]
    if parts := [c.name for c in numbers if c.has_word(_PARTS | words.TIMES)]:
        problem += f". Parts of a time or durations ({listed(parts)}) cannot place an event"
    else:
        problem += f" ({listed([column.name for column in table.columns])})"
    cure = (
        f"Add a column with a date or a time, or set `{key}` to one that counts up and "
        f"`{table.section}.epoch` to the unit that a step stands for"
    )
    error = bad_input(table.location, problem, cure)
    for column in numbers:
        if column.words and column.words[-1] in _COUNTERS and column.values.numbers.min() <= 1:
            return UnclearError(error, {key: column.name, f"{table.section}.epoch": "days"})
    return error


def _compared(table: SurveyedTable, likely: Columns, found: Columns) -> ColumnGuess:
    """Choose among several times by how they lie to each other. An event precedes its effects."""
    if len(likely) == 1:
        return ColumnGuess(likely[0], _not_the(found, likely[0]))
    if not all(column.holds_times for column in likely):
        raise which(table, "time", found, "several columns may count time")
    seconds = _seconds_of(likely)

    def lags(first: SurveyedColumn, second: SurveyedColumn) -> np.ndarray:
        lag = seconds[second] - seconds[first]
        return known if len(known := lag[~np.isnan(lag)]) else np.array([np.inf])

    def precedes(first: SurveyedColumn, second: SurveyedColumn) -> bool:
        lag = lags(first, second)
        return bool(np.mean(lag >= 0) >= 0.9 and _MINUTE < np.quantile(lag, 0.75) < _LONGEST_DELAY)

    def agrees(first: SurveyedColumn, second: SurveyedColumn) -> bool:
        return bool(np.quantile(np.abs(lags(first, second)), 0.75) <= _MINUTE)

    def is_day_of(day: SurveyedColumn, time: SurveyedColumn) -> bool:
        finer = _holds_days(day) and not _holds_days(time) and meaning_of(time) <= Meaning.UNKNOWN
        off = np.abs(lags(day, time) / _DAY - 0.5)  # the two may be in different time zones
        return bool(finer and np.mean(off <= 0.5) >= 0.5 and np.mean(off < 1.1) >= 0.95)

    likely = [day for day in likely if not any(is_day_of(day, time) for time in likely)]
    likely = [local for local in likely if not any(_is_in_utc(c, local) for c in likely)]
    equals = [c for c in likely if meaning_of(c) == meaning_of(likely[0])]
    firsts = (a for a in equals if all(agrees(a, b) or precedes(a, b) for b in equals))
    barest = (a for a in equals if all(set(a.words) <= set(b.words) for b in equals))
    if (best := next(chain(firsts, barest), None)) is None:
        raise which(table, "time", found, "several times have equally likely names")
    earlier = [c for c in likely if precedes(c, best) and not _holds_days(c)]
    earlier = [c for c in earlier if c.values.commonest <= c.values.present / 2]  # not mostly 0
    if earlier and meaning_of(best) != Meaning.OCCURRED:
        doubt = f"{best.name!r} always comes after {earlier[0].name!r}, as an upload would"
        raise which(table, "time", [*earlier, best], doubt)
    later = [c.name for c in equals if precedes(best, c)]
    return ColumnGuess(best, f"it comes before {listed(later)}" if later else _not_the(found, best))


def _is_in_utc(column: SurveyedColumn, local: SurveyedColumn) -> bool:
    """Tell whether a column is named as another's twin in UTC, as in `created_gmt`."""
    own, other = set(column.words), set(local.words) - {"local"}
    return own - other in ({"utc"}, {"gmt"}) and other < own


def _not_the(found: Columns, best: SurveyedColumn) -> str:
    return f"it is likelier than {listed([c.name for c in found if c is not best][:3])}"


def _seconds_of(columns: Columns) -> dict[SurveyedColumn, np.ndarray]:
    """Read a sample of rows as seconds since 1970. This is rough: it ignores time zones."""
    table = columns[0].table
    aliases = ", ".join(column.alias for column in columns)
    query = f"""SELECT list_transform(cells, lambda x: {{text: x, day: {day_text("x")}}})
        FROM (SELECT [{aliases}] AS cells FROM {table.alias}
            ORDER BY hash(cells) LIMIT {_COMPARED_ROWS})"""
    rows = [cells for (cells,) in table.db.execute(query).fetchall()]
    seconds = {}
    for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
        days = {cell["day"] for cell in cells if cell["day"]}
        order = orders_of(unclear)[0] if (unclear := needing_order(days)) else None
        dates = {day: day_of(day, order) for day in days}
        seconds[column] = np.array([_seconds(c["text"], dates.get(c["day"])) for c in cells])
    return seconds


def _seconds(text: str | None, day: date | None) -> float:
    if text and day:
        clock = re.search(rf"[T ]{_CLOCK.pattern}", text)
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3]) if clock else [0] * 3
        if clock and clock[4]:
            hour = hour % 12 + 12 * (clock[4].lower() == "pm")
        return (day - date(1970, 1, 1)).days * _DAY + (hour * 60 + minute) * _MINUTE + second
    if text and re.fullmatch(r"\d+(\.\d*)?", text) and (unit := unit_of(float(text))):
        return float(text) * MICROSECONDS[unit] / 1e6
    return np.nan


def _holds_days(column: SurveyedColumn) -> bool:
    texts = column.values.texts
    if column.mostly_numbers:
        return not column.holds_unix_times and all(len(text) <= 8 for text in texts)
    return column.holds_dates and all(":" not in t or t.endswith("00:00:00") for t in texts)


def _holds_packed_clock(column: SurveyedColumn) -> bool:
    """Tell whether numbers are times of day, as 1631 or 163105. Others would break the 60."""
    texts = column.values.texts
    width = 4 if max(map(len, texts)) <= 4 else 6
    padded = (text.zfill(width) for text in texts)
    fitting = all(re.fullmatch(r"([01]\d|2[0-3])([0-5]\d){1,2}", text) for text in padded)
    return fitting and len(texts) >= FEW_ROWS and column.values.numbers.max() >= 10 ** (width - 1)


def _fixed_for_each(user: SurveyedColumn | None, column: SurveyedColumn) -> bool:
    """Tell whether each user keeps one value through many events, as with a date of sign-up."""
    if user is None or user.values.present < 1.5 * user.values.distinct:
        return False
    if column.values.distinct > 1.05 * user.values.distinct or guess_clock(column):
        return False
    users, _, pairs = user.pairs_with(column)
    return pairs <= 1.05 * users


def _times_without_name(column: SurveyedColumn) -> bool:
    """Tell whether numbers can hardly be anything but times, although the name does not say so."""
    if column.has_word(words.IDS | words.AMOUNTS | words.THINGS | words.CODES):
        return False
    if column.holds_dates:  # six digits are too often something else
        return column.values.distinct > 1 and day_digits(column.values.texts) == 8
    numbers = column.values.numbers
    if not (column.holds_numbers and (unit := unit_of(numbers.min()))):
        return False
    years = 1970 + numbers * MICROSECONDS[unit] / 1e6 / (365.25 * _DAY)
    spread = np.ptp(numbers) > 3 * column.values.distinct  # ids would count up by one
    return bool(spread and _UNIX_YEARS[0] < years.min() and years.max() < _UNIX_YEARS[1])


def _counts_of_time(table: SurveyedTable, numbers: Columns) -> list[SurveyedColumn]:
    """Return numbers that are named as a time, such as `day`, and that are not a part of one."""
    named = [c for c in numbers if c.has_word(words.TIMES - {"data", "on", "at"})]
    named = [c for c in named if set(c.words) <= _PLAIN | words.ACTIONS | words.OCCURRED]
    # Small ones may be hours, weekdays or the days of a month.
    least = 31 if any("month" in column.words for column in table.columns) else 24
    named = [c for c in named if np.nanmax(c.values.numbers) > least]
    return [c for c in named if not (len(named) > 1 and _holds_packed_clock(c))]
