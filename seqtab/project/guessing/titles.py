"""Names the tables that are given to `seqtab init`, after their files."""

import re
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from seqtab.schemas.project.events import check_table_name
from seqtab.schemas.project.locations import table_in


def title_of(location: Path, table: str | None = None) -> str:
    """Return a name such as `visits` for visits.csv.gz, visits/ or visits/*.parquet."""
    table = table or table_in(location)
    parts = [table.rpartition(".")[2]] if table else reversed(location.parts)
    stems = (re.match(r"\w[\w -]*", part) for part in parts)
    return next((stem[0].strip(" -_") for stem in stems if stem), "") or "table"


def titles_of(more: Sequence[Path]) -> list[str]:
    """Return a name for each further table that differs from the others and from seqtab's own."""
    titles: list[str] = []
    for stem in map(title_of, more):
        numbered = (f"{stem}_{number}" for number in count(2))
        titles.append(
            next(t for t in chain([stem], numbered) if t not in titles and _is_allowed(t))
        )
    return titles


def _is_allowed(title: str) -> bool:
    try:
        check_table_name(title)
    except ValueError:
        return False
    return True
