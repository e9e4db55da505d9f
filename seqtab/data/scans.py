"""Reads ingested tables with Polars."""

from pathlib import Path

import polars as pl

from seqtab.data.tables import shards_of


def scan(table: Path) -> pl.LazyFrame:
    return pl.scan_parquet(shards_of(table), glob=False, hive_partitioning=False)


def read(file: Path, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(file, columns=columns, glob=False, hive_partitioning=False)


def between(table: Path, ids: pl.DataFrame) -> pl.LazyFrame:
    """Scan the rows from the first of the sorted `ids` to the last, skipping other row groups."""
    first, last = pl.lit(ids["id"].first()), pl.lit(ids["id"].last())
    return scan(table).filter(pl.col("id").is_between(first, last))


def aligned(ids: pl.DataFrame, table: Path) -> pl.DataFrame:
    """Return the table's row for each of the sorted `ids`. `present` says if it has one.

    If `ids` has the column `time`, that must match too.
    """
    key = [name for name in ("id", "time") if name in ids]
    rows = between(table, ids).filter(pl.col("id").is_in(ids["id"].implode()))
    found = rows.with_columns(present=True).collect(engine="streaming")
    joined = ids.select(key).join(found, key, "left", maintain_order="left")
    return joined.with_columns(pl.col("present").is_not_null())
