"""Reads the user's files into one typed DuckDB table. Whatever is ambiguous is an error."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from seqtab.data import sql
from seqtab.data.read.batches import Batch, open_batches, stage_batch
from seqtab.data.read.formats.headers import find_column, matching
from seqtab.data.read.formats.raw import RawTable, Wanted, notes_of
from seqtab.data.read.formats.text import WINDOWS
from seqtab.data.read.numbers import NULLS, decimal_marks
from seqtab.data.read.staging import Staged, blaming
from seqtab.data.read.times import join_clock, rewrite_times
from seqtab.data.read.values import FORMS, is_float, is_nested, typed_query
from seqtab.errors import bad_input, excerpt
from seqtab.progress import counted
from seqtab.schemas.project.reading import Spelling
from seqtab.schemas.tables import Source

_Item = TypeVar("_Item")


@dataclass
class Loaded:
    """Where the rows of the table `source` came from, and what reading them showed."""

    tables: list[RawTable]  # the files that were opened; a batch's first file stands for others
    staged: list[Staged]
    first_rows: list[int]  # the `rowid` at which each of `staged` starts
    id_types: set[str]
    absent: list[str]  # features that some file lacks
    spelling: Spelling
    notes: list[str]
    types: dict[str, set[str]]  # of each column in the files, by its alias

    def place(self, rowid: int) -> tuple[Path, str]:
        """Return the file that a row of `source` came from, and its place there."""
        staged, row = self.origin(rowid)
        return staged.place(row)

    def origin(self, rowid: int) -> tuple[Staged, int]:
        index = bisect_right(self.first_rows, rowid) - 1
        return self.staged[index], rowid - self.first_rows[index]


def _wanted_by(source: Source) -> Wanted:
    """Return what a source looks for in its files."""
    return Wanted(source.section, [name for name, _ in _named_columns(source)], source.reading)


def wanted_in_copy(source: Source) -> Wanted:
    """Return what a copy of the source's table has to hold. No names stand for all columns."""
    wanted = _wanted_by(source.with_id_columns)
    return wanted._replace(names=[]) if source.all_numeric else wanted


def open_source(
    files: Sequence[Path], source: Source, apart: Collection[Path] = ()
) -> list[tuple[Batch, list[int | None]]]:
    """Open the files, and find the source's columns in each header. None marks an absent one."""
    wanted = _wanted_by(source)

    def find(batch: Batch, name: str, key: str) -> int | None:
        optional = source.lenient and name in source.features
        if optional and not matching(name, batch.header, wanted.names):
            return None
        return find_column(batch.raw.file, batch.header, name, key, wanted.names)

    return [
        (batch, [find(batch, name, key) for name, key in _named_columns(source)])
        for batch in open_batches(files, wanted, apart)
    ]


def _named_columns(source: Source) -> list[tuple[str, str]]:
    """Return the name of each column that is read, and the project file's key that gives it."""
    clock = [(source.clock, f"{source.section}.clock")] if source.clock else []
    return [*((column.name, column.key) for column in source.columns), *clock]


def load(db: sql.Database, files: Sequence[Path], source: Source) -> Loaded:
    """Create the table `source`, with times in microseconds. The first bad value raises."""
    loaded = _load(db, files, source)
    # A value may be bad only because its file writes dates or numbers unlike the rest of its batch.
    # That file is read apart. If this cures it, the files do differ, and all are read apart.
    if suspect := _batched_file_with_fault(db, loaded):
        db.execute("DROP TABLE source")
        loaded = _load(db, files, source, {suspect})
        if _batched_file_with_fault(db, loaded):
            db.execute("DROP TABLE source")
            loaded = _load(db, files, source, set(files))
    _raise_bad_value(db, loaded, source)
    _raise_uneven_vectors(db, loaded, source)
    return loaded


def _batched_file_with_fault(db: sql.Database, loaded: Loaded) -> Path | None:
    """Return the file with the first bad value, if it was read together with others."""
    if not any(each.starts for each in loaded.staged):
        return None
    if (rowid := sql.one_row(db, "SELECT min(rowid) FROM source WHERE fault NOTNULL")[0]) is None:
        return None
    staged, row = loaded.origin(rowid)
    return staged.file_of(row)[0] if staged.starts else None


def _load(
    db: sql.Database, files: Sequence[Path], source: Source, apart: Collection[Path] = ()
) -> Loaded:
    """Create the table `source`, in which bad values are only marked."""
    columns = source.columns
    opened = open_source(files, source, apart)
    numeric = [i for i, column in enumerate(columns) if column.form == "number"]
    staged = [
        each
        for n, (batch, at) in enumerate(_counted("files read", opened))
        for each in stage_batch(db, batch, at, f"raw_{n}", numeric)
    ]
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
    for each, its_marks in zip(_counted("files typed", staged), marks, strict=True):
        first_rows.append(sql.count(db, "source"))
        query = typed_query(each.name, each.types, source, its_marks)
        with blaming(each.raw.file):
            db.execute(f"INSERT INTO source {query}")
        each.drop(db)

    tables = [raw for batch, _ in opened for raw in batch.opened.values()]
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
    return Loaded(tables, staged, first_rows, id_types, absent, spelling, notes, types)


def _counted(what: str, items: list[_Item]) -> Iterable[_Item]:
    return counted(what, items, len(items)) if len(items) > 1 else items


def _check_flat(staged: Staged, source: Source) -> None:
    for column, type_ in zip(source.columns, staged.types, strict=True):
        if is_nested(type_) and column.form != "vector":
            cure = "Flatten it, leave it out, or make a list of numbers a `vector` feature"
            raise bad_input(staged.raw.file, "holds nested values", cure, column=column.name)


def _notes(db: sql.Database, tables: Sequence[RawTable], source: Source) -> Iterator[str]:
    """Yield warnings about a guessed encoding, and about categories that may mean "missing"."""
    yield from notes_of(tables)
    section = source.section
    if not source.reading.encoding and any(raw.encoding == WINDOWS for raw in tables):
        yield (
            f"`{section}` is not UTF-8, and was read as Western European ({WINDOWS}). "
            f"If its letters look wrong, set `{section}.encoding`."
        )
    if not any(raw.all_text for raw in tables):
        return
    words = sql.texts(word for word in NULLS if word not in ("", "-", "none", "nil"))
    columns = [c for c in source.columns if source.features.get(c.name) == "categorical"]
    aliases = ", ".join(column.alias for column in columns)
    cells = f"SELECT unnest([{aliases}]) AS x, unnest(range({len(columns)})) AS i FROM source"
    query = f"SELECT i, min(x) FROM ({cells}) WHERE lower(x) IN {words} GROUP BY i ORDER BY i"
    for i, word in db.execute(query).fetchall() if columns else ():
        yield (
            f"{word!r} in {columns[i].name!r} is read as a value like any other. "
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
