"""Loads some columns of one file into a DuckDB table, with the values as the file spells them."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
    """One file in DuckDB. The table `name` has the columns raw0, raw1 and so on, in file order."""

    raw: RawTable
    name: str
    types: list[str]  # as DuckDB names them
    integer_ids: bool = False  # whether raw0 is text that the file held as integers
    view: bool = False

    def materialise(self, db: sql.Database) -> None:
        """Turn a view into a table, which has a `rowid` and can be changed."""
        if self.view:
            db.execute(f"CREATE TABLE {self.name}_ AS FROM {self.name}")
            self.name, self.view = f"{self.name}_", False

    def error(
        self, db: sql.Database, where: str, column: str, problem: str, cure: str
    ) -> InputError:
        """Return an error that points to the first row that meets the condition `where`."""
        self.materialise(db)
        (row,) = sql.one_row(db, f"SELECT min(rowid) FROM {self.name} WHERE {where}")
        return bad_input(self.raw.file, problem, cure, column=column, row=self.raw.place(row))


def stage(
    db: sql.Database,
    raw: RawTable,
    columns: Sequence[int | None],
    name: str,
    numeric: Sequence[int] = (),
) -> Staged:
    """Load the given columns of the file into the table `name`.

    A column that is None is all missing. `numeric` holds indices into `columns`.
    """
    select = ", ".join(
        f"NULL::VARCHAR AS raw{i}" if column is None else f"#{column + 1} AS raw{i}"
        for i, column in enumerate(columns)
    )
    with blaming(raw.file):
        if not raw.load_natively(db, name, select):
            return _stage_rows(db, raw, columns, name, numeric)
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
) -> Staged:
    """Stage the cells as text, by way of Python. This works for every format."""
    names = [f"raw{i}" for i in range(len(columns))]
    db.execute(f"CREATE TABLE {name} ({', '.join(f'{column} VARCHAR' for column in names)})")
    present = {i: column for i, column in enumerate(columns) if column is not None}
    rows = raw.rows(list(present.values()))
    cell_types = [set[type]() for _ in columns]
    while batch := [cells for _, cells in islice(rows, _ROWS_AT_ONCE)]:
        arrays = [pa.nulls(len(batch), pa.large_string())] * len(columns)
        for i, cells in zip(present, zip(*batch, strict=True), strict=True):
            cell_types[i].update(map(type, cells))
            try:
                arrays[i] = pa.array([_text(c, i in numeric) for c in cells], pa.large_string())
            except UnicodeError:
                problem = "it holds bytes that are not text"
                cure = "Store it as UTF-8 text, or leave it out"
                raise bad_input(raw.file, problem, cure, column=raw.header[present[i]]) from None
        db.from_arrow(pa.table(arrays, names)).insert_into(name)
    types = [NESTED if found & {list, dict} else "VARCHAR" for found in cell_types]
    return Staged(raw, name, types, integer_ids=cell_types[0] == {int})


def _text(cell: object, numeric: bool) -> str | None:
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
