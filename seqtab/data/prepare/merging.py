"""Loads a table as ingest needs it: with joined ids and lookups, and several tables as one log."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from seqtab.data import sql
from seqtab.data.ids import joined_id
from seqtab.data.read.reader import Loaded, load
from seqtab.data.read.values import FORMS
from seqtab.data.tables import lookup_file
from seqtab.errors import bad_input, excerpt
from seqtab.schemas.features import TABLE
from seqtab.schemas.project.reading import Spelling
from seqtab.schemas.tables import Column, EventTable, JoinedLookup, Source

Files = Mapping[str, Sequence[Path]]  # by the section of the project file


@dataclass
class Merged:
    """What reading the files of a source has shown."""

    tables: list[Loaded] = field(default_factory=list)  # in the source's order, without lookups
    spellings: dict[str, Spelling] = field(default_factory=dict)  # by event table
    absent: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def load_merged(db: sql.Database, files: Files, source: Source, out: Path) -> Merged:
    """Create the table `source`. A typed copy of each lookup is written to `out`."""
    if not source.tables:
        loaded = _load_with_ids(db, files, source)
        _require_rows(db, source)
        return Merged([loaded], {}, loaded.absent, loaded.notes)
    merged, lookups = Merged(), 0
    definitions = ", ".join(f"{c.alias} {FORMS[c.form].type}" for c in source.columns)
    db.execute(f"CREATE TABLE merged ({definitions}, fault BOOLEAN)")
    for table in source.tables:
        loaded = _load_with_ids(db, files, table.source)
        if not source.lenient:
            _require_rows(db, table.source)
        elif not sql.count(db, "source"):
            merged.notes.append(empty_warning(table.source))
        merged.tables.append(loaded)
        merged.spellings[table.name] = loaded.spelling
        merged.notes += loaded.notes
        merged.absent += [name for name, own in table.features.items() if own in loaded.absent]
        db.execute("ALTER TABLE source RENAME TO own")
        rows = "own"
        for lookup in table.lookups:
            merged.notes += _load_lookup(db, files, lookup, name := f"lookup_{lookups}")
            _write_copy(db, name, lookup.source, lookup_file(out, lookups))
            merged.notes += _unmatched(db, rows, name, lookup, table.source)
            added = ", ".join(f"b.{c.alias} AS {as_.alias}" for c, as_ in lookup.added)
            rows = f"(SELECT a.*, {added} FROM {rows} a LEFT JOIN {name} b ON a.{lookup.on} = b.id)"
            lookups += 1
        db.execute(f"INSERT INTO merged SELECT {', '.join(_cells(source, table))} FROM {rows}")
        db.execute("DROP TABLE own")
    db.execute("ALTER TABLE merged RENAME TO source")
    _require_rows(db, source)
    return merged


def first_repeat(db: sql.Database, loaded: Loaded, key: str) -> tuple[str, Path, str, int] | None:
    """Find the first row of `source` that repeats an earlier row's `key`, which is SQL.

    Return words that say where its id came before, its file and row, and the count of such keys.
    """
    query = f"""SELECT id, min(rowid, 2) AS rows, count(*) OVER () FROM source
        SEMI JOIN (SELECT {key} FROM source GROUP BY {key} HAVING count(*) > 1) USING ({key})
        GROUP BY {key} ORDER BY rows[2] LIMIT 1"""
    for id_, (first, second), count in db.execute(query).fetchall():
        (first_file, first_row), (file, row) = loaded.place(first), loaded.place(second)
        where = first_row if first_file == file else f"{first_row} of {first_file}"
        return f"{excerpt(id_)}, also in {where}", file, row, count
    return None


def _require_rows(db: sql.Database, source: Source) -> None:
    if not sql.count(db, "source"):
        raise bad_input(source.location, "there are no rows", "Export it again")


def _load_with_ids(db: sql.Database, files: Files, source: Source) -> Loaded:
    """Load one table. If several columns identify a user, `id` becomes their joined text."""
    loaded = load(db, files[source.section], source.with_id_columns)
    if source.more_ids:
        parts = [column.alias for column in (source.columns[0], *source.more_ids)]
        db.execute(f"UPDATE source SET id = {joined_id(parts)}")
        for column in source.more_ids:
            db.execute(f"ALTER TABLE source DROP COLUMN {column.alias}")
    return loaded


def _cells(source: Source, table: EventTable) -> Iterator[str]:
    """Yield the SQL that fills each column of the merged log from one table."""
    alias_of = {column.name: column.alias for column in table.columns[2:]}
    yield from ("id", "time")
    for column in source.columns[2:]:
        if column.name in table.features:
            yield alias_of[table.features[column.name]]
        else:
            yield sql.text(table.name) if column.name == TABLE else "NULL"
    yield "NULL"  # the reader's `fault`


def _load_lookup(db: sql.Database, files: Files, lookup: JoinedLookup, name: str) -> list[str]:
    """Load a lookup as the table `name`, and return the notes from reading it."""
    source = lookup.source
    loaded = load(db, files[source.section], source)
    _require_rows(db, source)
    if count := sql.one_row(db, "DELETE FROM source WHERE coalesce(id, '') = ''")[0]:
        loaded.notes.append(f"{count:,} rows of `{source.section}` have no key, and are not used.")
    if repeat := first_repeat(db, loaded, "id"):
        words, file, row, count = repeat
        problem = f"repeated key {words}" + f" (one of {count:,} such keys)" * (count > 1)
        cure = "Keep one row for each key, since a repeated one would multiply its events"
        raise bad_input(file, problem, cure, column=source.columns[0].name, row=row)
    db.execute(f"ALTER TABLE source RENAME TO {name}")
    return loaded.notes


def _write_copy(db: sql.Database, table: str, source: Source, file: Path) -> None:
    named = ", ".join(f"{as_users_see(c)} AS {sql.name(c.name)}" for c in source.columns)
    sql.write_parquet(db, f"SELECT {named} FROM {table} ORDER BY {table}.id", file)


def _unmatched(
    db: sql.Database, rows: str, table: str, lookup: JoinedLookup, events: Source
) -> Iterator[str]:
    """Count the events whose key a lookup lacks, and refuse it for training if that is all."""
    period = events.window.end if events.window else None
    keys = f"""SELECT {lookup.on} AS id, count(*) AS n FROM {rows}
        WHERE {lookup.on} <> '' AND {"true" if period is None else f"time < {period}"} GROUP BY 1"""
    query = f"""SELECT sum(n), sum(n) FILTER (absent), count(*) FILTER (absent),
            min(id) FILTER (absent)
        FROM (SELECT *, id NOT IN (SELECT id FROM {table}) AS absent FROM ({keys}))"""
    total, count, distinct, example = sql.one_row(db, query)
    if not count:
        return
    key = lookup.source.columns[0].name
    if count == total and not events.lenient:
        theirs = excerpt(sql.one_row(db, f"SELECT min(id) FROM {table}")[0])
        problem = f"no event has any of its keys (they look like {theirs}, the events' like "
        cure = "Write keys the same way in both: they match as text"
        raise bad_input(lookup.source.location, f"{problem}{excerpt(example)})", cure, column=key)
    yield unmatched_warning(lookup, events, total, count, distinct, example)


def empty_warning(source: Source) -> str:
    return f"`{source.section}` has no rows."


def unmatched_warning(
    lookup: JoinedLookup, events: Source, total: int, count: int, distinct: int, example: str
) -> str:
    """Say that of `total` events, `count` have one of `distinct` keys that a lookup lacks."""
    return (
        f"The lookup {lookup.name!r} has no row for {distinct:,} of the events' keys, such as "
        f"{excerpt(example)}. Its features are missing in {count:,} of {total:,} rows of "
        f"`{events.section}` that have a key."
    )


def as_users_see(column: Column) -> str:
    """Return SQL for a typed column, with times as timestamps and not as microseconds."""
    is_time = column.form in ("time", "datetime")
    return f"make_timestamp({column.alias}) AT TIME ZONE 'UTC'" if is_time else column.alias
