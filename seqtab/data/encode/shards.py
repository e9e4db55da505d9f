"""Splits a table into shards that fit in memory. Any node can read a shard."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqtab.data.ids import text_ids
from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned, between, read
from seqtab.data.tables import aliases
from seqtab.schemas.features import SECOND, Clock, Features

_EMPTY: dict[str, Any] = {
    "numeric": pl.Float64,
    "datetime": pl.Int64,
    "vector": pl.List(pl.Float32),
}


@dataclass(frozen=True)
class EventShard:
    """The whole histories of some users."""

    arrays: Path
    file: Path
    features: Features
    clock: Clock

    def read(self) -> pl.DataFrame:
        events = read(self.file)
        if self.clock.lookback:  # it may leave a user without an embedding
            everyone = text_ids(self.arrays).filter(
                pl.col("id").is_in(events["id"].unique().implode())
            )
            events = events.join(everyone.collect(), "id", "semi", maintain_order="left")
        return with_gaps(events, self.features)

    def within_lookback(self, events: pl.DataFrame) -> pl.DataFrame:
        return with_gaps(events.filter(_is_recent(self.clock)), self.features)


@dataclass(frozen=True)
class UserShard:
    """The attributes of a run of users. Those whom the users' table lacks have missing ones."""

    arrays: Path
    start: int
    count: int
    events: Path
    users: Path | None
    features: Features
    clock: Clock

    def read(self) -> pl.DataFrame:
        """Where ages need it, `time` is that of the user's first event within `lookback`."""
        ids, kinds = self._ids(), zip(aliases(self.features), self.features.values(), strict=True)
        nothing = {alias: pl.lit(None, _EMPTY.get(kind, pl.String)) for alias, kind in kinds}
        rows = aligned(ids, self.users) if self.users else ids.with_columns(**nothing)
        if "datetime" in self.features.values() and self.clock.as_of is None:
            rows = rows.with_columns(self._of_events(pl.col("time").min(), _is_recent(self.clock)))
        return rows

    def lengths(self) -> Ints:
        return self._of_events(pl.len(), pl.lit(True)).fill_null(0).to_numpy().astype(np.int64)

    def _of_events(self, figure: pl.Expr, where: pl.Expr) -> pl.Series:
        """Aggregate each user's events. A user who has none gets null."""
        ids = self._ids()
        found = between(self.events, ids).filter(where).group_by("id").agg(figure)
        return ids.join(
            found.collect(engine="streaming"), "id", "left", maintain_order="left"
        ).to_series(1)

    def _ids(self) -> pl.DataFrame:
        return text_ids(self.arrays).slice(self.start, self.count).collect()


Shard = EventShard | UserShard


def with_gaps(events: pl.DataFrame, features: Features) -> pl.DataFrame:
    """Add the seconds since the user's previous event to sorted events, as one more feature."""
    same_user = pl.col("id") == pl.col("id").shift()
    gap = pl.when(same_user).then(pl.col("time").diff() / float(SECOND))
    return events.with_columns(gap.alias(f"f{len(features)}"))


def _is_recent(clock: Clock) -> pl.Expr:
    """Tell whether an event is read by its user's final row."""
    if not clock.lookback:
        return pl.lit(True)
    moment = pl.col("time").max().over("id") + 1 if clock.as_of is None else clock.as_of
    return pl.col("time") >= clock.oldest(moment)
