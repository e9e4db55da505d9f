"""Measures what each column of a table holds, so that `seqtab init` can guess its kind."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqtab.data import sql
from seqtab.data.read.days import day_of
from seqtab.data.read.files import find_files
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.numbers import is_number, number_in, unless_null
from seqtab.data.read.staging import blaming, stage
from seqtab.data.read.times import day_text, is_typed
from seqtab.data.read.values import is_nested, value_of
from seqtab.errors import bad_input
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import TableSettings

_SAMPLE_SIZE = 2000


class ColumnCounts(NamedTuple):
    rows: int
    present: int  # rows that have a value
    distinct: int


class SampledValue(NamedTuple):
    text: str
    rows: int  # how many rows hold it
    number: float | None
    is_number: bool
    day: str  # the part of the text that may be a date


@dataclass(eq=False)
class SurveyedColumn:
    """One column of a table in DuckDB. Each statistic is queried when it is first needed."""

    db: sql.Database
    table: str
    alias: str  # its name in DuckDB
    name: str  # its name in the file
    type: str
    nulls: list[str]
    unusable: str | None  # why it cannot be read, whatever it holds

    @cached_property
    def words(self) -> list[str]:
        """The words of its name: `customerID` gives customer and id."""
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @cached_property
    def counts(self) -> ColumnCounts:
        figures = f"count(*), count({self.alias}), count(DISTINCT {self.alias})"
        return ColumnCounts(*sql.one_row(self.db, f"SELECT {figures} FROM {self.table}"))

    @cached_property
    def sample(self) -> list[SampledValue]:
        """A reproducible sample of the distinct values."""
        rows = self.db.execute(f"""
            SELECT x, n, coalesce({number_in("x")}, {number_in("x", ".")}), {is_number("x")},
                {day_text("x")}
            FROM (SELECT {self._text} AS x, count(*) AS n FROM {self.table} WHERE x NOTNULL
                GROUP BY x ORDER BY hash(x), x LIMIT {_SAMPLE_SIZE})""").fetchall()
        return [SampledValue(*row) for row in rows]

    @cached_property
    def values(self) -> list[str]:
        return [value.text for value in self.sample]

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([value.number for value in self.sample], float)

    @cached_property
    def mostly_numbers(self) -> bool:
        numeric_rows = sum(value.rows for value in self.sample if value.is_number)
        return numeric_rows > 0.9 * sum(value.rows for value in self.sample)

    @cached_property
    def non_number(self) -> str | None:
        """The first value in the whole column, and not only the sample, that is not a number."""
        number = f"({number_in('x')} NOTNULL OR {is_number('x')})"
        query = f"SELECT min(x) FROM (SELECT DISTINCT {self._text} AS x FROM {self.table})"
        return sql.one_row(self.db, f"{query} WHERE x NOTNULL AND NOT {number}")[0]

    @cached_property
    def holds_integers(self) -> bool:
        return bool(self.values) and all(re.fullmatch(r"-?\d+(\.0)?", v) for v in self.values)

    @cached_property
    def holds_dates(self) -> bool:
        if is_typed(self.type):
            return True
        days = [value.day for value in self.sample[:50]]
        return sum(map(_is_date, days)) > 0.9 * len(days)

    @cached_property
    def holds_vectors(self) -> bool:
        """Whether its values are lists of numbers that all have the same length."""
        if not (self.values and all(value.startswith("[") for value in self.values)):
            return False
        listed = value_of(self.alias, "VARCHAR", "vector", self.nulls, None)
        query = f"""SELECT count(DISTINCT len(v)) = 1 AND min(len(v)) > 1
                AND count(v) = count(x) AND sum(list_count(v)) = sum(len(v))
            FROM (SELECT {listed} AS v, {self._text} AS x FROM {self.table} LIMIT {_SAMPLE_SIZE})"""
        return bool(sql.one_row(self.db, query)[0])

    @property
    def nested(self) -> bool:
        return is_nested(self.type)

    @property
    def _text(self) -> str:
        return unless_null(self.alias, self.nulls)


def _is_date(text: str) -> bool:
    if len(text) < 6 or re.fullmatch(r"\d\.\d+\.\d\d", text):  # a version, such as 1.2.10
        return False
    return bool(day_of(text, "dmy") or day_of(text, "mdy"))


def survey(
    db: sql.Database, section: str, table: TableSettings, known: list[str]
) -> list[SurveyedColumn]:
    """Load a table as text, and return its columns. `known` names help to find the header row."""
    wanted = Wanted(section, known, Reading.of(table))
    raws = [open_table(file, wanted) for file in find_files(table.path, table)]
    header = raws[0].header
    parts, types = [], []
    unusable = {i: "the header has it twice" for i, n in enumerate(header) if header.count(n) > 1}
    unusable |= {i: "it has no name" for i, name in enumerate(header) if not name.strip()}
    for number, raw in enumerate(raws):
        found = [matching(name, raw.header, header) for name in header]
        unusable |= {i: f"{raw.file.name!r} lacks it" for i, at in enumerate(found) if not at}
        staged = stage(db, raw, [at[0] if at else None for at in found], f"{section}_{number}")
        types.append(staged.types)
        texts = (
            f"{value_of(f'raw{i}', type_, 'text', table.nulls, None)} AS c{i}"
            for i, type_ in enumerate(staged.types)
        )
        parts.append(f"SELECT {', '.join(texts)} FROM {staged.name}")
    with blaming(table.path):
        db.execute(f"CREATE TABLE {section} AS {parts[0]}")
        for part in parts[1:]:
            db.execute(f"INSERT INTO {section} {part}")
    if not sql.count(db, section):
        raise bad_input(table.path, "there are no rows", "Export it again")
    return [
        SurveyedColumn(db, section, f"c{i}", name, types[0][i], table.nulls, unusable.get(i))
        for i, name in enumerate(header)
    ]
