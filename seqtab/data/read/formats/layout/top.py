"""Finds the header among a file's first rows, or finds that there is none."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from seqtab.data.read.formats.headers import count_wanted, numbered_names
from seqtab.data.read.formats.layout.cells import is_date, is_value, trimmed
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import excerpt

_LONGEST_TITLE = 20  # rows, if the title looks like a table itself


class TableTop(NamedTuple):
    """What a table's columns are called, and where its rows start."""

    header: list[str]
    start: int  # the index of its first row
    written: bool  # whether the header is a row of the file
    above: str = ""  # without a header: the first text above the rows

    def notes(self, file: Path, wanted: Wanted) -> list[str]:
        """Return warnings about a file that has no header."""
        notes = []
        if not (self.written or wanted.reading.header):
            notes.append(
                f"{file.name!r} has no header, so its columns are called column1, column2 and so "
                f"on. To name them, set `{wanted.section}.header` to a list of their names."
            )
        if self.above:
            notes.append(
                f"In {file.name!r}, the text above the rows is skipped. It starts "
                f"{excerpt(self.above)}."
            )
        return notes


def find_top(rows: Sequence[Sequence[str]], wanted: Wanted) -> TableTop | None:
    """Find where the table starts among a file's first rows. Return None if all are blank."""
    given = wanted.reading.header
    index = None if given else _row_with(wanted.names, rows)
    if index is None:
        if (index := _first_full_row(rows)) is None:
            return None
        if given or _is_data(rows[index], rows[index + 1 :]):
            return _without_header(rows, rows[index], given)
    index = _header_below(rows, index, wanted.names) or index
    return TableTop(trimmed(rows[index]), index + 1, written=True)


def _header_below(rows: Sequence[Sequence[str]], index: int, names: Sequence[str]) -> int | None:
    """Return the true header, if the row `index` turns out to be part of a title.

    That row has only words, stands apart from the title, and right above rows that have values.
    """
    first = trimmed(rows[index])
    for at in range(index + 1, min(index + _LONGEST_TITLE, len(rows) - 2)):
        apart = not any(rows[at - 1])
        fits = len(trimmed(rows[at])) <= len(first) <= len(rows[at])
        if (fits and not apart) or (cells := trimmed(rows[at])) == first or len(cells) < 2:
            continue
        if not all(cells) or any(map(is_value, cells)):
            continue
        if fits and count_wanted(cells, names) < count_wanted(first, names):
            continue
        below = [row for row in rows[at + 1 : at + 11] if any(row)]
        alike = [row for row in below if len(trimmed(row)) <= len(cells) <= len(row)]
        valued = sum(any(map(is_value, row)) for row in alike)
        if valued == len(below) >= min(8, len(rows) - at - 1):
            return at
    return None


def _row_with(names: Sequence[str], rows: Sequence[Sequence[str]]) -> int | None:
    """Return the row with most of the names. A title may have some too, but has fewer words."""
    if rows and count_wanted(rows[0], names) == len(names) > 2:  # the usual case, and quick
        return 0
    counts = [count_wanted(row, names) for row in rows]
    if not any(counts):
        return None
    best = (index for index, count in enumerate(counts) if count == max(counts))
    return max(best, key=lambda i: sum(not is_value(c) for c in trimmed(rows[i]) if c))


def _is_data(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row has numbers or times in every column in which those below it do."""
    cells = trimmed(row)
    values = [cell for cell in cells if is_value(cell)]
    if not values or _numbers_columns(values, len(cells)):
        return False
    alike = [other for other in below if len(other) == len(row)]

    def fits(cell: str, column: Sequence[str]) -> bool:
        if 2 * sum(map(is_value, column)) < len(column):
            return True
        # Columns of amounts may be named after days.
        return is_value(cell) and is_date(cell) == (2 * sum(map(is_date, column)) > len(column))

    columns = zip(cells, zip(*alike, strict=True), strict=False)
    return bool(alike) and all(fits(cell, column) for cell, column in columns if cell)


def _numbers_columns(values: Sequence[str], width: int) -> bool:
    """Tell whether the values are names that count up from 0 or 1, or from a year."""
    if len(values) < 2 or not re.fullmatch(r"[01]|(19|20)\d\d", values[0]):
        return False
    counting = all(value == str(number) for number, value in enumerate(values, int(values[0])))
    return counting and (len(values[0]) == 4 or len(values) >= min(3, width))


def _without_header(
    rows: Sequence[Sequence[str]], full: Sequence[str], given: Sequence[str] | None
) -> TableTop:
    """Start at the first row that is like `full`, though its last cells may be empty."""
    alike = [index for index, row in enumerate(rows) if len(row) == len(full) and any(row)]
    valued = [index for index in alike if any(map(is_value, rows[index]))]
    start = (valued if len(valued) >= max(1, len(alike) - 2) else alike)[0]
    header = given or numbered_names(max(len(trimmed(rows[index])) for index in alike))
    above = next((" ".join(cells) for row in rows[:start] if (cells := trimmed(row))), "")
    return TableTop(list(header), start, written=False, above=above)


def _first_full_row(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the first row that is as wide as the table."""
    widths = [len(trimmed(row)) for row in rows]
    if not any(widths):
        return None
    usual = Counter(filter(None, widths)).most_common(1)[0][0]
    # A title that a spreadsheet padded is as long as a row, but nearly empty.
    full = (
        index
        for index, (row, width) in enumerate(zip(rows, widths, strict=True))
        if width >= usual and 2 * sum(bool(cell.strip()) for cell in row) >= usual
    )
    return next(full, widths.index(usual))
