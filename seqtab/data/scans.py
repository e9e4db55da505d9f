"""Ingested tables as Polars queries."""

from pathlib import Path

import polars as pl

from seqtab.data.tables import shards_of


def scan(table: Path) -> pl.LazyFrame:
    return pl.scan_parquet(shards_of(table), glob=False, hive_partitioning=False)


def read(file: Path, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(file, columns=columns, glob=False, hive_partitioning=False)


def all_ids(events: Path, users: Path | None) -> pl.DataFrame:
    """Everyone who gets an embedding, in the order of the arrays: has events or a static row."""
    tables = [scan(table).select("id").unique() for table in (events, users) if table]
    return pl.concat(tables).unique().sort("id").collect(engine="streaming")


def aligned(ids: pl.DataFrame, table: Path) -> pl.DataFrame:
    """A table of one row a user, in the order of `ids`. `present` says who has a row."""
    rows = scan(table).with_columns(present=True)
    joined = ids.lazy().select("id").join(rows, "id", "left", maintain_order="left")
    return joined.with_columns(pl.col("present").is_not_null()).collect()
