"""Defines the errors that users see as a message, without a traceback."""

import re
from pathlib import Path

from seqtab.passwords import masked


class InputError(Exception):
    """Something the user gave is wrong. It is never retried, and the exit code is 2."""


class InputWarning(UserWarning):
    """The input could be used, but differs from the training files or may be misunderstood."""


class RunError(Exception):
    """The run cannot continue, for a reason that the message gives. The exit code is 1."""


class DivergedError(RunError):
    """Training reached a loss that is not finite. It would do so again, so it is not retried."""


class IncompleteError(RunError):
    """Results were written, but a comparison, a plot or an upload failed. The exit code is 3."""


class ServerError(RunError):
    """There is no Prefect server, Ray cluster, S3 service or database to talk to."""


def bad_input(
    file: Path | str,
    problem: str,
    cure: str,
    *,
    column: str | None = None,
    row: str | None = None,
) -> InputError:
    """Return an error that reads "file, column, row: problem. Cure." `row` is like "line 4"."""
    place = [re.sub(r"^(\w\w+):/(?!/)@?", r"\1://", masked(str(file)))]  # a Path drops a slash
    if column is not None:
        place.append(f"column {column!r}")
    if row is not None:
        place.append(row)
    return InputError(f"{', '.join(place)}: {problem}. {cure}.")


def excerpt(value: object, limit: int = 60) -> str:
    """Quote a user's value, and shorten it to fit in a message."""
    text = masked(str(value)[:2000])
    return repr(text if len(text) <= limit else text[:limit] + "...")
