"""Answers the body of a request with a model. It knows nothing about HTTP.

Rows are read as those of a JSON Lines file are: nested keys are flattened, and the library types
each cell by the kind of its column.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import pyarrow as pa

from seqtab.data.read.formats.headers import matching
from seqtab.data.read.formats.nesting import NestingError, flattened
from seqtab.data.read.staging import cell_text
from seqtab.data.read.times import MICROSECONDS, unit_of
from seqtab.errors import InputError, bad_input, excerpt
from seqtab.inference.events import EventModel
from seqtab.schemas.features import Kind
from seqtab.schemas.project.sources import datetime_at, names_in
from seqtab.service.bodies import AS_OF_CURE, AnswerBody, Record, RequestBody

MOST_USERS = 10_000  # in one request. An answer is far larger than the id that asks for it
Columns = Mapping[str, Kind | None]  # a table's columns. Ids, keys and times have no kind
_EXAMPLES: dict[Kind | None, object] = {"numeric": 1.5, "datetime": "2020-01-31", "vector": None}


class TooManyUsersError(InputError):
    """The request names more users than one answer may have."""


def answer(model: EventModel, content: bytes, scores: bool) -> AnswerBody:
    """Return the rows of `model.score` or of `model.embed`, with their warnings."""
    body, columns = RequestBody.parse(content), model._columns
    more = body.more or {}
    known = [name for name in columns if name not in ("events", "users")]
    if unknown := [name for name in more if name not in known]:
        cure = f"Its further tables are {', '.join(known)}" if known else "Leave `more` out"
        raise bad_input("more", f"the model has no table {excerpt(unknown[0])}", cure)
    if lacking := [name for name in known if name not in more]:
        cure = "Send its rows in `more`, or an empty list if these users have no such events"
        raise bad_input("more", f"the model was trained with the table {lacking[0]!r}", cure)
    if body.users and "users" not in columns:
        raise bad_input("users", "the model was trained without attributes", "Leave them out")
    if not (body.events or body.users or any(more.values())):
        raise bad_input("events", "there are no rows", "Send a user's events or attributes")

    given = {"events": body.events, **more} | ({"users": body.users} if body.users else {})
    frames = {name: _frame(name, rows, columns[name]) for name, rows in given.items()}
    _check_users(frames, len(names_in(model._saved.inputs.user)))
    events, users = frames.pop("events"), frames.pop("users", None)
    table, warnings = model._answer(scores, events, users, _moment(body.as_of), more=frames)
    return AnswerBody(rows=table.to_dicts(), warnings=warnings)


def _frame(table: str, rows: list[Record], columns: Columns) -> pa.Table:
    """Return the columns that the model reads. It warns of a feature that no row has."""
    records = [_flat(row, table, number) for number, row in enumerate(rows, 1)]
    header = list({key: None for record in records for key in record})
    arrays = {}
    for name, kind in columns.items():
        titles = [header[i] for i in matching(name, header, list(columns))]
        if len(titles) > 1:
            problem = f"it is spelled both {excerpt(titles[0])} and {excerpt(titles[1])}"
            raise bad_input(table, problem, "Use one spelling", column=name)
        title = titles[0] if titles else name
        # Flattening has removed a key whose value is an object, which must not pass for missing.
        cells = [flat.get(title, row.get(title)) for flat, row in zip(records, rows, strict=True)]
        for number, cell in enumerate(cells, 1):
            if isinstance(cell, dict) or (isinstance(cell, list) and kind != "vector"):
                cure = "Send a list of numbers" if kind == "vector" else "Send one text or number"
                problem = f"found the nested value {excerpt(cell)}"
                raise bad_input(table, problem, cure, column=name, row=f"row {number}")
        if titles or not rows:
            arrays[name] = _array(cells, kind)
        elif kind is None:
            problem = "this key is missing"
            raise bad_input(table, problem, "Add it to every row", column=name, row="row 1")
    return pa.table(arrays)


def _flat(row: Record, table: str, number: int) -> Record:
    try:
        return flattened(row)
    except NestingError as error:
        place = {"column": error.column, "row": f"row {number}"}
        raise bad_input(table, str(error), error.cure, **place) from None


def _array(cells: list[object], kind: Kind | None) -> pa.Array:
    """Keep the type of a column of numbers, and make every other column text."""
    if {type(cell) for cell in cells if cell is not None} in ({int}, {float}, {int, float}):
        with suppress(pa.ArrowInvalid, OverflowError):  # unless an integer is too long for that
            return pa.array(cells)
    return pa.array([cell_text(cell, kind == "numeric") for cell in cells], pa.string())


def _check_users(frames: Mapping[str, pa.Table], id_columns: int) -> None:
    """Refuse too many users. Each frame's first columns are their ids."""
    ids = set[tuple[object, ...]]()
    for frame in frames.values():
        ids.update(zip(*(c.to_pylist() for c in frame.columns[:id_columns]), strict=True))
    if len(ids) > MOST_USERS:
        raise TooManyUsersError(
            f"The request has {len(ids):,} users, and the limit is {MOST_USERS:,}. Split it up, "
            "or use `seqtab embed`."
        )


def _moment(as_of: str | float | None) -> str | datetime | None:
    if as_of is None or isinstance(as_of, str):
        return as_of
    if not (unit := unit_of(as_of)):
        raise bad_input("as_of", f"{as_of:.15g} is no time between 1973 and 2103", AS_OF_CURE)
    return datetime_at(round(as_of * MICROSECONDS[unit]))


def example_request(model: EventModel) -> Record:
    """Return a request that the model can answer, with its own columns and made-up values."""
    tables = {
        table: [{name: _EXAMPLES.get(kind, "a") for name, kind in columns.items()}]
        for table, columns in model._columns.items()
    }
    for name, table in model._saved.inputs.event_tables.items():
        times = {table.time: "2024-03-01", table.clock: "14:30:00"} if table.clock else {}
        tables[name][0] |= times or {table.time: "2024-03-01T14:30:00Z"}
    request: Record = {name: tables.pop(name) for name in ("events", "users") if name in tables}
    return request | ({"more": tables} if tables else {}) | {"as_of": "2024-03-03"}
