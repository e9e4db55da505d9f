"""A table's rows in pieces that fit in memory. Any node can read a piece."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from seqtab.data.ids import text_ids
from seqtab.data.ragged import Ints
from seqtab.data.scans import aligned, between, read
from seqtab.data.tables import aliases
from seqtab.schemas.features import Features

_DAY = 86_400e6
_EMPTY: dict[str, Any] = {
    "numeric": pl.Float64,
    "datetime": pl.Int64,
    "vector": pl.List(pl.Float32),
}


@dataclass(frozen=True)
class EventPiece:
    file: Path
    features: Features
    as_of: int | None

    def read(self) -> pl.DataFrame:
        return with_gaps(read(self.file), self.features, self.as_of)


@dataclass(frozen=True)
class UserPiece:
    """A row for each of a run of users, whether or not the users' table has one."""

    arrays: Path
    start: int
    count: int
    events: Path
    users: Path | None
    features: Features
    as_of: int | None

    def read(self) -> pl.DataFrame:
        """Where it is needed, `time` is that of the first event."""
        ids, kinds = self._ids(), zip(aliases(self.features), self.features.values(), strict=True)
        nothing = {alias: pl.lit(None, _EMPTY.get(kind, pl.String)) for alias, kind in kinds}
        rows = aligned(ids, self.users) if self.users else ids.with_columns(**nothing)
        if "datetime" in self.features.values():
            rows = rows.with_columns(self._of_events(pl.col("time").min()))
        return rows.with_columns(ages(self.features, self.as_of))

    def lengths(self) -> Ints:
        return self._of_events(pl.len()).fill_null(0).to_numpy().astype(np.int64)

    def _of_events(self, figure: pl.Expr) -> pl.Series:
        """Null for a user who has none."""
        ids = self._ids()
        found = between(self.events, ids).group_by("id").agg(figure).collect(engine="streaming")
        return ids.join(found, "id", "left", maintain_order="left").to_series(1)

    def _ids(self) -> pl.DataFrame:
        return text_ids(self.arrays).slice(self.start, self.count).collect()


Piece = EventPiece | UserPiece


def with_gaps(events: pl.DataFrame, features: Features, as_of: int | None) -> pl.DataFrame:
    """Of sorted events. The gap takes the next free alias, and datetimes become ages."""
    same_user = pl.col("id") == pl.col("id").shift()
    gap = pl.when(same_user).then(pl.col("time").diff() / 1e6).alias(f"f{len(features)}")
    return events.with_columns(gap, *ages(features, as_of))


def ages(features: Features, as_of: int | None) -> list[pl.Expr]:
    """In days. Without `as_of`, at the row's `time`: a later moment would tell what follows it."""
    now = pl.col("time") if as_of is None else pl.lit(as_of)
    dated = (
        a for a, k in zip(aliases(features), features.values(), strict=True) if k == "datetime"
    )
    return [((now - pl.col(alias)) / _DAY).alias(alias) for alias in dated]
