"""Reads one sheet of an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from seqtab.data.read.formats.choice import choose_table
from seqtab.data.read.formats.layout.cells import SEARCHED_ROWS, as_texts
from seqtab.data.read.formats.layout.footer import Footer
from seqtab.data.read.formats.layout.top import find_top
from seqtab.data.read.formats.raw import SPACES, RawTable, Rows, Wanted, check_width, unreadable
from seqtab.errors import InputError, bad_input

_LARGEST = 2**31  # bytes, unpacked


class Sheet(RawTable):
    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file, self.wanted = file, wanted
        with self._book() as book:
            first = {sheet.title: _first_rows(sheet) for sheet in book.worksheets}
        found = {title: find_top(rows, wanted) for title, rows in first.items()}
        tops = {title: top for title, top in found.items() if top}
        self.title = choose_table(file, {title: top.header for title, top in tops.items()}, wanted)
        self.top = tops[self.title]
        self.header = self.top.header
        check_width(file, len(self.header))
        self._footer = Footer(first[self.title][self.top.start :], len(self.header))

    @property
    def notes(self) -> list[str]:
        return self.top.notes(self.file, self.wanted) + self._footer.notes(self.file, "sheet row")

    def rows(self, columns: Sequence[int]) -> Rows:
        with self._book() as book:
            rows = enumerate(map(self._tidied, _cells(book[self.title])), 1)
            for number, cells in self._footer.without(islice(rows, self.top.start, None)):
                yield f"sheet row {number}", [cells[column] for column in columns]

    def _tidied(self, row: Sequence[object]) -> list[object]:
        """Return a cell for each column, or no cells if the row is blank."""
        cells = [(c.strip(SPACES) or None) if type(c) is str else c for c in row]
        if all(cell is None for cell in cells):
            return []
        return cells + [None] * (len(self.header) - len(cells))

    @contextmanager
    def _book(self) -> Iterator[Any]:
        import openpyxl  # late, so that other formats do not wait for it

        # Its warnings are about styles and other parts that are not read.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            with zipfile.ZipFile(self.file) as archive:
                if sum(part.file_size for part in archive.infolist()) > _LARGEST:
                    problem = f"it unpacks to more than the limit of {_LARGEST // 2**30} GiB"
                    raise bad_input(self.file, problem, "Save the sheet as CSV")
            with (
                self.file.open("rb") as content,
                closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book,
            ):
                yield book
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a damaged workbook raises nearly anything
            raise unreadable(self.file, error) from None


def _cells(sheet: Any) -> Iterator[tuple[object, ...]]:
    sheet.reset_dimensions()  # some programs state a size that is too small
    return sheet.iter_rows(values_only=True)


def _first_rows(sheet: Any) -> list[list[str]]:
    """Return the sheet's first rows as text, all of one length."""
    rows = list(map(as_texts, islice(_cells(sheet), SEARCHED_ROWS)))
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]
