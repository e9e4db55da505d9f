"""Names the tables that are given to `seqtab init`, after their files."""

import re
from collections.abc import Sequence
from pathlib import Path

from seqtab.errors import bad_input
from seqtab.schemas.project.events import check_table_name


def title_of(location: Path, table: str | None = None) -> str:
    """Return a name such as `visits` for visits.csv.gz, visits/ or visits/*.parquet."""
    parts = [table] if table else reversed(location.parts)
    stems = (re.match(r"\w[\w -]*", part) for part in parts)
    return next((stem[0].strip(" -_") for stem in stems if stem), "") or "table"


def titles_of(first: Path, more: Sequence[Path]) -> list[str]:
    """Return a name for each further table. Refuse files that seem to be parts of one table."""
    titles: list[str] = []
    patterns = {_as_glob(first): first}
    for location in more:
        if (other := patterns.get(pattern := _as_glob(location))) is not None:
            if other == location:
                raise bad_input(location, "it is given twice", "Give each table once")
            problem = f"it seems to be a part of the same table as {other.name!r}"
            cure = f"Give their folder, or a glob in quotes, as in '{pattern}'"
            raise bad_input(location, problem, cure)
        patterns[pattern] = location
        title = stem = title_of(location)
        for number in range(2, len(more) + 3):
            title = title if title not in titles and _is_allowed(title) else f"{stem}_{number}"
        titles.append(title)
    return titles


def _as_glob(location: Path) -> Path:
    return location.parent / re.sub(r"\d([\d_-]*\d)?", "*", location.name)


def _is_allowed(title: str) -> bool:
    try:
        check_table_name(title)
    except ValueError:
        return False
    return True
