"""Loads some columns of one file into a DuckDB table, with the values as the file spells them."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.formats.raw import RawTable, unreadable
from seqtab.errors import InputError, bad_input

_ROWS_AT_ONCE = 20_000
_THREE_DECIMALS = re.compile(r"-?\d+\.\d{3}")
NESTED = "JSON"  # the type of a column of text in which some cells were lists


@dataclass
class Staged:
    """One file in DuckDB, or several small ones, of which `raw` is the first.

    The table `name` has the columns raw0, raw1 and so on, and its rows are in file order.
    """

    raw: RawTable
    name: str
    types: list[str]  # as DuckDB names them
    integer_ids: bool = False  # whether raw0 is text that the file held as integers
    view: bool = False
    starts: list[tuple[int, Path]] = field(default_factory=list)  # the first rows of several files
    open_file: Callable[[Path], RawTable] | None = None  # opens one of those

    def materialise(self, db: sql.Database) -> None:
        """Turn a view into a table, which has a `rowid` and can be changed."""
        if self.view:
            db.execute(f"CREATE TABLE {self.name}_ AS FROM {self.name}; DROP VIEW {self.name}")
            self.name, self.view = f"{self.name}_", False

    def drop(self, db: sql.Database) -> None:
        db.execute(f"DROP {'VIEW' if self.view else 'TABLE'} {self.name}")

    def append(self, db: sql.Database, other: "Staged") -> bool:
        """Move the rows of `other` to the end of this table, if they are of the same kind."""
        if self._kind != other._kind:
            return False
        with blaming(self.raw.file):
            self.materialise(db)
        count = sql.count(db, self.name)
        with blaming(other.raw.file):
            db.execute(f"INSERT INTO {self.name} FROM {other.name}")
        other.drop(db)
        self.starts = self.starts or [(0, self.raw.file)]
        self.starts += [(count + row, file) for row, file in other.starts or [(0, other.raw.file)]]
        return True

    @property
    def _kind(self) -> object:
        return self.types, self.integer_ids, self.raw.suggests_decimal_comma

    def file_of(self, row: int) -> tuple[Path, int]:
        """Return the file that a row came from, and the row's index in it."""
        starts = self.starts or [(0, self.raw.file)]
        start, file = starts[bisect_right(starts, row, key=lambda each: each[0]) - 1]
        return file, row - start

    def place(self, row: int) -> tuple[Path, str]:
        """Return the file that a row came from, and its place there for a message."""
        file, index = self.file_of(row)
        return file, (self.open_file(file) if self.open_file else self.raw).place(index)

    def error(
        self, db: sql.Database, where: str, column: str, problem: str, cure: str
    ) -> InputError:
        """Return an error that points to the first row that meets the condition `where`."""
        self.materialise(db)
        (row,) = sql.one_row(db, f"SELECT min(rowid) FROM {self.name} WHERE {where}")
        file, place = self.place(row)
        return bad_input(file, problem, cure, column=column, row=place)


def stage(
    db: sql.Database,
    raw: RawTable,
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int] = (),
    constants: Mapping[int, str | None] | None = None,
) -> Staged:
    """Load the given columns of the file into the table `name`.

    A column that is None is all missing, unless `constants` has its value. That and `numeric` go
    by the indices of `columns`.
    """
    fixed = {i: value for i, value in (constants or {}).items() if value is not None}
    literals = {i: sql.text(value) for i, value in fixed.items()}
    select = ", ".join(
        f"{literals.get(i, 'NULL')}::VARCHAR AS raw{i}" if at is None else f"#{at + 1} AS raw{i}"
        for i, at in enumerate(columns)
    )
    with blaming(raw.file):
        if not raw.load_natively(db, name, select):
            return _stage_rows(db, raw, columns, name, numeric, fixed)
        types = [row[1] for row in db.execute(f"DESCRIBE {name}").fetchall()]
    return Staged(raw, name, types, view=raw.loads_as_view)


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """Report DuckDB's errors as errors of the file, unless the machine or the user caused them."""
    try:
        yield
    except duckdb.Error as error:
        stopped = isinstance(error, duckdb.OutOfMemoryException | duckdb.InterruptException)
        if stopped or "No space left" in str(error):
            raise
        raise unreadable(file, error) from None


def _stage_rows(
    db: sql.Database,
    raw: RawTable,
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int],
    constants: Mapping[int, str],
) -> Staged:
    """Stage the cells as text, by way of Python. This works for every format."""
    names = [f"raw{i}" for i in range(len(columns))]
    db.execute(f"CREATE TABLE {name} ({', '.join(f'{column} VARCHAR' for column in names)})")
    present = {i: column for i, column in enumerate(columns) if column is not None}
    rows = raw.rows(list(present.values()))
    cell_types = [set[type]() for _ in columns]
    while batch := [cells for _, cells in islice(rows, _ROWS_AT_ONCE)]:
        arrays = [pa.nulls(len(batch), pa.large_string())] * len(columns)
        for i, value in constants.items():
            arrays[i] = pa.repeat(value, len(batch))
        for i, cells in zip(present, zip(*batch, strict=True), strict=True):
            cell_types[i].update(map(type, cells))
            try:
                arrays[i] = pa.array([cell_text(c, i in numeric) for c in cells], pa.large_string())
            except UnicodeError:
                problem = "it holds bytes that are not text"
                cure = "Store it as UTF-8 text, or leave it out"
                raise bad_input(raw.file, problem, cure, column=raw.header[present[i]]) from None
        db.from_arrow(pa.table(arrays, names)).insert_into(name)
    types = [NESTED if found & {list, dict} else "VARCHAR" for found in cell_types]
    return Staged(raw, name, types, integer_ids=cell_types[0] == {int})


def cell_text(cell: object, numeric: bool) -> str | None:
    """Return a cell of any Python type as the text that the reader types."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        if math.isnan(cell):
            return None
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
        # With a fourth decimal, its point cannot be taken for a separator of thousands.
        return text + "0" if numeric and _THREE_DECIMALS.fullmatch(text) else text
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell)
    if isinstance(cell, bytes):
        return cell.decode()
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
