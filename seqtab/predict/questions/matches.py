"""Finds the events that match a question's condition, and looks them up by user and period."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from seqtab.data.encode.arrays import Rows
from seqtab.data.npy import save_array
from seqtab.data.prepare.conditions import columns_in, matching_rows
from seqtab.data.ragged import Ints, row_indices_of, search_sorted_runs, spans
from seqtab.data.scans import read
from seqtab.schemas.project.questions import Selection, UserQuestion
from seqtab.schemas.tables import Source

# A basket stands for the matching events that one user has at one time.
_BASKET = np.dtype([("time", np.int64), ("events", np.int64), ("amount", np.float64)])


def selections_of(questions: Mapping[str, UserQuestion]) -> dict[Selection, str]:
    """Return each selection that the questions need, with a project-file key that defines it."""
    keys = {Selection(): "events"}
    for name, question in questions.items():
        keys.setdefault(question.own, f"questions.{name}.where")
        keys.setdefault(question.qualifying, f"questions.{name}.among.where")
    return keys


@dataclass(frozen=True)
class MatchingEvents:
    """Each user's matching events, in the order of time."""

    users: pl.DataFrame  # `id`, and the `start` and `end` of that user's baskets
    baskets: np.ndarray

    @classmethod
    def find(cls, events: pl.DataFrame, source: Source, selection: Selection, key: str) -> Self:
        """Search a part of an ingested log. An empty amount counts as 0."""
        where, of, table = selection
        alias = next((c.alias for c in columns_in(source, table)[2:] if c.name == of), None)
        amounts = events.select("id", "time", amount=pl.col(alias) if alias else pl.lit(0.0))
        if selection.partial:
            amounts = amounts[matching_rows(events.to_arrow(), source, where, key, table)]
        basket = amounts.select(pl.struct("id", "time").rle_id()).to_series().to_numpy()
        firsts = amounts[np.flatnonzero(np.diff(basket.astype(np.int64), prepend=-1))]
        baskets = np.empty(len(firsts), _BASKET)
        baskets["time"], baskets["events"] = firsts["time"], np.bincount(basket)
        baskets["amount"] = np.bincount(basket, amounts["amount"].fill_null(0))
        counts = firsts.group_by("id", maintain_order=True).len()
        return cls(_with_bounds(counts), baskets)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        users = _with_bounds(pl.concat([part.counts() for part in parts]))
        return cls(users, np.concatenate([part.baskets for part in parts]))

    def counts(self) -> pl.DataFrame:
        return self.users.select("id", len=pl.col("end") - pl.col("start"))

    @classmethod
    def open(cls, stem: Path) -> Self:
        return cls(read(stem.with_suffix(".parquet")), np.load(stem.with_suffix(".npy"), "r"))

    def of_users(self, ids: pl.DataFrame) -> Self:
        """Number the users as the rows of `ids` do. Some may have no match."""
        users = ids.select("id").join(self.users, "id", "left", maintain_order="left")
        return type(self)(users.fill_null(0), self.baskets)

    def between(self, users: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
        """Return where each user's baskets from a time in `starts` to one in `ends` lie."""
        first, last = (self.users[name].to_numpy()[users] for name in ("start", "end"))
        high = search_sorted_runs(self.baskets["time"], first, last, ends)
        return search_sorted_runs(self.baskets["time"], first, high, starts), high

    def any_before(self, rows: Rows, length: int) -> np.ndarray:
        """Tell which rows have a match within `length` microseconds before their moment."""
        low, high = self.between(rows.users, rows.moments - length, rows.moments)
        return low < high

    def total_after(self, rows: Rows, length: int, field: str) -> np.ndarray:
        """Add up the `events` or the `amount` within `length` microseconds from each moment."""
        low, high = self.between(rows.users, rows.moments, rows.moments + length)
        values = self.baskets[field][spans(low, high - low)]
        return np.bincount(row_indices_of(high - low), values, len(low)).astype(np.float64)


def save_matches(parts: Iterable[MatchingEvents], stem: Path) -> None:
    """Join the matches of a log's shards on disk, so that they need not fit in memory."""
    counts, files = [], list[Path]()
    for part in parts:
        counts.append(part.counts())
        files.append(stem.with_suffix(f".{len(files)}.npy"))
        np.save(files[-1], part.baskets)

    def taken() -> Iterator[np.ndarray]:
        for file in files:
            yield np.load(file)
            file.unlink()

    users = pl.concat(counts)
    save_array(stem.with_suffix(".npy"), taken(), (int(users["len"].sum()),))
    _with_bounds(users).write_parquet(stem.with_suffix(".parquet"))


def _with_bounds(counts: pl.DataFrame) -> pl.DataFrame:
    length = pl.col("len").cast(pl.Int64)
    return counts.select("id", start=length.cum_sum() - length, end=length.cum_sum())
