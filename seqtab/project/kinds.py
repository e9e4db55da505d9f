"""What a column is likely to be. `seqtab init` writes each choice down, with its reason."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtab.data import sql
from seqtab.data.prepare.validate import MOST_CLASSES
from seqtab.data.read.numbers import FALSE, TRUE
from seqtab.data.read.times import unit_of
from seqtab.errors import excerpt
from seqtab.project.survey import Surveyed

# Words in column names. Those of users and times are in the order of their likelihood.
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
_FEW_ROWS = 20  # among fewer, any column may be unique or match another by chance


class Choice(NamedTuple):
    kind: str | None  # none if it is left out
    why: str


def likely_user(columns: Sequence[Surveyed], elsewhere: Sequence[Surveyed]) -> Surveyed | None:
    """By its name; else the first that another table has too; else the only one called an id."""
    usable = [c for c in columns if not (c.unusable or c.nested) and c.counts[2] > 1]
    for word in _USERS:
        for column in usable:
            if word in column.words and set(column.words) <= {word, "number", "name", *_IDS}:
                return column
    shared = [c for c in usable if c.words in [other.words for other in elsewhere]]
    ids = [c for c in usable if _IDS & set(c.words) and c.counts[2] < c.counts[0]]
    return shared[0] if shared else ids[0] if len(ids) == 1 else None


def likely_time(columns: Sequence[Surveyed]) -> Surveyed | None:
    """Of those that hold times, a full one, by its name and then by its grain."""

    def rank(column: Surveyed) -> int:
        return min((_TIMES.index(w) for w in column.words if w in _TIMES), default=len(_TIMES))

    usable = [c for c in columns if not (c.unusable or c.nested) and c.values]
    found = [c for c in usable if _holds_times(c)]
    found = found or [c for c in usable if c.mostly_numbers and rank(c) < len(_TIMES)]
    return min(
        found,
        key=lambda c: (c.counts[1] < c.counts[0], rank(c) == len(_TIMES), -c.counts[2], rank(c)),
        default=None,
    )


def likely_clock(columns: Sequence[Surveyed], time: Surveyed) -> Surveyed | None:
    """A time of day beside a time column that has dates alone."""
    if not (time.dated and all(":" not in v or v.endswith("00:00:00") for v in time.values)):
        return None
    place = next(index for index, column in enumerate(columns) if column is time)
    for index, column in enumerate(columns):
        near = abs(index - place) == 1 or set(column.words) & set(_TIMES)
        full = not column.unusable and column.counts[1] == column.counts[0] and column.values
        if near and full and all(map(_CLOCK.fullmatch, column.values)):
            return column
    return None


def feature_kind(column: Surveyed) -> Choice:
    if why := _useless(column):
        return Choice(None, why)
    rows, present, distinct = column.counts
    unique, words = distinct == rows >= _FEW_ROWS, set(column.words)
    if column.vector:
        return Choice("vector", "lists of numbers, all of one length")
    if column.nested:
        return Choice(None, "it holds nested values")
    if _holds_times(column) and not words & _IDS:
        return Choice("datetime", "read as an age")
    if {value.lower() for value in column.values} <= {*TRUE, *FALSE} and distinct <= 2:
        return Choice("numeric", "yes or no")
    if column.mostly_numbers and column.no_number is None:
        if not column.whole:
            code = bool(words & _CODES) and not words & _AMOUNTS
            return (
                Choice("categorical", "named as a code") if code else Choice("numeric", "numbers")
            )
        if unique and not words & _AMOUNTS and (words & _IDS or np.ptp(column.numbers) < 2 * rows):
            return Choice(None, "it numbers the rows")
        if why := _code(column):
            return Choice("categorical", f"{distinct:,} integers, {why}")
        return Choice("numeric", f"whole numbers from {column.numbers.min():g}")
    counts = np.array([len(value.replace("_", " ").split()) for value in column.values])
    if counts.mean() >= 4 or (distinct > 500 and np.mean(counts > 1) > 0.5):
        return Choice("text", f"{distinct:,} values of about {counts.mean():.0f} words")
    if distinct == present >= max(_FEW_ROWS, rows // 2):
        return Choice(None, "every row has a value of its own")
    if column.mostly_numbers:
        return Choice("categorical", f"mostly numbers, but {excerpt(column.no_number)} is none")
    return Choice("categorical", f"{distinct:,} values, such as {excerpt(min(column.values), 24)}")


def label_kind(column: Surveyed) -> Choice:
    if why := _useless(column):
        return Choice(None, why)
    numeric = column.mostly_numbers and column.no_number is None
    if column.nested or column.dated:
        return Choice(None, "it holds nested values" if column.nested else "it holds times")
    binary = numeric and set(column.numbers.tolist()) <= {0, 1}
    measured = len(column.values) > 10 or not column.whole or set(column.words) & _AMOUNTS
    if numeric and measured and not binary:
        return Choice("numeric", "numbers")
    if len(column.values) > MOST_CLASSES:
        return Choice(None, f"it has over {MOST_CLASSES} classes")
    rarest = min(rows for _, rows, *_ in column.sample)
    if len(column.values) < 2:
        return Choice(None, "it has one class, as an empty cell is an unknown label")
    if rarest < 2:
        return Choice(None, "a class has fewer than two users")
    if binary:
        return Choice("binary", f"the rarer class has {rarest:,} users")
    return Choice("multiclass", f"{len(column.values)} classes")


def copies(column: Surveyed, user: Surveyed, other: Surveyed, its_user: Surveyed) -> bool:
    """Whether each of the two columns tells the other. They may be of different tables."""
    if abs(column.counts[2] - other.counts[2]) > 1:
        return False
    joined = f"""SELECT a.{user.alias} AS id, coalesce(a.{column.alias}, '') AS x, b.y
        FROM {column.table} a JOIN (
            SELECT DISTINCT {its_user.alias} AS id, {other.alias} AS y FROM {other.table}
            WHERE y NOTNULL) b ON a.{user.alias} = b.id"""
    figures = "count(DISTINCT id), count(DISTINCT (x, y)), count(DISTINCT x), count(DISTINCT y)"
    same = "bool_and(x = y OR TRY_CAST(x AS DOUBLE) = TRY_CAST(y AS DOUBLE))"
    users, pairs, xs, ys, equal = sql.one_row(
        column.db, f"SELECT {figures}, {same} FROM ({joined})"
    )
    # Any two columns of nearly unique values match one to one.
    telling = equal or 4 * pairs <= users or (other is user and not column.mostly_numbers)
    return bool(users >= _FEW_ROWS and pairs == xs == ys > 1 and telling)


def _useless(column: Surveyed) -> str | None:
    rows, present, distinct = column.counts
    if column.unusable or not column.values:
        return column.unusable or "it is empty"
    return "it is constant" if distinct == 1 and present == rows else None


def _holds_times(column: Surveyed) -> bool:
    named = bool(set(column.words) & set(_TIMES))
    if not column.mostly_numbers:
        return column.dated
    counted = all(unit_of(number) for number in column.numbers[:50].tolist())
    return named and (counted or column.dated)


def _code(column: Surveyed) -> str | None:
    """Why whole numbers are taken for names rather than amounts."""
    words, values = set(column.words), column.values
    if any(len(value) > 1 and value[0] == "0" and value[1] != "." for value in values):
        return "some with a leading zero"
    if words & _IDS or (words & _CODES and not words & _AMOUNTS):
        return "named as a code"
    if words & _AMOUNTS or column.numbers.min() < 0:
        return None
    if len({len(value) for value in values}) == 1 and column.numbers.min() >= 100:
        return "all of one length"
    # Neighbouring amounts are about equally common. Neighbouring codes are not.
    rows = np.log([n for _, n, *_ in column.sample])[np.argsort(column.numbers)]
    if len(values) >= 30 and rows.mean() > 2 and np.diff(rows).var() > max(1.5 * rows.var(), 0.5):
        return "whose neighbours differ in frequency as codes do"
    return None
