"""Tells the cells of a table's rows from names and notes, by how they look."""

import re
from collections.abc import Sequence

SEARCHED_ROWS = 100  # at either end of a file
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NUMBER = re.compile(r"[-+($€£]{0,2}\d[\d.,:/ TZ+-]*[)%€]?")
_DATE = re.compile(
    rf"""(\w{{3}},?\ )?(\d{{1,4}}[-./]\d\d?[-./](\d{{4}}|\d\d?)
        |\d\d?[-/ ]?{_MONTH}[-/ ]?(\d{{4}}|\d\d)|{_MONTH}\ +\d\d?(,?\ \d{{4}}|(?=\ \d\d:)))
    ([T:, ].{{0,3}}\d:\d\d.{{0,40}})?""",
    re.IGNORECASE | re.VERBOSE,
)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip()))


def is_value(cell: str) -> bool:
    """Tell whether a cell looks like a number or a time, which a column's name rarely does."""
    return bool(_NUMBER.fullmatch(cell.strip())) or is_date(cell)


def as_texts(cells: Sequence[object]) -> list[str]:
    """Return a row's cells as text, whatever their types."""
    return ["" if cell is None else str(cell) for cell in cells]


def trimmed(cells: Sequence[str]) -> list[str]:
    """Return the cells without spaces around them, and without the empty ones at the end."""
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept
