"""Reads the rows of a table as plain Python values, which keeps large integers exact."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seqtab.bertis.read.text import Location
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.opening import Format, open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import excerpt

ID_COLUMNS = ("oeis_id", "id")


class SelectedCells(NamedTuple):
    """The selected columns of one row."""

    label: str  # for errors, such as "line 4"
    names: list[str]
    cells: Sequence[object]


def default_id_column(header: Sequence[str]) -> str | None:
    return next((header[found] for name in ID_COLUMNS for found in matching(name, header)), None)


def read_rows(
    file: Path, format: Format, wanted: Wanted, pick: Callable[[Sequence[str]], list[int]]
) -> Iterator[SelectedCells]:
    """Read the columns whose indices `pick` returns when it is given the header."""
    csv = format == "csv"
    table = Delimited(file, wanted, comments=True) if csv else open_table(file, wanted, format)
    columns = pick(table.header)
    names = [table.header[column] for column in columns]
    return (SelectedCells(label, names, cells) for label, cells in table.rows(columns))


def parse_id(cell: object, where: Location, key: str) -> str:
    """Return a cell as an id. `key` is the project file's key that names the id column."""
    id = str(cell).strip()
    if cell is None or not id:
        raise where.error("the id is missing", f"Fill it in, or name another column in {key}")
    if type(cell) not in (str, int):
        raise where.error(f"{excerpt(id)} is not a valid id", "Store ids as integers or as text")
    return id
