"""The rows of tables about sequences, as plain Python values, which keeps large integers exact."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from seqtab.bertis.read.text import Place
from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.opening import Format, open_table
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import excerpt

USUAL_IDS = ("oeis_id", "id")


class Row(NamedTuple):
    place: str  # such as "line 4"
    names: list[str]
    cells: Sequence[object]


def usual_id(header: Sequence[str]) -> str | None:
    return next((header[found] for name in USUAL_IDS for found in matching(name, header)), None)


def read_rows(
    file: Path, format: Format, wanted: Wanted, pick: Callable[[Sequence[str]], list[int]]
) -> Iterator[Row]:
    """`pick` chooses the columns from the header."""
    csv = format == "csv"
    table = Delimited(file, wanted, comments=True) if csv else open_table(file, wanted, format)
    columns = pick(table.header)
    names = [table.header[column] for column in columns]
    return (Row(place, names, cells) for place, cells in table.rows(columns))


def id_in(cell: object, place: Place, key: str) -> str:
    id = str(cell).strip()
    if cell is None or not id:
        raise place.error("the id is missing", f"Fill it in, or name another column in {key}")
    if type(cell) not in (str, int):
        raise place.error(f"{excerpt(id)} is no id", "Store ids as integers or as text")
    return id
