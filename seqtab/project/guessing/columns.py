"""What a survey has found out about a table and its columns, and what follows from that alone."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seqtab.data import sql
from seqtab.data.read.days import day_of
from seqtab.data.read.formats.headers import find_column
from seqtab.data.read.formats.raw import RawTable
from seqtab.data.read.numbers import unless_null
from seqtab.data.read.times import day_digits, day_number, is_typed, unit_of
from seqtab.data.read.values import is_nested, value_of
from seqtab.project.guessing import words

FEW_ROWS = 20  # with fewer rows, any column may be unique or match another by accident
FIRST_VALUES = 50  # of a sample, which are enough to tell how a column is spelled
_DECLARED = re.compile(r"(.+):(token|token_seq|float|float_seq)")  # as RecBole types its columns
_ISO_DAY = re.compile(r"\d{4}-[01]\d-[0-3]\d")


class Values(NamedTuple):
    """The counts of a whole column, and a reproducible sample of its distinct values."""

    present: int = 0  # rows that have a value
    distinct: int = 0
    commonest: int = 0  # rows that have the commonest value
    texts: list[str] = []  # noqa: RUF012
    rows: np.ndarray = np.zeros(0)  # how many rows hold each text
    numbers: np.ndarray = np.zeros(0)  # NaN for a text that is no number


@dataclass(eq=False)
class SurveyedTable:
    """A table that lies in DuckDB as text."""

    db: sql.Database
    alias: str  # its name in DuckDB
    section: str  # its key in the project file, such as `more_events.visits`
    location: Path
    title: str  # such as `visits`
    raw: RawTable  # its first file
    nulls: list[str]
    rows: int = 0
    columns: list["SurveyedColumn"] = field(default_factory=list)

    @cached_property
    def words(self) -> list[str]:
        """The words of its title, in the singular, and without numbers as in `users_2`."""
        return [words.singular(word) for word in words.words_of(self.title) if not word.isdigit()]

    @property
    def usable(self) -> list["SurveyedColumn"]:
        return [c for c in self.columns if c.values.present and not (c.unusable or c.nested)]

    def column(self, name: object, key: str) -> "SurveyedColumn":
        """Return the column that the user has named under this key of the section."""
        header = [column.name for column in self.columns]
        return self.columns[find_column(self.location, header, str(name), f"{self.section}.{key}")]

    def text(self, raw: str) -> str:
        """Return SQL for a cell without spaces around it, or NULL if it means "missing"."""
        return value_of(unless_null(raw, self.nulls), "VARCHAR", "text", [], None)


@dataclass(eq=False)
class SurveyedColumn:
    table: SurveyedTable = field(repr=False)
    alias: str  # its name in DuckDB
    name: str  # its name in the file
    type: str
    unusable: str | None  # why it cannot be read, whatever it holds
    values: Values = field(default=Values(), repr=False)
    days: list[str] = field(default_factory=list)  # of its first texts, the part that may be a date
    non_number: str | None = None  # if most of its values are numbers, the first that is not
    _shared: dict["SurveyedColumn", tuple[int, int]] = field(default_factory=dict, repr=False)

    @cached_property
    def words(self) -> list[str]:
        declared = _DECLARED.fullmatch(self.name)
        return words.words_of(declared[1] if declared else self.name)

    @property
    def long_words(self) -> list[str]:
        """Its words without the numbers and letters that only tell names apart, as in `item_2`."""
        return [word for word in self.words if len(word) > 1 and not word.isdigit()]

    @property
    def declared(self) -> str | None:
        """The type that its name ends in, as in `item_id:token`."""
        return found[2] if (found := _DECLARED.fullmatch(self.name)) else None

    def has_word(self, among: frozenset[str]) -> bool:
        return not among.isdisjoint(self.words)

    @property
    def nested(self) -> bool:
        return is_nested(self.type)

    @property
    def filled(self) -> float:
        """The share of rows that have a value."""
        return self.values.present / self.table.rows

    @property
    def repeats(self) -> bool:
        return self.values.distinct < self.values.present

    @cached_property
    def mostly_numbers(self) -> bool:
        rows = self.values.rows
        return bool(rows[~np.isnan(self.values.numbers)].sum() > 0.9 * rows.sum())

    @property
    def holds_numbers(self) -> bool:
        return self.mostly_numbers and self.non_number is None

    @cached_property
    def holds_integers(self) -> bool:
        texts = self.values.texts
        return self.holds_numbers and all(text.removeprefix("-").isdigit() for text in texts)

    @cached_property
    def holds_dates(self) -> bool:
        if is_typed(self.type):
            return True
        if self.mostly_numbers:
            return day_digits(self.values.texts) is not None
        misses, days = 0, self.days
        for text, day in zip(self.values.texts, days, strict=False):
            # A day's number with a time of day, as in 4 01:00:01, is a time too.
            dated = _is_date(day) or (text != day and day_number(day) is not None)
            if (misses := misses + (not dated)) >= 0.1 * len(days):
                return False
        return bool(days)

    @cached_property
    def holds_times(self) -> bool:
        """Whether it holds dates, or is named as a time and holds numbers that can be times."""
        if not self.mostly_numbers:
            return self.holds_dates
        if not self.has_word(words.TIMES):
            return False
        # A warehouse's `date_key` holds 20240301.
        return self.holds_dates or (self.holds_unix_times and not self.has_word(words.IDS))

    @property
    def holds_unix_times(self) -> bool:
        numbers = self.values.numbers[:FIRST_VALUES].tolist()
        return self.mostly_numbers and sum(not unit_of(n) for n in numbers) <= len(numbers) // 20

    @cached_property
    def holds_vectors(self) -> bool:
        """Whether its values are lists of numbers that all have the same length."""
        texts = self.values.texts
        if not (texts and all(text.startswith("[") for text in texts)):
            return False
        query = f"""SELECT count(DISTINCT len(v)) = 1 AND min(len(v)) > 1
                AND count(v) = count(*) AND sum(list_count(v)) = sum(len(v))
            FROM (SELECT {value_of("x", "VARCHAR", "vector", [], None)} AS v FROM unnest(?) t(x))"""
        return bool(sql.one_row(self.table.db, query, [texts])[0])

    @cached_property
    def may_identify(self) -> bool:
        """Whether its values could be ids, which amounts, times and yes or no cannot."""
        if self.values.distinct < 2 or self.holds_times:
            return False
        if self.has_word(words.IDS):
            return True
        return not self.has_word(words.AMOUNTS - {"num"}) and (
            self.holds_integers or not self.mostly_numbers
        )

    def all_match(self, pattern: re.Pattern[str]) -> bool:
        """Tell whether nearly all of its values are spelled in some way."""
        texts = self.values.texts[:FIRST_VALUES]
        return sum(bool(pattern.fullmatch(text)) for text in texts) > 0.9 * len(texts)

    def shared_with(self, other: "SurveyedColumn") -> tuple[int, int]:
        """Count the distinct values that another column has too, and how many chance would give.

        The second is the count of whole numbers whose neighbour the other column has.
        """
        if other not in self._shared:
            ours, theirs = (
                f"""SELECT DISTINCT {c.table.text("x")} AS y
                    FROM (SELECT DISTINCT {c.alias} AS x FROM {c.table.alias})"""
                for c in (self, other)
            )
            query = f"""WITH theirs AS ({theirs}) SELECT count(*) FILTER (y IN (FROM theirs)),
                count(*) FILTER ((TRY_CAST(y AS BIGINT)::HUGEINT + 1)::VARCHAR IN (FROM theirs))
                FROM ({ours})"""
            shared, by_chance = sql.one_row(self.table.db, query)
            self._shared[other] = shared, by_chance
        return self._shared[other]

    def pairs_with(self, other: "SurveyedColumn") -> tuple[int, int, int]:
        """Count the distinct values of each, and their pairs, in the rows that have both."""
        query = f"""SELECT count(DISTINCT a), count(DISTINCT b), count(*)
            FROM (SELECT DISTINCT {self.alias} AS a, {other.alias} AS b FROM {self.table.alias})
            WHERE {self.table.text("a")} NOTNULL AND {self.table.text("b")} NOTNULL"""
        ours, theirs, pairs = sql.one_row(self.table.db, query)
        return ours, theirs, pairs


def _is_date(text: str) -> bool:
    if _ISO_DAY.fullmatch(text):
        return True
    if len(text) < 6 or re.fullmatch(r"\D*|\d\.\d+\.\d\d", text):  # a version, such as 1.2.10
        return False
    return bool(day_of(text, "dmy") or day_of(text, "mdy"))
