"""Ingested tables as Polars queries."""

from pathlib import Path

import polars as pl

from seqtab.data.tables import shards_of


def scan(table: Path) -> pl.LazyFrame:
    return pl.scan_parquet(shards_of(table), glob=False, hive_partitioning=False)


def read(file: Path, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(file, columns=columns, glob=False, hive_partitioning=False)


def between(table: Path, ids: pl.DataFrame) -> pl.LazyFrame:
    """The rows from the first of the sorted `ids` to the last. Others are hardly read."""
    return scan(table).filter(
        pl.col("id").is_between(pl.lit(ids["id"].first()), pl.lit(ids["id"].last()))
    )


def aligned(ids: pl.DataFrame, table: Path) -> pl.DataFrame:
    """A table of one row a user, in the order of the sorted `ids`. `present` says who has a row."""
    rows = between(table, ids).filter(pl.col("id").is_in(ids["id"].implode()))
    found = rows.with_columns(present=True).collect(engine="streaming")
    joined = ids.select("id").join(found, "id", "left", maintain_order="left")
    return joined.with_columns(pl.col("present").is_not_null())
