"""Finds the header among a file's first rows, and a column in the header."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from seqtab.errors import bad_input, excerpt

SEARCHED_ROWS = 100


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """Return the name without case or separators, so that `User ID` equals `user_id`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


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
    if not found:
        close = difflib.get_close_matches(name, [title[:200] for title in header], 1)
        cure = f"Did you mean {close[0]!r}? Correct" if close else "Add the column, or correct"
        problem = f"not among the columns ({listed(header)})"
        raise bad_input(file, problem, f"{cure} `{key}`", column=name)
    return found[0]


def count_wanted(cells: Sequence[str], names: Sequence[str]) -> int:
    """Count how many of the names are among the cells."""
    return len(set(map(folded, names)) & {folded(cell[:1000]) for cell in cells}) if names else 0


def find_header(rows: Sequence[Sequence[str]], names: Sequence[str]) -> int | None:
    """Return the first row with most of `names`, or else the first that is as wide as the table."""
    counts = [count_wanted(row, names) for row in rows]
    if any(counts):
        return counts.index(max(counts))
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


def trimmed(cells: Sequence[str]) -> list[str]:
    """Return the cells without spaces around them, and without the empty ones at the end."""
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def listed(names: Sequence[str]) -> str:
    """Quote the first 20 names for a message."""
    return ", ".join(map(excerpt, names[:20])) + (", ..." if len(names) > 20 else "")
