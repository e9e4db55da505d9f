"""Locates the files of an ingested table: its Parquet shards, and table.json to describe them."""

from collections.abc import Sized
from pathlib import Path
from typing import NamedTuple

from seqtab.schemas.features import Clock
from seqtab.schemas.tables import TableInfo

# The key of a Parquet file's metadata that marks generated data, so that reports can say so.
SIMULATED = "seqtab.simulated"
LOOKUPS = "lookup-*.parquet"  # typed copies of the lookups, beside the events and in a model folder


class Tables(NamedTuple):
    """The folder of each ingested table."""

    events: Path
    users: Path | None = None
    labels: Path | None = None
    outcomes: Path | None = None
    compare: Path | None = None
    humans: Path | None = None
    known_bots: Path | None = None
    at: Path | None = None  # the rows to embed, if they are not everyone at `as_of`


def info_of(table: Path) -> TableInfo:
    return TableInfo.read(table / "table.json")


def clock_of(events: Path) -> Clock:
    clock = info_of(events).clock
    assert clock
    return clock


def within_lookback(events: str, clock: Clock) -> str:
    """Return SQL for the events within `lookback` of `as_of`, or else of their user's last one."""
    if not clock.lookback:
        return events
    if clock.as_of is not None:
        return f"(FROM {events} WHERE time >= {clock.oldest(clock.as_of)})"
    return f"(FROM {events} QUALIFY time - max(time) OVER (PARTITION BY id) >= {clock.oldest(1)})"


def shard_path(table: Path, shard: int) -> Path:
    return table / f"shard-{shard:05}.parquet"


def lookup_file(folder: Path, number: int) -> Path:
    return folder / LOOKUPS.replace("*", str(number))


def shards_of(table: Path) -> list[Path]:
    """Return the shards in the order of their ids. All of a user's rows are in one shard."""
    return sorted(table.glob("shard-*.parquet"))


def aliases(columns: Sized) -> list[str]:
    """Return the names that feature columns have in an ingested table: f0, f1 and so on."""
    return [f"f{index}" for index in range(len(columns))]
