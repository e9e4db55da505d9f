"""A few rows that need no parsing, straight to arrays.

Through files and DuckDB, one user would cost a hundred times the model. Whatever that way would
tidy or refuse is left to it.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.data.encode.arrays import Arrays, Bags, EncodedTable
from seqtab.data.encode.coding import coded, reserved_bags
from seqtab.data.encode.factoring import factored
from seqtab.data.encode.fitting import Fitted, restore
from seqtab.data.encode.pieces import ages, with_gaps
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.duplicates import duplicates_warning
from seqtab.data.prepare.period import DAY, Calendar
from seqtab.data.prepare.warnings import PLACEHOLDER_IDS, SUMS, future_dates_warning, strays_warning
from seqtab.data.ragged import offsets_of
from seqtab.data.read.formats.raw import SPACES
from seqtab.data.read.values import LONGEST_VECTOR, NO_USER, RESPELLED
from seqtab.schemas.features import GAP, Features
from seqtab.schemas.tables import Column, Source

MOST_ROWS = 5000
_DOUBTFUL_IDS = {*NO_USER, *PLACEHOLDER_IDS, *SUMS}
_PER_UNIT = {"s": 10**6, "ms": 1000, "us": 1, "ns": 1}
_TYPES: dict[str, Any] = {
    "id": pl.String,
    "text": pl.String,
    "number": pl.Float64,
    "vector": pl.List(pl.Float32),
}
Row = tuple[Any, ...]


class NotPlainError(Exception):
    """The frames have to go the usual way."""


class Quick:
    def __init__(self, saved: SavedModel) -> None:
        self.described, inputs = saved.description, saved.description.inputs
        self.features: Features = {**inputs.event_features, GAP: "numeric"}
        self.events = restore(self.features, saved, "events")
        self.static = restore(inputs.static_features, saved, "static")

    def arrays(
        self, frames: dict[str, pa.Table], sources: dict[str, Source]
    ) -> tuple[Arrays, pa.Array, list[str]]:
        """The frames as a model's arrays, with the users' ids and the warnings about them."""
        log, window, static = (
            sources["events"],
            sources["events"].window,
            self.described.inputs.static_features,
        )
        assert window
        as_of = window.end
        clock = None if window.own_clocks else as_of
        _require(not log.clock and bool(static) == ("users" in frames))
        _require(clock is not None or "datetime" not in static.values())
        rows = {
            name: _rows(frames[name], source, window.timezone) for name, source in sources.items()
        }
        id_types = {frames[name][source.columns[0].name].type for name, source in sources.items()}
        _require(len(id_types) == 1 or not any(map(pa.types.is_integer, id_types)))

        # As DuckDB orders them: by every column, with missing values last.
        events = sorted(rows["events"], key=lambda row: [(cell is None, cell) for cell in row])
        _require(not window.inherited or as_of is None or all(row[1] < as_of for row in events))
        histories = dict(_within(events, as_of, clock, window.length))
        attributes = {row[0]: row for row in rows.get("users", ())}
        _require(bool(histories) and len(attributes) == len(rows.get("users", ())))
        _require(not attributes or not attributes.keys().isdisjoint(histories))
        ids = sorted(histories.keys() | attributes.keys())
        _require(_DOUBTFUL_IDS.isdisjoint(row[0].lower() for own in rows.values() for row in own))

        kept = [row for own in histories.values() for row in own]
        of_events = with_gaps(_frame(kept, log.columns), log.features, clock)
        everyone = [attributes.get(id_, (id_, *[None] * len(static))) for id_ in ids]
        of_users = _frame(everyone, sources["users"].columns if static else log.columns[:1])
        if "datetime" in static.values():
            of_users = of_users.with_columns(ages(static, clock))
        times = np.array([row[1] for row in kept], np.int64)
        period = Calendar.of(times).period()
        arrays = Arrays(
            self.described.layout,
            period.clock(clock),
            offsets_of(np.array([len(histories.get(id_, ())) for id_ in ids])),
            times,
            _table(of_events, self.features, self.events),
            _table(of_users, static, self.static),
        )
        occurrences = Counter((row[1] // DAY, len(list(equal))) for row, equal in groupby(kept))
        notes = [duplicates_warning(occurrences), strays_warning(period, len(kept))]
        for name, source in sources.items():
            notes += _future_dates(kept if name == "events" else rows[name], source, as_of)
        return arrays, pa.array(ids).cast(id_types.pop()), list(dict.fromkeys(filter(None, notes)))


def _require(condition: bool) -> None:
    if not condition:
        raise NotPlainError


def _future_dates(rows: list[Row], source: Source, as_of: int | None) -> Iterator[str]:
    for i, column in enumerate(source.columns):
        if column.form != "datetime" or as_of is None:
            continue
        if count := sum(row[i] is not None and row[i] >= as_of for row in rows):
            yield future_dates_warning(column.name, count)


def _within(
    events: list[Row], as_of: int | None, clock: int | None, lookback: int | None
) -> Iterator[tuple[str, list[Row]]]:
    for id_, rows in groupby(events, lambda row: row[0]):
        own = [row for row in rows if as_of is None or row[1] < as_of]
        if own and lookback:
            start = (own[-1][1] if clock is None else clock) - lookback
            own = [row for row in own if row[1] >= start]
        if own:
            yield id_, own


def _rows(frame: pa.Table, source: Source, zone: str) -> list[Row]:
    names = frame.column_names
    _require(0 < len(frame) <= MOST_ROWS and not source.reading.nulls)
    _require(all(names.count(column.name) == 1 for column in source.columns))
    return list(zip(*(_cells(frame[c.name], c.form, zone) for c in source.columns), strict=True))


def _cells(column: pa.ChunkedArray, form: str, zone: str) -> list[Any]:
    type_, kinds = column.type, pa.types
    _require(form not in ("id", "time") or not column.null_count)
    if form in ("time", "datetime"):
        if kinds.is_date32(type_):
            column = column.cast(type_ := pa.timestamp("us"))
        _require(kinds.is_timestamp(type_) and (type_.tz is not None or zone == "UTC"))
        ticks = column.cast(pa.int64()).to_pylist()
        each = 1000 if type_.unit == "ns" else 1
        _require(not any(tick % each for tick in ticks if tick))
        return [tick and tick // each * _PER_UNIT[type_.unit] for tick in ticks]
    cells = column.to_pylist()
    if form == "number":
        _require(kinds.is_integer(type_) or kinds.is_floating(type_) or kinds.is_boolean(type_))
        _require(math.inf not in cells and -math.inf not in cells)
        return [None if cell is None or math.isnan(cell) else float(cell) for cell in cells]
    if form == "vector":
        _require(kinds.is_nested(type_) and kinds.is_floating(getattr(type_, "value_type", type_)))
        vectors = [cell for cell in cells if cell is not None]
        _require(len(set(map(len, vectors))) == 1 and 0 < len(vectors[0]) <= LONGEST_VECTOR)
        _require(bool((np.abs(np.array(vectors, float)) < 1e30).all()))
        return cells
    type_ = type_.value_type if kinds.is_dictionary(type_) and form == "text" else type_
    if kinds.is_integer(type_) or (kinds.is_boolean(type_) and form == "text"):
        return [None if cell is None else str(cell).lower() for cell in cells]
    _require(type_ in (pa.string(), pa.large_string(), pa.string_view()))
    _require(all(_is_tidy(cell) for cell in set(cells) - {None}))
    return cells


def _is_tidy(text: str) -> bool:
    tidy = unicodedata.normalize("NFC", text.strip(SPACES).replace("\xa0", " "))
    return text == tidy == text.strip() and text not in RESPELLED and not text.endswith(".0")


def _frame(rows: list[Row], columns: list[Column]) -> pl.DataFrame:
    both = zip(columns, zip(*rows, strict=True), strict=True)
    return pl.DataFrame(
        [pl.Series(c.alias, cells, _TYPES.get(c.form, pl.Int64)) for c, cells in both]
    )


def _table(rows: pl.DataFrame, features: Features, fitted: Fitted) -> EncodedTable:
    parts, bags, traits = coded(factored(rows, features), fitted), {}, {}
    for i, column in enumerate(fitted.layout.symbolic):
        if column.kind == "text":
            own = {
                n: np.concatenate([first, parts[f"{i}.{n}"]])
                for n, first in reserved_bags().items()
            }
            bags[i], traits[i] = Bags(own["words"], offsets_of(own["counts"])), own["traits"]
    seen, back, popularity = (parts[name] for name in ("seen", "back", "popularity"))
    return EncodedTable(parts["codes"], parts["numbers"], bags, traits, seen, back, popularity)
