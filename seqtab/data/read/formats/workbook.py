"""Reads one sheet of an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from seqtab.data.read.formats import headers
from seqtab.data.read.formats.choice import choose_table
from seqtab.data.read.formats.raw import SPACES, RawTable, Rows, Wanted, check_width, unreadable
from seqtab.errors import InputError, bad_input

_LARGEST = 2**31  # bytes, unpacked


class Sheet(RawTable):
    def __init__(self, file: Path, wanted: Wanted) -> None:
        self.file = file
        with self._book() as book:
            found = {sheet.title: _header(sheet, wanted) for sheet in book.worksheets}
        filled = {title: header for title, (header, _) in found.items() if header}
        self.title = choose_table(file, filled, wanted)
        self.header, self.skipped = found[self.title]
        check_width(file, len(self.header))

    def rows(self, columns: Sequence[int]) -> Rows:
        with self._book() as book:
            for number, row in islice(enumerate(_cells(book[self.title]), 1), self.skipped, None):
                cells = [(c.strip(SPACES) or None) if type(c) is str else c for c in row]
                if any(cell is not None for cell in cells):
                    picked = [cells[column] if column < len(cells) else None for column in columns]
                    yield f"sheet row {number}", picked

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


def _header(sheet: Any, wanted: Wanted) -> tuple[list[str], int]:
    """Return the sheet's header and the number of its row."""
    first = islice(_cells(sheet), headers.SEARCHED_ROWS)
    rows = [["" if cell is None else str(cell) for cell in row] for row in first]
    index = headers.find_header(rows, wanted.names)
    return ([], 0) if index is None else (headers.trimmed(rows[index]), index + 1)
