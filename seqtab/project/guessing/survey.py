"""Loads a table as text and measures its columns. One query serves many, as a table may be wide."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from seqtab.data import sql
from seqtab.data.read.batches import Batch, check_one_table, open_batches, stage_batch
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.raw import Wanted
from seqtab.data.read.numbers import number_in
from seqtab.data.read.places.copies import Copies
from seqtab.data.read.staging import Staged, blaming
from seqtab.data.read.times import day_text
from seqtab.data.read.values import is_float, value_of
from seqtab.errors import bad_input
from seqtab.project.guessing.columns import FIRST_VALUES, SurveyedColumn, SurveyedTable, Values
from seqtab.schemas.project.sources import TableSettings

_SAMPLE_SIZE = 1000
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
    for batch in batches:
        found = [next(iter(matching(name, batch.header, header)), None) for name in header]
        lacking = f"{batch.raw.file.name!r} lacks it"
        unusable |= {i: lacking for i, place in enumerate(found) if place is None}
        for staged in stage_batch(db, batch, found, "staged"):
            _append(table, staged, first=not types)
            types = types or staged.types
    table.rows = sql.count(db, table.alias)
    table.columns = [
        SurveyedColumn(table, f"raw{i}", name, types[i], unusable.get(i))
        for i, name in enumerate(header)
    ]


def _append(table: SurveyedTable, staged: Staged, first: bool) -> None:
    if first and not staged.view and set(staged.types) == {"VARCHAR"}:
        table.db.execute(f"ALTER TABLE {staged.name} RENAME TO {table.alias}")
        return
    texts = (f"{_as_text(f'raw{i}', type_)} AS raw{i}" for i, type_ in enumerate(staged.types))
    into = f"CREATE TABLE {table.alias} AS" if first else f"INSERT INTO {table.alias}"
    with blaming(staged.raw.file):
        table.db.execute(f"{into} SELECT {', '.join(texts)} FROM {staged.name}")
    staged.drop(table.db)


def _as_text(raw: str, type_: str) -> str:
    """Return SQL for a cell's text. The long rules for text and floats are applied later, once."""
    later = type_ == "VARCHAR" or is_float(type_)
    return f"{raw}::VARCHAR" if later else value_of(raw, type_, "text", [], None)


def _measure(table: SurveyedTable, columns: Sequence[SurveyedColumn]) -> None:
    """Count each distinct value of these columns, and fill in what follows from the counts."""
    counted = _counted(table, columns)
    totals = counted.group_by("i").agg(present=pl.sum("n"), count=pl.len(), commonest=pl.max("n"))
    # Values are drawn by their hash, so that the order of a file's rows does not matter.
    strides = np.ones(len(columns), np.uint64)
    strides[totals["i"]] = np.ceil(totals["count"].to_numpy() / _SAMPLE_SIZE)
    hashes = counted["x"].hash()
    sample = counted.with_columns(hash=hashes).filter(
        hashes.to_numpy() % strides[counted["i"]] == 0
    )
    plain, others = sample.drop_nulls("number"), sample.filter(pl.col("number").is_null())
    others = _queried(table, others, f"SELECT * REPLACE ({_NUMBER} AS number) FROM given")
    samples = pl.concat([plain, others]).sort("hash").partition_by("i", as_dict=True)
    for i, present, count, commonest in totals.iter_rows():
        own = samples[i,]
        values = own["x"].to_list(), own["n"].to_numpy(), own["number"].to_numpy()
        columns[i].values = Values(present, count, commonest, *values)
    _add_days([column for column in columns if not column.mostly_numbers])
    # The sample may have missed the one value that is no number.
    numeric = [i for i, column in enumerate(columns) if column.mostly_numbers]
    others = counted.filter(pl.col("number").is_null() & pl.col("i").is_in(numeric))
    query = f"SELECT i, min(x) FROM given WHERE {_NUMBER} ISNULL GROUP BY i"
    for i, text in _queried(table, others, query).iter_rows():
        columns[i].non_number = text


def _counted(table: SurveyedTable, columns: Sequence[SurveyedColumn]) -> pl.DataFrame:
    """Return each column's index `i`, values `x`, their rows `n`, and `number` if it is plain."""
    cells = table.db.sql(f"SELECT {', '.join(c.alias for c in columns)} FROM {table.alias}").pl()
    each = [series.drop_nulls().rename("x").value_counts(name="n") for series in cells]
    counted = pl.concat(each).with_columns(
        pl.col("n").cast(pl.Int64),
        i=np.repeat(np.arange(len(each)), [len(counts) for counts in each]),
        number=pl.col("x").cast(pl.Float64, strict=False),
    )
    # The reader's rules for text leave plain numbers as they are, and most values are such.
    untouched = ~pl.col("x").str.ends_with(".0") & ~pl.col("x").is_in(table.nulls)
    plain = (pl.col("number").is_finite() & untouched).fill_null(False)
    query = f"""SELECT {table.text("x")} AS x, sum(n)::BIGINT AS n, i, NULL::DOUBLE AS number
        FROM given GROUP BY 1, i"""
    others = _queried(table, odd := counted.filter(~plain), query).drop_nulls("x")
    return pl.concat([counted.filter(plain), others]) if len(odd) else counted


def _queried(table: SurveyedTable, given: pl.DataFrame, query: str) -> pl.DataFrame:
    rows = table.db.from_arrow(given.to_arrow()).query("given", query)
    assert rows is not None  # only a statement gives none
    return rows.pl()


def _add_days(columns: Sequence[SurveyedColumn]) -> None:
    firsts = [column.values.texts[:FIRST_VALUES] for column in columns]
    if any(firsts):
        query = f"SELECT list_transform(?, lambda x: {day_text('x')})"
        (days,) = sql.one_row(columns[0].table.db, query, [[t for own in firsts for t in own]])
        for column, own in zip(columns, firsts, strict=True):
            column.days, days = days[: len(own)], days[len(own) :]
