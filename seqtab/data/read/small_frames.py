"""Types the values of a small frame in memory, by the rules that type those of a file.

A value goes through the SQL of `values` unless it needs only a cast, as finite numbers and most
texts do. Sending those through DuckDB too would make embedding one user a third slower. A frame
has to be read as a file if it has a bad value, or one whose meaning depends on the others, such as
01/03/24 or 1,200.
"""

import json
import math
import os
import re
import threading
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from seqtab.data import sql
from seqtab.data.read.formats.headers import matching
from seqtab.data.read.numbers import unless_null
from seqtab.data.read.times import MICROSECONDS, day_digits, unit_of
from seqtab.data.read.values import LONGEST_VECTOR, MAY_CHANGE, user_in, value_of
from seqtab.schemas.tables import Form, Source

Row = tuple[Any, ...]
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
# DuckDB's names for the types of cells. Integers and booleans follow the rules for their text.
_SQL_TYPES = {pa.float64(): "DOUBLE", pa.float32(): "FLOAT", pa.date32(): "DATE"}
_COUNT = re.compile(r"[0-9]{9,19}(\.[0-9]{1,12})?")  # a time as a count since 1970
_MOST_REMEMBERED = 10_000


class NotPlainError(Exception):
    """The frame has to be read as a file, which can parse its values or explain a bad one."""


def require(condition: object) -> None:
    """Raise `NotPlainError` unless the condition holds."""
    if not condition:
        raise NotPlainError


def typed_columns(frame: pa.Table, source: Source) -> dict[str, list[Any]]:
    """Return the source's columns by their aliases, with the values that a file would give."""
    rules = _rules(os.getpid(), source.timezone, tuple(source.reading.nulls))
    columns: dict[str, list[Any]] = {}
    for name, alias, form, _ in source.columns:
        if name in source.features and not matching(name, frame.column_names):
            # A file would find `device.category` inside the column `device`.
            require("." not in name or not any(map(pa.types.is_nested, frame.schema.types)))
            columns[alias] = [None] * len(frame)
            continue
        cells = _column(frame, name)
        if form == "time" and source.clock:
            cells = _with_clock(cells, _column(frame, source.clock))
        columns[alias] = _typed(cells, form, rules)
        require(form not in ("id", "time") or None not in columns[alias])
    return columns


def _column(frame: pa.Table, name: str) -> pa.ChunkedArray:
    require(frame.column_names.count(name) == 1)
    column = frame[name]
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _with_clock(days: pa.ChunkedArray, clocks: pa.ChunkedArray) -> pa.ChunkedArray:
    """Join dates and times of day into texts. What is not ISO 8601 then is not plain."""
    both = zip(days.to_pylist(), clocks.to_pylist(), strict=True)
    texts = [f"{str(day).removesuffix(' 00:00:00')} {clock}" for day, clock in both]
    return pa.chunked_array([texts], pa.string())


def _typed(column: pa.ChunkedArray, form: Form, rules: "_Rules") -> list[Any]:
    """Return the column as texts, floats, lists of floats or microseconds."""
    if column.null_count == len(column):
        return [None] * len(column)
    if form in ("time", "datetime"):
        return _times(column, form, rules)
    if form == "number":
        return _numbers(column, rules)
    if form == "vector":
        return _vectors(column, rules)
    texts, type_ = _texts(column)
    require(type_ == "VARCHAR" or (form == "text" and type_ != "DATE"))
    if rules.nulls or type_ != "VARCHAR":
        return rules.apply(form, type_, texts)
    unsure = [text for text in set(texts) if text is not None and re.search(MAY_CHANGE[form], text)]
    typed = dict(zip(unsure, rules.apply(form, type_, unsure), strict=True))
    return [typed.get(text, text) for text in texts]


def _texts(column: pa.ChunkedArray) -> tuple[list[Any], str]:
    """Return the cells as texts, and the type in DuckDB that these stand for."""
    type_ = column.type
    as_text = type_ in TEXT_TYPES or pa.types.is_integer(type_) or pa.types.is_boolean(type_)
    require(as_text or type_ in _SQL_TYPES)
    texts = [None if cell is None else str(cell) for cell in column.to_pylist()]
    return texts, _SQL_TYPES.get(type_, "VARCHAR")


def _times(column: pa.ChunkedArray, form: Form, rules: "_Rules") -> list[Any]:
    if pa.types.is_timestamp(column.type) or pa.types.is_date32(column.type):
        try:
            times = column.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:  # nanoseconds would be lost
            raise NotPlainError from None
        if rules.timezone == "UTC" or getattr(column.type, "tz", None):
            return times.cast(pa.int64()).to_pylist()
        return rules.apply(form, "TIMESTAMP", times.cast(pa.string()).to_pylist())
    texts, type_ = _texts(column)
    present = {text for text in texts if text is not None}
    if all(map(_COUNT.fullmatch, present)):
        require(type_ != "FLOAT" and present.isdisjoint(rules.nulls))
        require(not day_digits(present))  # as in 202403010315
        moments = _since_1970(present)
        return [moments.get(text) for text in texts]
    return rules.apply(form, "VARCHAR", texts)


def _since_1970(counts: set[str]) -> dict[str, int]:
    """Return the microseconds of each count, if all are plausible times in one unit."""
    units = {unit_of(float(count)) for count in counts}
    unit = units.pop()
    if units or unit is None:
        raise NotPlainError
    if unit == "ns":
        require(all(map(str.isdigit, counts)))
        return {count: int(count) // 1000 for count in counts}
    factor = int(MICROSECONDS[unit])
    return {n: int((Decimal(n) * factor).to_integral_value(ROUND_HALF_UP)) for n in counts}


def _numbers(column: pa.ChunkedArray, rules: "_Rules") -> list[Any]:
    if rules.nulls or column.type in TEXT_TYPES:
        texts, type_ = _texts(column)
        cells = rules.apply("number", type_, texts)
    else:
        types, type_ = pa.types, column.type
        require(types.is_integer(type_) or types.is_floating(type_) or types.is_boolean(type_))
        cells = column.to_pylist()
    require(math.inf not in cells and -math.inf not in cells)
    return [None if cell is None or math.isnan(cell) else float(cell) for cell in cells]


def _vectors(column: pa.ChunkedArray, rules: "_Rules") -> list[Any]:
    type_, cells = column.type, column.to_pylist()
    if type_ in TEXT_TYPES:
        cells = rules.apply("vector", "VARCHAR", cells)
    else:
        require(pa.types.is_floating(getattr(type_, "value_type", pa.null())))
    if vectors := [cell for cell in cells if cell is not None]:
        require(len(set(map(len, vectors))) == 1 and 0 < len(vectors[0]) <= LONGEST_VECTOR)
        require((np.abs(np.array(vectors, float)) < 1e30).all())
    return cells


class _Rules:
    """The SQL of `values` as prepared statements. It remembers the answers for ids and texts."""

    def __init__(self, timezone: str, nulls: tuple[str, ...]) -> None:
        self.timezone, self.nulls = timezone, nulls
        # With one thread DuckDB starts none of its own, so the process can still be forked.
        self.db = duckdb.connect(config=sql.OFFLINE | {"threads": 1})
        self.db.execute(f"SET TimeZone = {sql.text(timezone)}")
        self.answers: dict[str, dict[str, Any]] = {}  # for each statement
        self.lock = threading.Lock()

    def apply(self, form: Form, type_: str, texts: list[str | None]) -> list[Any]:
        """Return what each cell becomes. It is given as the text of a value of the SQL `type_`."""
        with self.lock:
            statement = f"{form}_from_{type_}"
            if statement not in self.answers:
                self._prepare(statement, form, type_)
            known = self.answers[statement] if form in ("id", "text") else {}
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            if new := [text for text in set(texts) if text is not None and text not in known]:
                known.update(self._execute(statement, new))
            return [None if text is None else known[text] for text in texts]

    def _prepare(self, statement: str, form: Form, type_: str) -> None:
        value = value_of("raw", type_, form, self.nulls, None)
        value = user_in(value, self.nulls) if form == "id" else value
        may_lack = "true" if form == "text" else f"{unless_null('given', self.nulls)} ISNULL"
        # A statement that read a table or an Arrow object would be planned anew each time.
        texts = """(SELECT unnest(from_json($1::VARCHAR, '["VARCHAR"]')) AS given)"""
        cells = f"(SELECT given, TRY_CAST(given AS {type_}) AS raw FROM {texts})"
        self.db.execute(f"PREPARE {statement} AS SELECT given, {value}, {may_lack} FROM {cells}")
        self.answers[statement] = {}

    def _execute(self, statement: str, texts: list[str]) -> Iterable[tuple[str, Any]]:
        rows = self.db.execute(f"EXECUTE {statement}({sql.text(json.dumps(texts))})").fetchall()
        require(all(value is not None or may_lack for _, value, may_lack in rows))
        return ((text, value) for text, value, _ in rows)


@cache
def _rules(process: int, timezone: str, nulls: tuple[str, ...]) -> _Rules:
    """Keep some for each process: a forked child must not use its parent's connection or lock."""
    return _Rules(timezone, nulls)
