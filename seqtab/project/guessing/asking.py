"""A guess comes with its reason. Where the evidence is weak, a question takes its place."""

from collections.abc import Sequence
from typing import NamedTuple

from seqtab.data.read.formats.delimited import Delimited
from seqtab.data.read.formats.headers import is_numbered, listed
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.project.guessing.columns import SurveyedColumn, SurveyedTable

_MOST_CANDIDATES = 5


class ColumnGuess(NamedTuple):
    column: SurveyedColumn
    why: str = ""  # empty if the user named it, or if it goes without saying


class UnclearError(InputError):
    """A question to the user, with the settings that would give its likeliest answer."""

    def __init__(self, error: InputError | str, example: dict[str, str] | None = None) -> None:
        super().__init__(str(error))
        self.example = example or {}


def which(
    table: SurveyedTable, role: str, candidates: Sequence[SurveyedColumn], doubt: str = ""
) -> InputError:
    """Ask which column has a role. `doubt` is a clause that says why none was chosen."""
    header, key = [column.name for column in table.columns], f"{table.section}.{role}"
    problem = f"it is not clear which column is the {role}"
    if is_numbered(header):
        doubt = "the file has no header"
        if isinstance(table.raw, Delimited):
            doubt += f" (its cells are separated by {table.raw.delimiter!r})"
    problem += f", because {doubt}" if doubt else ""
    if not candidates:
        return bad_input(table.location, f"{problem} ({listed(header)})", f"Set `{key}`")
    shown = [described(column) for column in candidates[:_MOST_CANDIDATES]]
    problem += f". It may be {' or '.join(filter(None, [', '.join(shown[:-1]), shown[-1]]))}"
    error = bad_input(table.location, problem, f"Set `{key}`")
    return UnclearError(error, {key: candidates[0].name})


def described(column: SurveyedColumn) -> str:
    """Name a column with what a reader needs to recognise it."""
    count, example = column.values.distinct, excerpt(column.values.texts[0], 30)
    values = f"{count:,} values such as {example}" if count > 1 else f"always {example}"
    empty = column.table.rows - column.values.present
    gaps = f", empty in {empty:,} of {column.table.rows:,} rows" if empty else ""
    return f"{excerpt(column.name)} ({values}{gaps})"
