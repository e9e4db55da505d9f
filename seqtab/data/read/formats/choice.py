"""Chooses among the tables of a database or the sheets of a workbook."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from seqtab.data.read.formats.headers import count_wanted, listed, matching
from seqtab.data.read.formats.raw import Wanted
from seqtab.errors import bad_input


def choose_table(file: Path | str, headers: Mapping[str, Sequence[str]], wanted: Wanted) -> str:
    """Return the table that the user named, or else the one with most of the wanted columns.

    In a tie, a table that is named like the project file's section wins.
    """
    names = sorted(headers)
    named = wanted.reading.table
    if not names:
        raise bad_input(file, "there is no table in it", "Export it again")
    cure = f"Set `{wanted.section}.table` to one of {listed(names)}"
    if named is not None:
        if len(found := matching(named, names)) != 1:
            raise bad_input(file, f"there is no table {named!r}", cure)
        return names[found[0]]
    counts = {name: count_wanted(headers[name], wanted.names) for name in names}
    best = [name for name in names if counts[name] == max(counts.values())]
    best = [best[index] for index in matching(wanted.section, best)] or best
    if len(best) > 1:
        raise bad_input(file, f"{len(best)} of its tables may be the one that is meant", cure)
    return best[0]
