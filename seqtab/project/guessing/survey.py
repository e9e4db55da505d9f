"""Loads a table as text and measures its columns. One query serves many, as a table may be wide."""

from collections.abc import Sequence

import numpy as np

from seqtab.data import sql
from seqtab.data.read.files import find_files
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.numbers import number_in
from seqtab.data.read.staging import blaming, stage
from seqtab.data.read.times import day_text
from seqtab.data.read.values import is_float, value_of
from seqtab.errors import bad_input
from seqtab.project.guessing.columns import FIRST_VALUES, SurveyedColumn, SurveyedTable, Values
from seqtab.schemas.project.reading import Reading
from seqtab.schemas.project.sources import TableSettings

_SAMPLE_SIZE = 2000
_CELLS_AT_ONCE = 4_000_000
# The rules for written numbers are slow, so they only see what is no plain number.
_NUMBER = f"""CASE WHEN {number_in("x")} NOTNULL THEN {number_in("x")}
    WHEN regexp_matches(x, '^.{{0,6}}[0-9]')
    THEN coalesce({number_in("x", ".")}, {number_in("x", ",")}) END"""


def survey(
    db: sql.Database, section: str, title: str, settings: TableSettings, known: list[str]
) -> SurveyedTable:
    """Load a table, and measure its columns. `known` names help to find the header row."""
    alias = f"surveyed_{sql.count(db, 'duckdb_tables()')}"
    wanted = Wanted(section, known, Reading.of(settings), every_column=True)
    raws = [open_table(file, wanted) for file in find_files(settings.path, settings)]
    header, types = raws[0].header, list[str]()
    unusable = {i: "the header has it twice" for i, n in enumerate(header) if header.count(n) > 1}
    unusable |= {i: "it has no name" for i, name in enumerate(header) if not name.strip()}
    db.execute(f"CREATE TABLE {alias} ({', '.join(f'c{i} VARCHAR' for i in range(len(header)))})")
    for number, raw in enumerate(raws):
        found = [matching(name, raw.header, header) for name in header]
        unusable |= {i: f"{raw.file.name!r} lacks it" for i, at in enumerate(found) if not at}
        staged = stage(db, raw, [at[0] if at else None for at in found], f"{alias}_{number}")
        types = types or staged.types
        texts = ", ".join(_as_text(f"raw{i}", type_) for i, type_ in enumerate(staged.types))
        with blaming(raw.file):
            db.execute(f"INSERT INTO {alias} SELECT {texts} FROM {staged.name}")
        db.execute(f"DROP {'VIEW' if staged.view else 'TABLE'} {staged.name}")
    if not (rows := sql.count(db, alias)):
        raise bad_input(settings.path, "there are no rows", "Export it again")
    table = SurveyedTable(db, alias, section, settings.path, title, raws[0], settings.nulls, rows)
    table.columns = [
        SurveyedColumn(table, f"c{i}", name, types[i], unusable.get(i))
        for i, name in enumerate(header)
    ]
    step = max(1, _CELLS_AT_ONCE // rows)
    for start in range(0, len(header), step):
        _measure(table, table.columns[start : start + step])
    return table


def _as_text(raw: str, type_: str) -> str:
    """Return SQL for a cell's text. The long rules for text and floats are applied later, once."""
    return raw if type_ == "VARCHAR" or is_float(type_) else value_of(raw, type_, "text", [], None)


def _measure(table: SurveyedTable, columns: Sequence[SurveyedColumn]) -> None:
    """Count each distinct value of these columns, and fill in what follows from the counts."""
    db, by_alias = table.db, {column.alias: column for column in columns}
    db.execute(f"""CREATE OR REPLACE TEMP TABLE counted AS
        SELECT c, {table.text("raw")} AS x, count(*) AS n
        FROM {table.alias} UNPIVOT (raw FOR c IN ({", ".join(by_alias)}))
        GROUP BY c, x HAVING x NOTNULL""")
    found = db.execute(f"""
        SELECT c, present, count, commonest, list_transform(sample, lambda v: v.x) AS texts,
            list_transform(sample, lambda v: v.n),
            list_transform(texts, lambda x: coalesce({_NUMBER}, 'NaN'::DOUBLE)),
            list_transform(texts[:{FIRST_VALUES}], lambda x: {day_text("x")})
        FROM (SELECT c, sum(n) AS present, count(*) AS count, max(n) AS commonest,
            min_by({{x: x, n: n}}, hash(x), {_SAMPLE_SIZE}) AS sample FROM counted GROUP BY c)""")
    for alias, present, distinct, commonest, texts, rows, numbers, days in found.fetchall():
        sample = texts, np.array(rows), np.array(numbers), days
        by_alias[alias].values = Values(present, distinct, commonest, *sample)
    # The sample may have missed the one value that is no number.
    if numeric := [column.alias for column in columns if column.mostly_numbers]:
        query = f"""SELECT c, min(x) FILTER ({_NUMBER} ISNULL) FROM counted
            WHERE c IN {sql.texts(numeric)} GROUP BY c"""
        for alias, text in db.execute(query).fetchall():
            by_alias[alias].non_number = text
    db.execute("DROP TABLE counted")
