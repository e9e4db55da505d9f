"""Some columns of one file as a DuckDB table, with the values as the file spells them."""

import json
import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.formats.databases import DuckDB
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.parquet import Parquet
from seqtab.data.read.formats.raw import LONGEST_ROW, SPACES, RawTable, unreadable
from seqtab.data.read.formats.text import is_gzipped
from seqtab.errors import InputError, bad_input

_ROWS_AT_ONCE = 20_000
_THREE_DECIMALS = re.compile(r"-?\d+\.\d{3}")
NESTED = "JSON"  # the type of a column of text in which some cells were lists


@dataclass
class Staged:
    """`name` has the columns raw0, raw1 and so on, in the order of the file's rows."""

    raw: RawTable
    name: str
    types: list[str]  # as DuckDB names them
    integer_ids: bool = False  # whether raw0 is text that the file held as integers
    view: bool = False

    def materialise(self, db: sql.Database) -> None:
        """A view has no `rowid`, and cannot be changed."""
        if self.view:
            db.execute(f"CREATE TABLE {self.name}_ AS FROM {self.name}")
            self.name, self.view = f"{self.name}_", False

    def error(
        self, db: sql.Database, where: str, column: str, problem: str, cure: str
    ) -> InputError:
        """About the first row that meets the condition."""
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
    """A column that is None is all missing. `numeric` are indices into `columns`."""
    present = {i: column for i, column in enumerate(columns) if column is not None}

    def picks(pattern: str) -> str:
        return ", ".join(
            f"{'NULL::VARCHAR' if column is None else pattern.format(column + 1)} AS raw{i}"
            for i, column in enumerate(columns)
        )

    with blaming(raw.file):
        if isinstance(raw, Parquet):
            db.execute(f"CREATE VIEW {name} AS SELECT {picks('#{}')} FROM {sql.parquet(raw.file)}")
        elif isinstance(raw, DuckDB):
            with raw.connected() as theirs:
                query = f"SELECT {picks('#{}')} FROM {raw.source}"
                db.from_arrow(theirs.sql(query).to_arrow_reader()).to_table(name)
        elif not (isinstance(raw, Delimited) and _stage_quickly(db, raw, picks("c{}"), name)):
            return _stage_rows(db, raw, present, len(columns), name, numeric)
        types = [row[1] for row in db.execute(f"DESCRIBE {name}").fetchall()]
    return Staged(raw, name, types, view=isinstance(raw, Parquet))


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        ours = isinstance(error, duckdb.OutOfMemoryException | duckdb.InterruptException)
        if ours or "No space left" in str(error):
            raise
        raise unreadable(file, error) from None


def _padded(text: str) -> str:
    """DuckDB's trim is slow with several characters, so it runs only where this holds."""
    return " OR ".join(f"{end}({text}, '{s}')" for end in ("prefix", "suffix") for s in SPACES)


def without_spaces(text: str) -> str:
    """Spaces alone are missing, but an empty text is a value."""
    return f"if({_padded(text)}, nullif(trim({text}, '{SPACES}'), ''), {text})"


def _stage_quickly(db: sql.Database, raw: Delimited, picks: str, name: str) -> bool:
    """With DuckDB's reader, which is never allowed to sniff. False if the rows are irregular."""
    if raw.padded:
        return False
    cells = [f"c{number}" for number in range(1, len(raw.header) + 1)]
    tidy = ", ".join(f"{without_spaces(cell)} AS {cell}" for cell in cells)
    blank = " AND ".join(f"coalesce({cell}, '') = ''" for cell in cells)
    names = zip(cells, raw.header, strict=True)
    again = " AND ".join(f"coalesce({cell}, '') = {sql.text(own)}" for cell, own in names)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=sql.spill_of(db)) as copy:
        file, direct = raw.file, raw.survey.plain and raw.skipped == 1
        if not direct:
            copy.writelines(raw.body())
            copy.flush()
            file = Path(copy.name)
        try:
            db.execute(f"""CREATE TABLE {name} AS SELECT {picks} FROM (SELECT {tidy} FROM read_csv(
                {sql.path(file)}, auto_detect = false, header = {direct}, new_line = '\\n',
                delim = {sql.text(raw.delimiter)}, quote = '"', escape = '"', strict_mode = true,
                allow_quoted_nulls = {raw.quotes_all}, hive_partitioning = false,
                max_line_size = {LONGEST_ROW},
                compression = '{"gzip" if is_gzipped(file) else "none"}',
                columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}}))
                WHERE NOT ({blank}) AND NOT ({again})""")
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            return False
    return True


def _stage_rows(
    db: sql.Database,
    raw: RawTable,
    present: Mapping[int, int],
    count: int,
    name: str,
    numeric: Sequence[int],
) -> Staged:
    db.execute(f"CREATE TABLE {name} ({', '.join(f'raw{i} VARCHAR' for i in range(count))})")
    rows, kinds = raw.rows(list(present.values())), [set[type]() for _ in range(count)]
    while batch := [cells for _, cells in islice(rows, _ROWS_AT_ONCE)]:
        arrays = [pa.nulls(len(batch), pa.large_string())] * count
        for i, cells in zip(present, zip(*batch, strict=True), strict=True):
            kinds[i].update(map(type, cells))
            try:
                arrays[i] = pa.array([_text(c, i in numeric) for c in cells], pa.large_string())
            except UnicodeError:
                column, cure = raw.header[present[i]], "Store it as UTF-8 text, or leave it out"
                raise bad_input(
                    raw.file, "holds bytes that are no text", cure, column=column
                ) from None
        db.from_arrow(pa.table(arrays, [f"raw{i}" for i in range(count)])).insert_into(name)
    types = [NESTED if own & {list, dict} else "VARCHAR" for own in kinds]
    return Staged(raw, name, types, integer_ids=kinds[0] == {int})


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
