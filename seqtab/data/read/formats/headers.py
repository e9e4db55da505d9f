"""Finds a column in a table's header."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import bad_input, excerpt

_IGNORED = re.compile(r"[\s_-]+|:(token|float)(_seq)?$")  # RecBole puts a type after each name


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
    return bool(header) and list(header) == numbered_names(len(header))


def numbered_names(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


def listed(names: Sequence[str]) -> str:
    """Quote the first 20 names for a message."""
    return ", ".join(map(excerpt, names[:20])) + (", ..." if len(names) > 20 else "")
