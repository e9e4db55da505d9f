"""Types the values of a small frame in memory, by the rules that type those of a file.

Texts and ids go through the SQL of `values`. Finite numbers, timestamps and vectors need no rule,
only a cast, and sending them through DuckDB too would make embedding one user a third slower. A
frame that holds anything else has to be read as a file.
"""

import json
import math
import os
import re
import threading
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.values import LONGEST_VECTOR, MAY_CHANGE, user_in, value_of
from seqtab.schemas.tables import Form, Source

Row = tuple[Any, ...]
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_MOST_REMEMBERED = 10_000


class NotPlainError(Exception):
    """The frame has to be read as a file, which can parse its values or explain a bad one."""


def require(condition: object) -> None:
    """Raise `NotPlainError` unless the condition holds."""
    if not condition:
        raise NotPlainError


def typed_rows(frame: pa.Table, source: Source, timezone: str) -> list[Row]:
    """Return the rows of the source's columns, with the values that a file would give."""
    names = frame.column_names
    require(not source.clock and not source.reading.nulls)
    require(all(names.count(column.name) == 1 for column in source.columns))
    columns = [_typed(frame[column.name], column.form, timezone) for column in source.columns]
    require(None not in columns[0])
    return list(zip(*columns, strict=True))


def _typed(column: pa.ChunkedArray, form: Form, timezone: str) -> list[Any]:
    """Return the column as texts, floats, lists of floats or microseconds."""
    type_, types = column.type, pa.types
    if form in ("time", "datetime"):
        require(types.is_timestamp(type_) or types.is_date32(type_))
        require(timezone == "UTC" or getattr(type_, "tz", None))
        require(form == "datetime" or not column.null_count)
        try:
            return column.cast(pa.timestamp("us")).cast(pa.int64()).to_pylist()
        except pa.ArrowInvalid:  # nanoseconds would be lost
            raise NotPlainError from None
    if form == "number":
        require(types.is_integer(type_) or types.is_floating(type_) or types.is_boolean(type_))
        cells = column.to_pylist()
        require(math.inf not in cells and -math.inf not in cells)
        return [None if cell is None or math.isnan(cell) else float(cell) for cell in cells]
    if form == "vector":
        require(types.is_nested(type_) and types.is_floating(getattr(type_, "value_type", type_)))
        cells = column.to_pylist()
        vectors = [cell for cell in cells if cell is not None]
        require(len(set(map(len, vectors))) == 1 and 0 < len(vectors[0]) <= LONGEST_VECTOR)
        require((np.abs(np.array(vectors, float)) < 1e30).all())
        return cells
    type_ = type_.value_type if types.is_dictionary(type_) else type_
    require(type_ in TEXT_TYPES or types.is_integer(type_) or types.is_boolean(type_))
    texts = [None if cell is None else str(cell) for cell in column.to_pylist()]
    unsure = {text for text in texts if text is not None and re.search(MAY_CHANGE[form], text)}
    typed = _text_rules(os.getpid()).apply(form, unsure) if unsure else {}
    return [typed.get(text, text) for text in texts]


class _TextRules:
    """The SQL for texts and for ids as prepared statements, with their answers remembered."""

    def __init__(self) -> None:
        # With one thread DuckDB starts none of its own, so the process can still be forked.
        self.db = duckdb.connect(config=sql.OFFLINE | {"threads": 1})
        self.answers: dict[Form, dict[str, str | None]] = {"id": {}, "text": {}}
        self.lock = threading.Lock()
        # A statement that read a table or an Arrow object would be planned anew each time.
        texts = """(SELECT unnest(from_json($1::VARCHAR, '["VARCHAR"]')) AS raw)"""
        for form in self.answers:
            value = value_of("raw", "VARCHAR", form, [], None)
            value = user_in(value, []) if form == "id" else value
            self.db.execute(f"PREPARE typed_{form} AS SELECT raw, {value} FROM {texts}")

    def apply(self, form: Form, texts: set[str]) -> dict[str | None, str | None]:
        """Return what each text becomes. An id that stands for no user becomes None."""
        with self.lock:
            known = self.answers[form]
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            if new := [text for text in texts if text not in known]:
                statement = f"EXECUTE typed_{form}({sql.text(json.dumps(new))})"
                known.update(self.db.execute(statement).fetchall())
            return {text: known[text] for text in texts}


@cache
def _text_rules(process: int) -> _TextRules:
    """Keep one for each process: a forked child must not use its parent's connection or lock."""
    return _TextRules()
