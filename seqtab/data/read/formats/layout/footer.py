"""Tells the notes below a table, such as a bank's disclaimer or a count of rows, from its rows.

A last row that was cut short is no footer: it starts as the other rows do, and stays an error.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import TypeVar

from seqtab.data.read.formats.layout.cells import (
    SEARCHED_ROWS,
    as_texts,
    is_date,
    is_value,
    trimmed,
)
from seqtab.errors import excerpt

Cell = TypeVar("Cell")
_TOTAL = re.compile(r"\b((sub)?totals?|sum|summe|balance|saldo|solde|gesamt)\b", re.IGNORECASE)


class Footer:
    """Finds a table's footer, by how it differs from the table's first rows."""

    def __init__(self, first_rows: Sequence[Sequence[str]], width: int) -> None:
        self.width = width
        block = takewhile(any, dropwhile(lambda row: not any(row), first_rows))
        rows = [row for row in block if len(row) >= width and sum(map(bool, row)) > 1]
        self.samples = rows[: max(2, len(rows) - 1)]  # in a short file, the last may be the total
        self.start: int | None = None  # its first line, once `without` has come to it
        self.text = ""

    def without(self, rows: Iterable[tuple[int, list[Cell]]]) -> Iterator[tuple[int, list[Cell]]]:
        """Yield the numbered rows, apart from blank ones and the footer. A blank row is `[]`."""
        last: deque[tuple[int, list[Cell], bool]] = deque()
        after_blank = False
        for number, row in rows:
            if row:
                last.append((number, row, after_blank))
                if len(last) == SEARCHED_ROWS:
                    yield last.popleft()[:2]
            after_blank = not row
        for number, row, after_blank in reversed(last):
            if self.is_row(cells := as_texts(row)):
                break
            if self._may_start_with(cells, after_blank):
                self.start, self.text = number, " ".join(filter(None, trimmed(cells)))
        yield from ((n, row) for n, row, _ in last if self.start is None or n < self.start)

    def notes(self, file: Path, unit: str) -> list[str]:
        """Return the warning about the footer, if one was found. `unit` is such as "line"."""
        where = f"In {file.name!r}, the text from {unit} {self.start} on"
        note = f"{where} is taken for a footer, and is skipped. It starts {excerpt(self.text)}."
        return [note] if self.start else []

    def is_row(self, cells: Sequence[str]) -> bool:
        """Tell whether the cells are a row of the table, so that no footer starts above them."""
        if not self.samples:
            return True
        filled = list(filter(None, trimmed(cells)))
        if len(filled) < 2 or not len(trimmed(cells)) <= self.width <= len(cells):
            return False
        if not self._starts_oddly(cells):
            return True
        full = 2 * len(filled) > self.width
        return full and not (self._lacks_values(cells) or self._is_total(cells))

    def _may_start_with(self, cells: Sequence[str], after_blank: bool) -> bool:
        filled = list(filter(None, trimmed(cells)))
        words = len(" ".join(filled).split())
        prose = words > 3 and self._lacks_values(cells)
        phrase = len(filled) == 1 < words
        if after_blank:
            return self._starts_oddly(cells) or prose or (phrase and len(cells) < self.width)
        if prose and len(cells) == 1 and words > max(len(row[0].split()) for row in self.samples):
            return True
        unlike = prose or phrase or len(cells) < self.width or self._is_total(cells)
        return unlike and self._starts_oddly(cells)

    def _is_total(self, cells: Sequence[str]) -> bool:
        """Tell whether a row is called a total, and lacks a date that the table's rows have."""
        return bool(_TOTAL.search(cells[0])) and any(
            not is_date(cell) and all(is_date(row[column]) for row in self.samples)
            for column, cell in enumerate(cells[: self.width])
        )

    def _starts_oddly(self, cells: Sequence[str]) -> bool:
        """Tell whether the first cell is words, in a column that holds something else."""
        first = cells[0].strip() or next(filter(None, trimmed(cells)), "")
        if not any(map(str.isalpha, first)) or is_value(first):
            return False
        column = [row[0].strip() for row in self.samples]
        if not cells[0].strip():
            return all(column)
        most_words = max(len(cell.split()) for cell in column)
        return (
            len(first.split()) >= 2 * most_words > 0
            or all(map(is_value, column))
            or (not _has_digit(first) and all(map(_has_digit, column)))
        )

    def _lacks_values(self, cells: Sequence[str]) -> bool:
        return not any(map(is_value, cells)) and all(any(map(is_value, r)) for r in self.samples)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
