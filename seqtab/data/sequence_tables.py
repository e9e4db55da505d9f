"""CSV, Parquet and SQLite tables with a sequence in each row."""

import csv
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from seqtab.data.sequence_text import Place, parse_terms, read_lines, unreadable
from seqtab.errors import bad_input, excerpt

# Where it was read, its id if the file gives one, and its terms.
Record = tuple[Place, str | None, list[int]]

_USUAL_IDS = ("oeis_id", "id")
_DELIMITERS = ",;\t|"
_MAX_CELL = 2**31 - 1


@dataclass(frozen=True)
class Columns:
    sequence: str
    id: str | None

    def among(self, names: Sequence[str], file: Path) -> list[str]:
        """The sequence column, and the id column if there is one."""
        usual = (found for name in _USUAL_IDS for found in _matching(name, names))
        wanted = {"sequences.column": self.sequence, "sequences.id": self.id or next(usual, None)}
        chosen = []
        for key, name in wanted.items():
            if name is None:
                continue
            found = _matching(name, names)
            if not found:
                cure = f"Set {key} to a name in the header, which has {_listed(names)}"
                raise bad_input(file, "there is no such column", cure, column=name)
            if len(found) > 1:
                raise bad_input(file, "two columns have this name", "Rename one", column=name)
            chosen += found
        return chosen


def _matching(name: str, names: Sequence[str]) -> list[str]:
    """Exactly, or else ignoring case and punctuation: "OEIS ID" is `oeis_id`."""

    def folded(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    return [n for n in names if n == name] or [n for n in names if folded(n) == folded(name)]


def read_csv(file: Path, columns: Columns) -> Iterator[Record]:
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
            headers, key=lambda d: (bool(_matching(columns.sequence, headers[d])), len(headers[d]))
        )
        reader = csv.reader(
            chain([first], lines), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        header = [name.strip() for name in next(reader)]
        names = columns.among(header, file)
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
            yield _record(file, row, names, [cells[index] for index in indices])
    except csv.Error as error:
        cure = "Close every quote, and double those inside a cell"
        raise bad_input(
            file, f"this is not valid CSV ({error})", cure, row=f"line {line}"
        ) from error
    finally:
        csv.field_size_limit(limit)


def read_parquet(file: Path, columns: Columns) -> Iterator[Record]:
    # Imported late, so that reading text does not wait for it.
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file) as table:
            names = columns.among(table.schema_arrow.names, file)
            batches = table.iter_batches(columns=names)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from _records(file, names, ([row[name] for name in names] for row in rows))
    except (pa.ArrowException, OSError) as error:
        raise unreadable(file, error) from error


def read_sqlite(file: Path, columns: Columns, table: str | None) -> Iterator[Record]:
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            source = _quoted(_choose_table(database, file, columns.sequence, table))
            header = database.execute(f"SELECT * FROM {source} LIMIT 0").description
            names = columns.among([name for name, *_ in header], file)
            rows = database.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {source}")
            yield from _records(file, names, rows)
    except sqlite3.Error as error:
        raise unreadable(file, error) from error


def _choose_table(database: sqlite3.Connection, file: Path, column: str, table: str | None) -> str:
    query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
    tables = sorted(name for (name,) in database.execute(query) if not name.startswith("sqlite_"))
    if not tables:
        raise bad_input(file, "the database has no tables", "Give one with a table of sequences")
    cure = f"Set sequences.table to one of {_listed(tables)}"
    if table is not None:
        if table not in tables:
            raise bad_input(file, f"there is no table {table!r}", cure)
        return table
    if len(tables) == 1:
        return tables[0]
    query = "SELECT 1 FROM pragma_table_info(?) WHERE name = ? COLLATE NOCASE"
    fitting = [name for name in tables if database.execute(query, (name, column)).fetchone()]
    if len(fitting) != 1:
        raise bad_input(file, f"{len(fitting)} tables have this column", cure, column=column)
    return fitting[0]


def _records(file: Path, names: list[str], rows: Iterable[Sequence[object]]) -> Iterator[Record]:
    return (_record(file, f"row {number}", names, row) for number, row in enumerate(rows, 1))


def _record(file: Path, row: str, names: list[str], cells: Sequence[object]) -> Record:
    place, sequence = Place(file, row, names[0]), cells[0]
    if isinstance(sequence, list):
        sequence = ",".join(map(str, sequence))
    if sequence is not None and type(sequence) not in (str, int):
        problem = f"the sequence is the {type(sequence).__name__} {excerpt(sequence)}"
        raise place.error(problem, "Store its terms as text, separated by commas")
    terms = parse_terms("" if sequence is None else str(sequence), place)
    if len(names) == 1:
        return Place(file, row), None, terms
    place, id = Place(file, row, names[1]), str(cells[1]).strip()
    if cells[1] is None or not id:
        raise place.error("the id is missing", "Fill it in, or name another column in sequences.id")
    if type(cells[1]) not in (str, int) or "\ufffd" in id:
        raise place.error(f"{excerpt(id)} is no id", "Store ids as integers or as UTF-8 text")
    return place, id, terms


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(excerpt, names[:20])) + (", ..." if len(names) > 20 else "")
