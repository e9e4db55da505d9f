"""Finds the header among a file's first rows, and a column in the header."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import bad_input, excerpt

SEARCHED_ROWS = 100
_IGNORED = re.compile(r"[\s_-]+|:(token|float)(_seq)?$")  # RecBole puts a type after each name
_VALUE = re.compile(r"[-+($€£]{0,2}\d[\d.,:/ TZ+-]*[)%€]?(?:[AP]M|UTC)?")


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


@lru_cache(maxsize=16_384)
def folded(name: str) -> str:
    """Return the name without case or separators, so that `User ID` equals `user_id`."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name).casefold())


def matching(name: str, header: Sequence[str], others: Sequence[str] = ()) -> list[int]:
    """Return the columns with exactly this name, or else those that match it loosely.

    A column that one of the `others` names exactly is never a loose match.
    """
    if name in header:
        return [index for index, title in enumerate(header) if title == name]
    loose = folded(name)
    return [i for i, title in enumerate(header) if folded(title) == loose and title not in others]


def find_column(
    file: Path, header: Sequence[str], name: str, key: str, others: Sequence[str] = ()
) -> int:
    """Return the index of the named column, or raise an error that points to `key`."""
    found = matching(name, header, others)
    if len(found) > 1:
        raise bad_input(file, "the header has it twice", "Rename one", column=name)
    if not found and is_numbered(header):
        problem = f"the file has no header, so its columns are called {listed(header)}"
        cure = f"Add a header, or set `{key.rpartition('.')[0]}.header` to a list of their names"
        raise bad_input(file, problem, cure, column=name)
    if not found:
        close = difflib.get_close_matches(name, [title[:200] for title in header], 1)
        cure = f"Did you mean {close[0]!r}? Correct" if close else "Add the column, or correct"
        problem = f"not among the columns ({listed(header)})"
        raise bad_input(file, problem, f"{cure} `{key}`", column=name)
    return found[0]


def count_wanted(cells: Sequence[str], names: Sequence[str]) -> int:
    """Count how many of the names are among the cells."""
    return len(set(map(folded, names)) & {folded(cell[:1000]) for cell in cells}) if names else 0


def suffices(header: Sequence[str], wanted: Wanted) -> bool:
    """Tell whether a search through a file's rows for more columns may stop."""
    return not wanted.every_column and count_wanted(header, wanted.names) == len(wanted.names) > 1


def is_numbered(header: Sequence[str]) -> bool:
    """Tell whether these are the names that the columns of a file without a header get."""
    return bool(header) and list(header) == _numbered(len(header))


def is_value(cell: str) -> bool:
    """Tell whether a cell looks like a number or a time, which a column's name rarely does."""
    return bool(_VALUE.fullmatch(cell.strip()))


def find_top(rows: Sequence[Sequence[str]], wanted: Wanted) -> TableTop | None:
    """Find where the table starts among a file's first rows. Return None if all are blank."""
    given = wanted.reading.header
    index = None if given else _row_with(wanted.names, rows)
    if index is None:
        if (index := _first_full_row(rows)) is None:
            return None
        if given or _is_data(rows[index], rows[index + 1 :]):
            return _without_header(rows, rows[index], given)
    return TableTop(trimmed(rows[index]), index + 1, written=True)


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
    # Columns may be numbered from 0, or named after years.
    if not values or (len(values) > 1 and _counts_up(values)):
        return False
    alike = [other for other in below if len(other) == len(row)]
    return bool(alike) and all(
        not cell or is_value(cell) or 2 * sum(is_value(other[i]) for other in alike) < len(alike)
        for i, cell in enumerate(cells)
    )


def _counts_up(values: Sequence[str]) -> bool:
    if not re.fullmatch(r"[01]|(19|20)\d\d", values[0]):
        return False
    return all(value == str(number) for number, value in enumerate(values, int(values[0])))


def _without_header(
    rows: Sequence[Sequence[str]], full: Sequence[str], given: Sequence[str] | None
) -> TableTop:
    """Start at the first row that is like `full`, though its last cells may be empty."""
    alike = [index for index, row in enumerate(rows) if len(row) == len(full) and any(row)]
    valued = [index for index in alike if any(map(is_value, rows[index]))]
    start = (valued if len(valued) >= max(1, len(alike) - 2) else alike)[0]
    header = given or _numbered(max(len(trimmed(rows[index])) for index in alike))
    above = next((" ".join(cells) for row in rows[:start] if (cells := trimmed(row))), "")
    return TableTop(list(header), start, written=False, above=above)


def _numbered(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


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


def as_texts(cells: Sequence[object]) -> list[str]:
    """Return a row's cells as text, whatever their types."""
    return ["" if cell is None else str(cell) for cell in cells]


def trimmed(cells: Sequence[str]) -> list[str]:
    """Return the cells without spaces around them, and without the empty ones at the end."""
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def listed(names: Sequence[str]) -> str:
    """Quote the first 20 names for a message."""
    return ", ".join(map(excerpt, names[:20])) + (", ..." if len(names) > 20 else "")
