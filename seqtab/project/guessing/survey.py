"""Loads a table as text and measures its columns. One query serves many, as a table may be wide."""

from collections.abc import Sequence

import numpy as np

from seqtab.data import sql
from seqtab.data.read.batches import Batch, check_one_table, open_batches, stage_batch
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.numbers import number_in, unless_null
from seqtab.data.read.places.copies import Copies
from seqtab.data.read.staging import blaming
from seqtab.data.read.times import day_text
from seqtab.data.read.values import is_float, value_of
from seqtab.errors import bad_input
from seqtab.project.guessing.columns import FIRST_VALUES, SurveyedColumn, SurveyedTable, Values
from seqtab.schemas.project.sources import TableSettings

_SAMPLE_SIZE = 2000
_CELLS_AT_ONCE = 2_000_000
# The rules for written numbers are slow, so they only see what is no plain number and may be one.
_NUMBER = f"""coalesce({number_in("x")}, CASE WHEN regexp_matches(x, '^[^:]{{0,6}}[0-9][^:]*$')
    THEN coalesce({number_in("x", ".")}, {number_in("x", ",")}) END)"""


def survey(
    db: sql.Database, copies: Copies, settings: TableSettings, wanted: Wanted, title: str
) -> SurveyedTable:
    """Load a table, and measure its columns. The names in `wanted` help to find the header row."""
    alias = f"surveyed_{sql.count(db, 'duckdb_tables()')}"
    with copies.files_at(settings.path, wanted._replace(names=[])) as files:
        batches = open_batches(files, wanted)
        check_one_table(batches)
        raw = batches[0].raw
        table = SurveyedTable(db, alias, wanted.section, settings.path, title, raw, settings.nulls)
        _load(table, batches)
    if not table.rows:
        raise bad_input(settings.path, "there are no rows", "Export it again")
    step = max(1, _CELLS_AT_ONCE // table.rows)
    for start in range(0, len(table.columns), step):
        _measure(table, table.columns[start : start + step])
    return table


def _load(table: SurveyedTable, batches: Sequence[Batch]) -> None:
    """Create the table in DuckDB, with the columns of the first file."""
    db, header, types = table.db, batches[0].header, list[str]()
    unusable = {i: "the header has it twice" for i, n in enumerate(header) if header.count(n) > 1}
    unusable |= {i: "it has no name" for i, name in enumerate(header) if not name.strip()}
    aliases = [f"c{i}" for i in range(len(header))]
    db.execute(f"CREATE TABLE {table.alias} ({', '.join(f'{a} VARCHAR' for a in aliases)})")
    for batch in batches:
        found = [next(iter(matching(name, batch.header, header)), None) for name in header]
        lacking = f"{batch.raw.file.name!r} lacks it"
        unusable |= {i: lacking for i, place in enumerate(found) if place is None}
        for staged in stage_batch(db, batch, found, "staged"):
            types = types or staged.types
            texts = ", ".join(_as_text(f"raw{i}", type_) for i, type_ in enumerate(staged.types))
            with blaming(staged.raw.file):
                db.execute(f"INSERT INTO {table.alias} SELECT {texts} FROM {staged.name}")
            staged.drop(db)
    table.rows = sql.count(db, table.alias)
    table.columns = [
        SurveyedColumn(table, aliases[i], name, types[i], unusable.get(i))
        for i, name in enumerate(header)
    ]


def _as_text(raw: str, type_: str) -> str:
    """Return SQL for a cell's text. The long rules for text and floats are applied later, once."""
    return raw if type_ == "VARCHAR" or is_float(type_) else value_of(raw, type_, "text", [], None)


def _measure(table: SurveyedTable, columns: Sequence[SurveyedColumn]) -> None:
    """Count each distinct value of these columns, and fill in what follows from the counts."""
    db = table.db
    counts = (
        f"SELECT {i} AS i, {column.alias} AS raw, count(*) AS n FROM {table.alias} GROUP BY raw"
        for i, column in enumerate(columns)
    )
    db.execute(f"""CREATE TEMP TABLE counted AS FROM ({" UNION ALL ".join(counts)})
        WHERE {unless_null("raw", table.nulls)} NOTNULL""")
    found = db.execute(f"""
        WITH totals AS (SELECT i, sum(n) AS present, count(*) AS values, max(n) AS commonest
            FROM counted GROUP BY i),
        sample AS (SELECT i, {table.text("raw")} AS x, n FROM counted JOIN totals USING (i)
            WHERE hash(raw) % ceil(values / {_SAMPLE_SIZE})::UBIGINT = 0),
        listed AS (SELECT i, list(x) AS texts, list(n) AS rows, list(hash(x)) AS hashes,
            list(coalesce({_NUMBER}, 'NaN'::DOUBLE)) AS numbers
            FROM sample WHERE x NOTNULL GROUP BY i)
        SELECT i, present, values, commonest, texts, rows, numbers, hashes
        FROM totals JOIN listed USING (i)""").fetchnumpy()
    for i, *totals, texts, rows, numbers, hashes in zip(*found.values(), strict=True):
        order = np.argsort(hashes)  # so that the order of a file's rows does not matter
        sample = texts[order].tolist(), rows[order], numbers[order]
        columns[i].values = Values(*map(int, totals), *sample)
    _add_days([column for column in columns if not column.mostly_numbers])
    # The sample may have missed the one value that is no number.
    if numeric := [i for i, column in enumerate(columns) if column.mostly_numbers]:
        query = f"""SELECT i, min(x) FROM (SELECT i, {table.text("raw")} AS x FROM counted
                WHERE i IN {sql.texts(numeric)} AND {number_in("raw")} ISNULL)
            WHERE {_NUMBER} ISNULL GROUP BY i"""
        for i, text in db.execute(query).fetchall():
            columns[i].non_number = text
    db.execute("DROP TABLE counted")


def _add_days(columns: Sequence[SurveyedColumn]) -> None:
    firsts = [column.values.texts[:FIRST_VALUES] for column in columns]
    if any(firsts):
        query = f"SELECT list_transform(?, lambda x: {day_text('x')})"
        (days,) = sql.one_row(columns[0].table.db, query, [[t for own in firsts for t in own]])
        for column, own in zip(columns, firsts, strict=True):
            column.days, days = days[: len(own)], days[len(own) :]
