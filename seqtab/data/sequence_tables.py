"""The rows of CSV, Parquet and SQLite tables about sequences, as plain Python values."""

import csv
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from seqtab.data.sequence_text import Place, read_lines, unreadable
from seqtab.errors import bad_input, excerpt

_USUAL_IDS = ("oeis_id", "id")
_DELIMITERS = ",;\t|"
_MAX_CELL = 2**31 - 1


class Row(NamedTuple):
    place: str  # such as "line 4"
    names: list[str]
    cells: Sequence[object]


class Wanted(NamedTuple):
    section: str  # of the project file, for errors
    mark: str  # a column by which the delimiter, or a database's table, is recognised
    pick: Callable[[Sequence[str]], list[str]]  # the columns to read, from the header


def find_column(name: str, key: str, names: Sequence[str], file: Path) -> str:
    found = _matching(name, names)
    if not found:
        cure = f"Set {key} to a name in the header, which has {_listed(names)}"
        raise bad_input(file, "there is no such column", cure, column=name)
    if len(found) > 1:
        raise bad_input(file, "two columns have this name", "Rename one", column=name)
    return found[0]


def usual_id(names: Sequence[str]) -> str | None:
    return next((found for name in _USUAL_IDS for found in _matching(name, names)), None)


def binary_format(file: Path) -> Literal["parquet", "sqlite"] | None:
    try:
        with file.open("rb") as raw:
            magic = raw.read(16)
    except OSError as error:
        raise unreadable(file, error) from error
    if magic.startswith(b"PAR1"):
        return "parquet"
    return "sqlite" if magic == b"SQLite format 3\0" else None


def read_rows(file: Path, format: str, wanted: Wanted, table: str | None) -> Iterator[Row]:
    if format == "sqlite":
        return _read_sqlite(file, wanted, table)
    return _read_parquet(file, wanted) if format == "parquet" else _read_csv(file, wanted)


def id_in(cell: object, place: Place, key: str) -> str:
    id = str(cell).strip()
    if cell is None or not id:
        raise place.error("the id is missing", f"Fill it in, or name another column in {key}")
    if type(cell) not in (str, int) or "\ufffd" in id:
        raise place.error(f"{excerpt(id)} is no id", "Store ids as integers or as UTF-8 text")
    return id


def _matching(name: str, names: Sequence[str]) -> list[str]:
    """Exactly, or else ignoring case and punctuation: "OEIS ID" is `oeis_id`."""

    def folded(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    return [n for n in names if n == name] or [n for n in names if folded(n) == folded(name)]


def _read_csv(file: Path, wanted: Wanted) -> Iterator[Row]:
    lines = read_lines(file)
    skipped = 0
    for first in lines:
        if first.strip(_DELIMITERS + " \r\n") and not first.lstrip().startswith(("#", "sep=")):
            break
        skipped += 1
    else:
        return
    # The default limit on a cell is below the size of a long sequence of large terms.
    limit = csv.field_size_limit(_MAX_CELL)
    line = skipped + 1
    try:
        headers = {
            d: [n.strip() for n in next(csv.reader([first], delimiter=d))] for d in _DELIMITERS
        }
        delimiter = max(
            headers, key=lambda d: (bool(_matching(wanted.mark, headers[d])), len(headers[d]))
        )
        reader = csv.reader(
            chain([first], lines), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        header = [name.strip() for name in next(reader)]
        names = wanted.pick(header)
        indices = [header.index(name) for name in names]
        line = skipped + reader.line_num + 1
        for cells in reader:
            row, line = f"line {line}", skipped + reader.line_num + 1
            fits = len(cells) == len(header)
            if not "".join(cells).strip():
                continue
            # A row that fits the header may have an id that starts with "#".
            if cells[0].startswith("#") and (not fits or indices[0] == 0):
                continue
            if not fits:
                problem = f"there are {len(cells)} cells, but the header has {len(header)}"
                cure = "Give each column one cell, and put the sequence in double quotes"
                raise bad_input(file, problem, cure, row=row)
            yield Row(row, names, [cells[index] for index in indices])
    except csv.Error as error:
        cure = "Close every quote, and double those inside a cell"
        raise bad_input(
            file, f"this is not valid CSV ({error})", cure, row=f"line {line}"
        ) from error
    finally:
        csv.field_size_limit(limit)


def _read_parquet(file: Path, wanted: Wanted) -> Iterator[Row]:
    # Imported late, so that reading text does not wait for it.
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file) as table:
            names = wanted.pick(table.schema_arrow.names)
            batches = table.iter_batches(columns=names)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from _numbered(names, ([row[name] for name in names] for row in rows))
    except (pa.ArrowException, OSError) as error:
        raise unreadable(file, error) from error


def _read_sqlite(file: Path, wanted: Wanted, table: str | None) -> Iterator[Row]:
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            source = _quoted(_choose_table(database, file, wanted, table))
            header = database.execute(f"SELECT * FROM {source} LIMIT 0").description
            names = wanted.pick([name for name, *_ in header])
            rows = database.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {source}")
            yield from _numbered(names, rows)
    except sqlite3.Error as error:
        raise unreadable(file, error) from error


def _choose_table(
    database: sqlite3.Connection, file: Path, wanted: Wanted, table: str | None
) -> str:
    query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
    tables = sorted(name for (name,) in database.execute(query) if not name.startswith("sqlite_"))
    if not tables:
        raise bad_input(file, "the database has no tables", "Give one with a table of sequences")
    cure = f"Set {wanted.section}.table to one of {_listed(tables)}"
    if table is not None:
        if table not in tables:
            raise bad_input(file, f"there is no table {table!r}", cure)
        return table
    if len(tables) == 1:
        return tables[0]
    query = "SELECT 1 FROM pragma_table_info(?) WHERE name = ? COLLATE NOCASE"
    fitting = [name for name in tables if database.execute(query, (name, wanted.mark)).fetchone()]
    if len(fitting) != 1:
        raise bad_input(file, f"{len(fitting)} tables have this column", cure, column=wanted.mark)
    return fitting[0]


def _numbered(names: list[str], rows: Iterable[Sequence[object]]) -> Iterator[Row]:
    return (Row(f"row {number}", names, row) for number, row in enumerate(rows, 1))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(excerpt, names[:20])) + (", ..." if len(names) > 20 else "")
