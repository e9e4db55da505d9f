"""What every column of a table holds, before anything is known about it."""

import re
from dataclasses import dataclass
from functools import cached_property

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

_SAMPLED = 2000


@dataclass
class Surveyed:
    """One column. Its figures are queried when they are first asked for."""

    db: sql.Database
    table: str
    alias: str
    name: str
    type: str
    nulls: list[str]
    unusable: str | None  # why it cannot be read, whatever it holds

    @cached_property
    def words(self) -> list[str]:
        """Of its name: `customerID` is customer and id."""
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @cached_property
    def counts(self) -> tuple[int, int, int]:
        """Rows, rows with a value, and distinct values."""
        figures = f"count(*), count({self.alias}), count(DISTINCT {self.alias})"
        return sql.one_row(self.db, f"SELECT {figures} FROM {self.table}")

    @cached_property
    def sample(self) -> list[tuple[str, int, float | None, bool, str]]:
        """Some distinct values, each with its rows, its number, whether it is one, and its day."""
        return self.db.execute(f"""
            SELECT x, n, coalesce({number_in("x")}, {number_in("x", ".")}), {is_number("x")},
                {day_text("x")}
            FROM (SELECT {self._text} AS x, count(*) AS n FROM {self.table} WHERE x NOTNULL
                GROUP BY x ORDER BY hash(x), x LIMIT {_SAMPLED})""").fetchall()

    @cached_property
    def values(self) -> list[str]:
        return [value for value, *_ in self.sample]

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([number for _, _, number, *_ in self.sample], float)

    @cached_property
    def mostly_numbers(self) -> bool:
        rows = [(n, numeric) for _, n, _, numeric, _ in self.sample]
        return sum(n for n, numeric in rows if numeric) > 0.9 * sum(n for n, _ in rows)

    @cached_property
    def no_number(self) -> str | None:
        """The first value, of all, that is no number."""
        number = f"({number_in('x')} NOTNULL OR {is_number('x')})"
        query = f"SELECT min(x) FROM (SELECT DISTINCT {self._text} AS x FROM {self.table})"
        return sql.one_row(self.db, f"{query} WHERE x NOTNULL AND NOT {number}")[0]

    @cached_property
    def whole(self) -> bool:
        return bool(self.values) and all(re.fullmatch(r"-?\d+(\.0)?", v) for v in self.values)

    @cached_property
    def dated(self) -> bool:
        if is_typed(self.type):
            return True
        days = [day for *_, day in self.sample[:50]]
        # Versions such as 1.2.10 would pass for days.
        dates = sum(
            len(d) >= 6
            and not re.fullmatch(r"\d\.\d+\.\d\d", d)
            and bool(day_of(d, "dmy") or day_of(d, "mdy"))
            for d in days
        )
        return dates > 0.9 * len(days)

    @cached_property
    def vector(self) -> bool:
        if not (self.values and all(value.startswith("[") for value in self.values)):
            return False
        listed = value_of(self.alias, "VARCHAR", "vector", self.nulls, None)
        query = f"""SELECT count(DISTINCT len(v)) = 1 AND min(len(v)) > 1
                AND count(v) = count(x) AND sum(list_count(v)) = sum(len(v))
            FROM (SELECT {listed} AS v, {self._text} AS x FROM {self.table} LIMIT {_SAMPLED})"""
        return bool(sql.one_row(self.db, query)[0])

    @property
    def nested(self) -> bool:
        return is_nested(self.type)

    @property
    def _text(self) -> str:
        return unless_null(self.alias, self.nulls)


def survey(
    db: sql.Database, section: str, table: TableSettings, known: list[str]
) -> list[Surveyed]:
    """Creates the table `section`, all text. `known` are names that the header is sure to have."""
    wanted = Wanted(section, known, Reading.of(table))
    raws = [open_table(file, wanted) for file in find_files(table.path)]
    header, parts, types = raws[0].header, [], []
    unusable = {i: "the header has it twice" for i, n in enumerate(header) if header.count(n) > 1}
    unusable |= {i: "it has no name" for i, name in enumerate(header) if not name.strip()}
    for number, raw in enumerate(raws):
        found = [matching(name, raw.header, header) for name in header]
        unusable |= {i: f"{raw.file.name!r} lacks it" for i, own in enumerate(found) if not own}
        staged = stage(db, raw, [own[0] if own else None for own in found], f"{section}_{number}")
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
    if not sql.one_row(db, f"SELECT count(*) FROM {section}")[0]:
        raise bad_input(table.path, "there are no rows", "Export it again")
    return [
        Surveyed(db, section, f"c{i}", name, types[0][i], table.nulls, unusable.get(i))
        for i, name in enumerate(header)
    ]
