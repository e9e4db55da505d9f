"""Reads the user's files into one typed DuckDB table. Whatever is ambiguous is an error."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seqtab.data import sql
from seqtab.data.read.formats.headers import find_column, matching
from seqtab.data.read.formats.opening import open_table
from seqtab.data.read.formats.raw import RawTable, Wanted
from seqtab.data.read.formats.text import WINDOWS
from seqtab.data.read.numbers import NULLS, decimal_marks
from seqtab.data.read.staging import Staged, blaming, stage
from seqtab.data.read.times import join_clock, rewrite_times
from seqtab.data.read.values import FORMS, is_float, is_nested, typed_query
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.project.reading import Spelling
from seqtab.schemas.tables import Source


@dataclass
class Loaded:
    """Where the rows of the table `source` came from, and what reading them showed."""

    tables: list[RawTable]
    first_rows: list[int]  # the `rowid` at which each file starts
    id_types: set[str]
    absent: list[str]  # features that some file lacks
    spelling: Spelling
    notes: list[str]
    types: dict[str, set[str]]  # of each column in the files, by its alias

    def place(self, rowid: int) -> tuple[Path, str]:
        """Return the file that a row of `source` came from, and its place there."""
        index = bisect_right(self.first_rows, rowid) - 1
        return self.tables[index].file, self.tables[index].place(rowid - self.first_rows[index])


def open_source(file: Path, source: Source) -> tuple[RawTable, list[int | None]]:
    """Open a file, and find the source's columns in its header. None marks an absent feature."""
    named = [(column.name, column.key) for column in source.columns]
    if source.clock:
        named.append((source.clock, "events.clock"))
    names = [name for name, _ in named]
    raw = open_table(file, Wanted(source.section, names, source.reading))
    return raw, [
        None
        if source.lenient and name in source.features and not matching(name, raw.header, names)
        else find_column(file, raw.header, name, key, names)
        for name, key in named
    ]


def load(db: sql.Database, files: Sequence[Path], source: Source) -> Loaded:
    """Create the table `source`, with times in microseconds. The first bad value raises."""
    columns = source.columns
    opened = [open_source(file, source) for file in files]
    numeric = [i for i, column in enumerate(columns) if column.form == "number"]
    staged = [stage(db, *each, f"raw_{n}", numeric) for n, each in enumerate(opened)]
    for each in staged:
        if source.clock:
            join_clock(db, each)
        _check_flat(each, source)
    id_types = {"BIGINT" if s.integer_ids or is_float(s.types[0]) else s.types[0] for s in staged}
    with blaming(source.location):
        order, date_notes = rewrite_times(db, staged, source)
        marks, number_notes = decimal_marks(db, staged, source)

    definitions = ", ".join(f"{column.alias} {FORMS[column.form].type}" for column in columns)
    db.execute(f"CREATE TABLE source ({definitions}, fault STRUCT(i INTEGER, value VARCHAR))")
    first_rows = []
    for each, its_marks in zip(staged, marks, strict=True):
        first_rows.append(sql.count(db, "source"))
        query = typed_query(each.name, each.types, source, its_marks)
        with blaming(each.raw.file):
            db.execute(f"INSERT INTO source {query}")
        db.execute(f"DROP {'VIEW' if each.view else 'TABLE'} {each.name}")

    tables = [raw for raw, _ in opened]
    absent = [c.name for i, c in enumerate(columns) if any(at[i] is None for _, at in opened)]
    used = {mark for its_marks in marks for mark in its_marks.values()}
    decimal = used.pop() if len(used) == 1 else None
    spelling = Spelling(decimal=decimal, dates=order, epoch=source.reading.epoch)
    notes = [*date_notes, *number_notes, *_notes(db, tables, source)]
    if source.skips_anonymous:
        (count,) = sql.one_row(db, "DELETE FROM source WHERE coalesce(trim(id), '') = ''")
        if count:
            rows = "events" if source.window else f"rows of `{source.section}`"
            notes.append(f"{count:,} {rows} have no user, and are skipped.")
    types = {c.alias: {each.types[i] for each in staged} for i, c in enumerate(columns)}
    loaded = Loaded(tables, first_rows, id_types, absent, spelling, notes, types)
    _raise_bad_value(db, loaded, source)
    _raise_uneven_vectors(db, loaded, source)
    return loaded


def _check_flat(staged: Staged, source: Source) -> None:
    for column, type_ in zip(source.columns, staged.types, strict=True):
        if is_nested(type_) and column.form != "vector":
            cure = "Flatten it, leave it out, or make a list of numbers a `vector` feature"
            raise bad_input(staged.raw.file, "holds nested values", cure, column=column.name)


def _notes(db: sql.Database, tables: Sequence[RawTable], source: Source) -> Iterator[str]:
    """Yield warnings about a guessed encoding, and about categories that may mean "missing"."""
    section = source.section
    if not source.reading.encoding and any(raw.encoding == WINDOWS for raw in tables):
        yield (
            f"`{section}` is not UTF-8, and was read as Western European ({WINDOWS}). "
            f"If its letters look wrong, set `{section}.encoding`."
        )
    if not any(raw.all_text for raw in tables):
        return
    words = sql.texts(word for word in NULLS if word not in ("", "-", "none", "nil"))
    for column in source.columns:
        if source.features.get(column.name) == "categorical":
            query = f"SELECT min({column.alias}) FROM source WHERE lower({column.alias}) IN {words}"
            if (word := sql.one_row(db, query)[0]) is not None:
                yield (
                    f"{word!r} in {column.name!r} is read as a value like any other. "
                    f"If it means missing, list it in `{section}.nulls`."
                )


def _raise_bad_value(db: sql.Database, loaded: Loaded, source: Source) -> None:
    count, rowid = sql.one_row(db, "SELECT count(*), min(rowid) FROM source WHERE fault NOTNULL")
    if count:
        query = "SELECT fault.*, coalesce(trim(id), '') = '' FROM source WHERE rowid = ?"
        index, value, anonymous = sql.one_row(db, query, [rowid])
        column = source.columns[index]
        file, row = loaded.place(rowid)
        expected = FORMS[column.form]
        problem = f"expected {expected.what}, found {excerpt(value) if value else 'nothing'}"
        if anonymous and value:
            problem += ", which stands for no user"
        if count > 1:
            problem += f" (the first of {count:,} rows with a bad value)"
        cure = expected.cure
        if anonymous:
            cure = "Fill it in, remove the row, or set `events.anonymous` to skip"
        elif column.form == "time" and not value and source.dated:
            cure = "Fill it in, or remove the row"
        elif column.form == "time" and not value:
            cure = "Fill it in, or remove the row if it is not an event, such as a row of totals"
        elif column.form == "number" and value.lower().lstrip("+-") in ("inf", "infinity"):
            cure = f"To read it as missing, set `{source.section}.nulls` to [{value}]"
        raise bad_input(file, problem, cure, column=column.name, row=row)


def _raise_uneven_vectors(db: sql.Database, loaded: Loaded, source: Source) -> None:
    for column in source.columns:
        if column.form == "vector":
            query = f"""SELECT len({column.alias}) AS n, min(rowid) AS first FROM source
                WHERE n NOTNULL GROUP BY n ORDER BY first LIMIT 2"""
            if len(found := db.execute(query).fetchall()) == 2:
                (usual, _), (length, rowid) = found
                problem = f"this vector has {length} numbers, and those before it have {usual}"
                file, row = loaded.place(rowid)
                cure = "Give all the same length"
                raise bad_input(file, problem, cure, column=column.name, row=row)
