"""What every format offers, and the limits that all of them keep."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from seqtab.errors import InputError, bad_input
from seqtab.schemas.project.reading import Reading

LONGEST_ROW = 2**24
MOST_COLUMNS = 10_000
DEEPEST_NESTING = 32
SPACES = " \t\r\n\xa0"  # around a cell, they are no part of it

Rows = Iterator[tuple[str, Sequence[object]]]  # a place, such as "line 4", and some of its cells


class Wanted(NamedTuple):
    section: str  # of the project file, for errors
    names: Sequence[str]  # by which the header, the delimiter or a database's table is recognised
    reading: Reading


class RawTable(ABC):
    file: Path
    header: list[str]

    @abstractmethod
    def rows(self, columns: Sequence[int]) -> Rows: ...

    def place(self, number: int) -> str:
        """Where the row that `number` rows precede is, as an editor would show it."""
        own = next(islice(self.rows([]), number, None), ("",))[0]
        return f"row {number + 1}" + (f" ({own})" if own and not own.startswith("row") else "")


def numbered(rows: Iterable[Sequence[object]]) -> Rows:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def unreadable(file: Path, error: Exception) -> InputError:
    if isinstance(error, FileNotFoundError):
        return bad_input(file, "there is no such file", "Correct the path")
    reason = (str(error) or type(error).__name__).splitlines()[0][:200]
    return bad_input(file, f"cannot be read ({reason})", "Give a complete, readable file")


def check_width(file: Path, columns: int) -> None:
    if columns > MOST_COLUMNS:
        problem = f"there are {columns:,} columns or more, over the limit of {MOST_COLUMNS:,}"
        raise bad_input(file, problem, "Export only the columns that you need")
