"""Guesses the role and the kind of each column. `seqtab init` writes each reason in a comment."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtab.data import sql
from seqtab.data.prepare.validate import MOST_CLASSES
from seqtab.data.read.numbers import FALSE, TRUE
from seqtab.data.read.times import unit_of
from seqtab.errors import excerpt
from seqtab.project.survey import SurveyedColumn

# Words that column names contain. Those for users and times are ordered, the likeliest first.
_WORDS = {
    "users": "user uid userid customer cust customerid client clientid household member account "
    "visitor shopper buyer player patient person subscriber card editor author cookie device",
    "ids": "id ids uid uuid guid key no nr pk ref sku upc ean",
    "codes": "code class subclass type kind category cat group status state department dept zip "
    "postcode mcc store region segment channel namespace version port",
    "amounts": "count num quantity qty amount price cost value total sum size bytes length age "
    "days seconds ms duration score rating income balance year revenue",
    "times": "timestamp time datetime ts date dt at when day created epoch",
}
_USERS, _TIMES = _WORDS["users"].split(), _WORDS["times"].split()
_IDS, _AMOUNTS = set(_WORDS["ids"].split()), set(_WORDS["amounts"].split())
_CODES = _IDS | set(_WORDS["codes"].split())
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")
_FEW_ROWS = 20  # with fewer rows, any column may be unique or match another by accident


class KindGuess(NamedTuple):
    kind: str | None  # None if the column is left out
    why: str


def guess_user(
    columns: Sequence[SurveyedColumn], elsewhere: Sequence[SurveyedColumn]
) -> SurveyedColumn | None:
    """Pick the user column by its name, or one that is also `elsewhere`, or the only id column."""
    usable = [c for c in columns if not (c.unusable or c.nested) and c.counts.distinct > 1]
    for word in _USERS:
        for column in usable:
            if word in column.words and set(column.words) <= {word, "number", "name", *_IDS}:
                return column
    if shared := [c for c in usable if c.words in [other.words for other in elsewhere]]:
        return shared[0]
    ids = [c for c in usable if _IDS & set(c.words) and c.counts.distinct < c.counts.rows]
    return ids[0] if len(ids) == 1 else None


def guess_time(columns: Sequence[SurveyedColumn]) -> SurveyedColumn | None:
    """Pick the time column. Prefer one without gaps, then one named as a time, then the finest."""

    def badness(column: SurveyedColumn) -> tuple[bool, bool, int, int]:
        rows, present, distinct = column.counts
        ranks = [_TIMES.index(word) for word in column.words if word in _TIMES]
        return present < rows, not ranks, -distinct, min(ranks, default=0)

    usable = [c for c in columns if not (c.unusable or c.nested) and c.values]
    found = [c for c in usable if _holds_times(c)]
    found = found or [c for c in usable if c.mostly_numbers and _named_as_time(c)]
    return min(found, key=badness, default=None)


def guess_clock(columns: Sequence[SurveyedColumn], time: SurveyedColumn) -> SurveyedColumn | None:
    """Find a column with the time of day, if the time column holds only dates."""
    if not (time.holds_dates and all(":" not in v or v.endswith("00:00:00") for v in time.values)):
        return None
    for index, column in enumerate(columns):
        likely = abs(index - columns.index(time)) == 1 or _named_as_time(column)
        full = not column.unusable and column.counts.present == column.counts.rows and column.values
        if likely and full and all(map(_CLOCK.fullmatch, column.values)):
            return column
    return None


def feature_kind(column: SurveyedColumn) -> KindGuess:
    if why := _why_useless(column):
        return KindGuess(None, why)
    rows, present, distinct = column.counts
    if column.holds_vectors:
        return KindGuess("vector", "it holds lists of numbers, all of one length")
    if column.nested:
        return KindGuess(None, "it holds nested values")
    if _holds_times(column) and not set(column.words) & _IDS:
        return KindGuess("datetime", "it holds dates, which the model reads as ages")
    if {value.lower() for value in column.values} <= {*TRUE, *FALSE} and distinct <= 2:
        return KindGuess("numeric", "it holds yes or no")
    if column.mostly_numbers and column.non_number is None:
        return _kind_of_numbers(column)
    lengths = np.array([len(value.replace("_", " ").split()) for value in column.values])
    if lengths.mean() >= 4 or (distinct > 500 and np.mean(lengths > 1) > 0.5):
        return KindGuess("text", f"it has {distinct:,} values of about {lengths.mean():.0f} words")
    if distinct == present >= max(_FEW_ROWS, rows // 2):
        return KindGuess(None, "every row has a different value")
    if column.mostly_numbers:
        example = excerpt(column.non_number)
        return KindGuess("categorical", f"most values are numbers, but {example} is not")
    example = excerpt(min(column.values), 24)
    return KindGuess("categorical", f"it has {distinct:,} values, such as {example}")


def _kind_of_numbers(column: SurveyedColumn) -> KindGuess:
    """Tell amounts from codes and row numbers."""
    rows, _, distinct = column.counts
    words = set(column.words)
    if not column.holds_integers:
        if words & _CODES and not words & _AMOUNTS:
            return KindGuess("categorical", "its name suggests a code")
        return KindGuess("numeric", "it holds numbers")
    unique = distinct == rows >= _FEW_ROWS
    if unique and not words & _AMOUNTS and (words & _IDS or np.ptp(column.numbers) < 2 * rows):
        return KindGuess(None, "it numbers the rows")
    if why := _why_codes(column):
        return KindGuess("categorical", f"its {distinct:,} integers look like codes, as {why}")
    return KindGuess("numeric", f"it holds whole numbers from {column.numbers.min():g} up")


def label_kind(column: SurveyedColumn) -> KindGuess:
    if why := _why_useless(column):
        return KindGuess(None, why)
    if column.nested or column.holds_dates:
        return KindGuess(None, "it holds nested values" if column.nested else "it holds times")
    classes = len(column.values)
    numeric = column.mostly_numbers and column.non_number is None
    binary = numeric and set(column.numbers.tolist()) <= {0, 1}
    amount = classes > 10 or not column.holds_integers or set(column.words) & _AMOUNTS
    if numeric and amount and not binary:
        return KindGuess("numeric", "it holds numbers")
    if classes > MOST_CLASSES:
        return KindGuess(None, f"it has over {MOST_CLASSES} classes")
    if classes < 2:
        return KindGuess(None, "it has one class, because an empty cell means an unknown label")
    rarest = min(value.rows for value in column.sample)
    if rarest < 2:
        return KindGuess(None, "a class has fewer than two users")
    if binary:
        return KindGuess("binary", f"the rarer class has {rarest:,} users")
    return KindGuess("multiclass", f"it has {classes} classes")


def is_copy(
    column: SurveyedColumn, user: SurveyedColumn, other: SurveyedColumn, its_user: SurveyedColumn
) -> bool:
    """Return whether two columns match one to one, after joining them on their user columns."""
    if abs(column.counts.distinct - other.counts.distinct) > 1:
        return False
    joined = f"""SELECT a.{user.alias} AS id, coalesce(a.{column.alias}, '') AS x, b.y
        FROM {column.table} a JOIN (
            SELECT DISTINCT {its_user.alias} AS id, {other.alias} AS y FROM {other.table}
            WHERE y NOTNULL) b ON a.{user.alias} = b.id"""
    figures = "count(DISTINCT id), count(DISTINCT (x, y)), count(DISTINCT x), count(DISTINCT y)"
    same = "bool_and(x = y OR TRY_CAST(x AS DOUBLE) = TRY_CAST(y AS DOUBLE))"
    query = f"SELECT {figures}, {same} FROM ({joined})"
    users, pairs, xs, ys, equal = sql.one_row(column.db, query)
    # Any two columns of nearly unique values match one to one, so that alone proves nothing.
    convincing = equal or 4 * pairs <= users or (other is user and not column.mostly_numbers)
    return bool(users >= _FEW_ROWS and pairs == xs == ys > 1 and convincing)


def _why_useless(column: SurveyedColumn) -> str | None:
    rows, present, distinct = column.counts
    if column.unusable or not column.values:
        return column.unusable or "it is empty"
    return "it is constant" if distinct == 1 and present == rows else None


def _named_as_time(column: SurveyedColumn) -> bool:
    return any(word in _TIMES for word in column.words)


def _holds_times(column: SurveyedColumn) -> bool:
    if not column.mostly_numbers:
        return column.holds_dates
    unix_times = all(unit_of(number) for number in column.numbers[:50].tolist())
    return _named_as_time(column) and (unix_times or column.holds_dates)


def _why_codes(column: SurveyedColumn) -> str | None:
    """Return the reason to take whole numbers for codes and not for amounts, if there is one."""
    words, values = set(column.words), column.values
    if any(len(value) > 1 and value[0] == "0" and value[1] != "." for value in values):
        return "some have a leading zero"
    if words & _IDS or (words & _CODES and not words & _AMOUNTS):
        return "the column's name suggests"
    if words & _AMOUNTS or column.numbers.min() < 0:
        return None
    if len({len(value) for value in values}) == 1 and column.numbers.min() >= 100:
        return "they all have the same length"
    # Neighbouring amounts are about equally common. Neighbouring codes are not.
    rows = np.log([value.rows for value in column.sample])[np.argsort(column.numbers)]
    if len(values) >= 30 and rows.mean() > 2 and np.diff(rows).var() > max(1.5 * rows.var(), 0.5):
        return "neighbouring values differ widely in frequency"
    return None
