"""Turns a few rows of typed frames into a model's arrays, without writing any file.

Through files and DuckDB, one user would cost a hundred times as much as the model. Frames that
need more, such as an error message, raise `NotPlainError` and then go that way.
"""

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
from seqtab.data.read.small_frames import TEXT_TYPES, Row, require, typed_rows
from seqtab.schemas.features import GAP, Features
from seqtab.schemas.tables import Column, Source

MOST_ROWS = 5000
_TYPES: dict[str, Any] = {
    "id": pl.String,
    "text": pl.String,
    "number": pl.Float64,
    "vector": pl.List(pl.Float32),
}


class Quick:
    """Encodes small frames with what a saved model has fitted."""

    def __init__(self, saved: SavedModel) -> None:
        self.described, inputs = saved.description, saved.description.inputs
        self.features: Features = {**inputs.event_features, GAP: "numeric"}
        self.events = restore(self.features, saved, "events")
        self.static = restore(inputs.static_features, saved, "static")

    def arrays(
        self, frames: dict[str, pa.Table], sources: dict[str, Source]
    ) -> tuple[Arrays, pa.Array, list[str]]:
        """Return the frames as the model's arrays, the users' ids, and the warnings about them."""
        log, static = sources["events"], self.described.inputs.static_features
        window = log.window
        assert window
        as_of = window.end
        clock = None if window.own_clocks else as_of
        require(bool(static) == ("users" in frames))
        require(all(0 < len(frame) <= MOST_ROWS for frame in frames.values()))
        require(clock is not None or "datetime" not in static.values())
        rows = {name: typed_rows(frames[name], s, window.timezone) for name, s in sources.items()}
        id_type = _id_type([frames[name][s.columns[0].name].type for name, s in sources.items()])

        # Ingest sorts events by every column, with missing values last.
        events = sorted(rows["events"], key=lambda row: [(cell is None, cell) for cell in row])
        require(not window.inherited or as_of is None or all(row[1] < as_of for row in events))
        histories = dict(_histories(events, as_of, clock, window.length))
        attributes = {row[0]: row for row in rows.get("users", ())}
        require(histories and len(attributes) == len(rows.get("users", ())))
        require(not attributes or not attributes.keys().isdisjoint(histories))
        ids = sorted(histories.keys() | attributes.keys())
        require(not any(map(_is_doubtful, ids)))

        kept = [row for history in histories.values() for row in history]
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
        return arrays, pa.array(ids).cast(id_type), list(dict.fromkeys(filter(None, notes)))


def _id_type(types: list[pa.DataType]) -> pa.DataType:
    """Return the type of the ids, if all tables have them as text or as one type of integer."""
    if all(type_ in TEXT_TYPES for type_ in types):
        return pa.string()
    require(len(set(types)) == 1 and pa.types.is_integer(types[0]))
    return types[0]


def _is_doubtful(id_: str) -> bool:
    """Tell whether the id may call for a warning that it is not one real user's."""
    return id_.lower() in PLACEHOLDER_IDS or id_.lower() in SUMS or id_.endswith(".0")


def _future_dates(rows: list[Row], source: Source, as_of: int | None) -> Iterator[str]:
    for i, column in enumerate(source.columns):
        if column.form != "datetime" or as_of is None:
            continue
        if count := sum(row[i] is not None and row[i] >= as_of for row in rows):
            yield future_dates_warning(column.name, count)


def _histories(
    events: list[Row], as_of: int | None, clock: int | None, lookback: int | None
) -> Iterator[tuple[str, list[Row]]]:
    """Yield each user's id with those of its sorted events that `as_of` and `lookback` keep."""
    for id_, rows in groupby(events, lambda row: row[0]):
        history = [row for row in rows if as_of is None or row[1] < as_of]
        if history and lookback:
            start = (history[-1][1] if clock is None else clock) - lookback
            history = [row for row in history if row[1] >= start]
        if history:
            yield id_, history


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
