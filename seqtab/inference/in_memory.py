"""Turns a few rows of frames into a model's arrays, without writing any file.

For one user, the ingest and encode stages take a hundred times as long as the model does. This path
gives the same bytes, but only for plain frames. Where `require` fails, as when the data has a
mistake, it raises `NotPlainError`, and the caller runs those stages instead.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seqtab.data.encode.arrays import Arrays, EncodedTable
from seqtab.data.encode.coding import encoded_table
from seqtab.data.encode.factoring import factored
from seqtab.data.encode.fitting import restore
from seqtab.data.encode.shards import with_gaps
from seqtab.data.model_folder import SavedModel
from seqtab.data.prepare.conditions import matching_rows
from seqtab.data.prepare.coverage import FEWEST_USERS
from seqtab.data.prepare.duplicates import duplicates_warning
from seqtab.data.prepare.period import Calendar
from seqtab.data.prepare.sources import columns_of
from seqtab.data.prepare.warnings import (
    PLACEHOLDER_IDS,
    SUMS,
    future_dates_warning,
    strays_warning,
    zero_warning,
)
from seqtab.data.ragged import offsets_of
from seqtab.data.read.small_frames import Row, require
from seqtab.errors import bad_input
from seqtab.inference.joining import JoinedFrames, lookups_of
from seqtab.schemas.features import DAY, GAP, Clock, Features
from seqtab.schemas.tables import Column, Source

MAX_ROWS = 5000
_NO_EVENTS = "There are no events, so the users are described by their attributes alone."
_TYPES: dict[str, Any] = {
    "id": pl.String,
    "text": pl.String,
    "number": pl.Float64,
    "vector": pl.List(pl.Float32),
}


class EncodedFrames(NamedTuple):
    arrays: Arrays
    events: pl.DataFrame  # as ingest would write them
    text_ids: pl.DataFrame
    ids: pa.Array  # in their own type
    absent: dict[str, list[str]]  # the features that `events` and `users` lack
    notes: list[str]


class InMemoryEncoder:
    """Encodes small frames with the vocabularies and scalers of a saved model."""

    def __init__(self, saved: SavedModel) -> None:
        self.described, inputs = saved.description, saved.description.inputs
        self.features: Features = {**inputs.event_features, GAP: "numeric"}
        self.events = restore(self.features, saved, "events")
        self.static = restore(inputs.static_features, saved, "static")
        self.lookups = lookups_of(saved)

    def encode(self, frames: dict[str, pa.Table], sources: dict[str, Source]) -> EncodedFrames:
        """Return the frames as the model's arrays, with all else that its outputs need."""
        log, static = sources["events"], self.described.inputs.static_features
        window = log.window
        assert window
        as_of = window.end
        require(all(len(frame) <= MAX_ROWS for frame in frames.values()))
        joined = JoinedFrames(frames, sources, self.lookups)
        rows = joined.rows
        require(rows["users"] if "users" in rows else rows["events"])

        # An event is (id, time, *features). Ingest sorts by them all, with missing values last.
        events = sorted(rows["events"], key=lambda row: [(cell is None, cell) for cell in row])
        kept = [row for row in events if as_of is None or row[1] < as_of]
        require(len(kept) == len(events) or (kept and not window.inherited))
        times = [row[1] for row in kept] or [_last_moment(as_of)]
        period = Calendar.of(np.array(times, np.int64)).period(timezone=window.timezone)
        clock = period.clock(window)
        histories = {id_: list(history) for id_, history in groupby(kept, lambda row: row[0])}

        attributes = {row[0]: row for row in rows.get("users", ())}
        require(len(attributes) == len(rows.get("users", ())))  # no user is listed twice
        require(not (attributes and kept) or not attributes.keys().isdisjoint(histories))
        require(not _are_doubtful(histories.keys() | attributes.keys()))
        require(len(log.tables) < 2 or len(histories) < FEWEST_USERS)  # else tables are compared
        active = histories.keys() - _lapsed(histories, clock)
        require(active or not events)

        ids = sorted(active | attributes.keys())
        event_table = _frame([row for id_ in ids for row in histories.get(id_, ())], log.columns)
        user_rows = [attributes.get(id_, (id_, *[None] * len(static))) for id_ in ids]
        user_table = _frame(user_rows, [log.columns[0], *columns_of(static, "users.features")])
        arrays = Arrays(
            self.described.layout,
            clock,
            offsets_of(np.array([len(histories.get(id_, ())) for id_ in ids])),
            event_table["time"].to_numpy(),
            self._encoded_events(event_table),
            encoded_table(factored(user_table, static), self.static),
        )

        occurrences = Counter((row[1] // DAY, len(list(equal))) for row, equal in groupby(kept))
        notes = [*joined.notes, duplicates_warning(occurrences), strays_warning(period, len(kept))]
        counts = {id_: len(history) for id_, history in histories.items()}
        notes.append(zero_warning(counts.pop("0", 0), list(counts.values())))
        notes.append(None if events else _NO_EVENTS)
        for name, source in sources.items():
            notes += _future_dates(kept if name == "events" else rows[name], source, as_of)
        return EncodedFrames(
            arrays,
            event_table,
            user_table.select("id"),
            joined.original_ids(ids),
            {"events": [], "users": list(static)} | joined.absent,
            list(dict.fromkeys(filter(None, notes))),
        )

    def without(self, encoded: EncodedFrames, source: Source, where: str) -> Arrays:
        """Return the same users' arrays without the events that the bot score must not read."""
        arrays, events = encoded.arrays, encoded.events
        kept = np.ones(len(events), bool)
        kept[matching_rows(events.to_arrow(), source, where, "bots.humans.where")] = False
        return replace(
            arrays,
            offsets=offsets_of(kept.astype(np.int64))[arrays.offsets],
            times=arrays.times[kept],
            events=self._encoded_events(events.filter(kept)),
        )

    def _encoded_events(self, events: pl.DataFrame) -> EncodedTable:
        timed = with_gaps(events, self.described.inputs.event_features)
        return encoded_table(factored(timed, self.features), self.events)


def _last_moment(as_of: int | None) -> int:
    """Return the moment before `as_of`, at which a log without events is taken to end."""
    if as_of is None:
        problem = "there are no rows, so nothing tells the moment at which to describe the users"
        raise bad_input("events", problem, "Give `as_of`")
    return as_of - 1


def _are_doubtful(ids: set[str]) -> bool:
    """Tell whether some id may call for a warning that it is not one real user's."""
    return any(id_.lower() in (*PLACEHOLDER_IDS, *SUMS) or f"{id_}.0" in ids for id_ in ids)


def _future_dates(rows: list[Row], source: Source, as_of: int | None) -> Iterator[str]:
    for i, column in enumerate(source.columns):
        if column.form != "datetime" or as_of is None:
            continue
        if count := sum(row[i] is not None and row[i] >= as_of for row in rows):
            yield future_dates_warning(column.name, count)


def _lapsed(histories: dict[str, list[Row]], clock: Clock) -> set[str]:
    """Return the users whose last event lies more than `lookback` before `as_of`."""
    if not clock.lookback or clock.as_of is None:
        return set()
    return {id_ for id_, events in histories.items() if events[-1][1] < clock.oldest(clock.as_of)}


def _frame(rows: list[Row], columns: list[Column]) -> pl.DataFrame:
    return pl.DataFrame(
        [
            pl.Series(column.alias, [row[i] for row in rows], _TYPES.get(column.form, pl.Int64))
            for i, column in enumerate(columns)
        ]
    )
