"""Defines what every file format offers, and the limits that all of them keep."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from seqtab.errors import InputError, bad_input
from seqtab.schemas.project.reading import Reading

if TYPE_CHECKING:
    from seqtab.data.sql import Database

LONGEST_ROW = 2**24
MOST_COLUMNS = 10_000
DEEPEST_NESTING = 32
_MOST_NOTED = 5  # files whose warnings are shown
SPACES = " \t\r\n\xa0"  # these are trimmed from both ends of a cell

Rows = Iterator[tuple[str, Sequence[object]]]  # a place, such as "line 4", and some of its cells


class Wanted(NamedTuple):
    """What the caller is looking for in a file, and how the user said to read it."""

    section: str  # of the project file, for errors
    names: Sequence[str]  # of columns; they identify the header, the delimiter and the table
    reading: Reading
    every_column: bool = False  # whether to look for further columns once `names` are found


class RawTable(ABC):
    """One table of a file, with its cells as the file holds them."""

    file: Path
    header: list[str]
    all_text = False  # whether the format has no types, so that a word may stand for "missing"
    suggests_decimal_comma = False
    loads_as_view = False  # whether `load_natively` makes a view, and so copies no rows

    @property
    def encoding(self) -> str | None:
        """The encoding of a text file."""
        return None

    @property
    def notes(self) -> list[str]:
        """Warnings about what was skipped, which are complete once the rows have been read."""
        return []

    @abstractmethod
    def rows(self, columns: Sequence[int]) -> Rows:
        """Yield the place of each row, and its cells in the given columns as Python values.

        Each call starts from the first row, and yields every row even if `columns` is empty.
        Raise `unreadable` for a damaged file.
        """

    def load_natively(self, db: "Database", name: str, select: str) -> bool:
        """Create the table `name` faster than `rows` could fill it, or return False.

        `select` lists its columns in SQL, and calls those of the file #1, #2 and so on.
        """
        return False

    def place(self, index: int) -> str:
        """Describe where a row is, with its line or sheet row if the format has those."""
        place, _ = next(islice(self.rows([]), index, None), ("row", ()))
        return f"row {index + 1}" if place.startswith("row") else f"row {index + 1} ({place})"


def notes_of(tables: Sequence[RawTable]) -> list[str]:
    """Return the warnings of the first few files that have any, and a count of the others."""
    noted = [notes for table in tables if (notes := table.notes)]
    shown = [note for notes in noted[:_MOST_NOTED] for note in notes]
    more = len(noted[_MOST_NOTED:])
    return [*shown, f"There are such warnings for {more:,} more of the files."] if more else shown


def numbered(rows: Iterable[Sequence[object]]) -> Rows:
    """Give the rows the places "row 1", "row 2" and so on."""
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def without_spaces(text: str) -> str:
    """Return SQL that trims a text. Spaces alone become NULL, but an empty text stays a value."""
    # DuckDB's trim is slow with several characters, so it runs only where it has work to do.
    padded = f"regexp_matches({text}, '^[{SPACES}]|[{SPACES}]$')"
    return f"if({padded}, nullif(trim({text}, '{SPACES}'), ''), {text})"


def unreadable(file: Path, error: Exception) -> InputError:
    """Return the error for a file that the system or a library could not read."""
    if isinstance(error, FileNotFoundError):
        return bad_input(file, "there is no such file", "Correct the path")
    reason = (str(error) or type(error).__name__).splitlines()[0][:200]
    return bad_input(file, f"cannot be read ({reason})", "Give a complete, readable file")


def check_width(file: Path, columns: int) -> None:
    """Refuse a file with too many columns."""
    if columns > MOST_COLUMNS:
        problem = f"there are {columns:,} columns or more, over the limit of {MOST_COLUMNS:,}"
        raise bad_input(file, problem, "Export only the columns that you need")
