"""Stores user ids twice: as text, by which they are matched, and in their type, for outputs."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data import sql
from seqtab.data.tables import clock_of, info_of, within_lookback

IDS = "ids.parquet"
_BATCH_SIZE = 65_536


def define_users(db: sql.Database, events: Path, users: Path | None) -> None:
    """Define `active`, the users with events within `lookback`, and `everyone`.

    `everyone` are those who get an embedding: they are active, or have attributes.
    """
    recent = within_lookback(sql.table(events), clock_of(events))
    db.execute(f"CREATE TABLE active AS SELECT DISTINCT id FROM {recent}")
    if users:
        db.execute(f"CREATE TABLE everyone AS FROM active UNION SELECT id FROM {sql.table(users)}")
    else:
        db.execute("CREATE VIEW everyone AS FROM active")


def write_ids(events: Path, users: Path | None, out: Path, memory: int) -> None:
    """Write the ids, with the first of the tables' id types that changes none, or else as text."""
    types = [type_ for table in (events, users) if table for type_ in info_of(table).id_types]
    with sql.database(out, memory=memory) as db:
        define_users(db, events, users)
        changed = "everyone WHERE TRY_CAST(id AS {})::VARCHAR IS DISTINCT FROM id"
        fitting = (type_ for type_ in types if not sql.count(db, changed.format(type_)))
        query = f"SELECT id, id::{next(fitting, 'VARCHAR')} AS original FROM everyone ORDER BY id"
        sql.write_parquet(db, query, out / IDS)


def write_text_ids(ids: list[str], out: Path) -> None:
    pq.write_table(pa.table({"id": ids, "original": ids}), out / IDS)


def count_ids(arrays: Path) -> int:
    return pq.ParquetFile(arrays / IDS).metadata.num_rows


def text_ids(arrays: Path) -> pl.LazyFrame:
    """Return the ids as text, in the order of the arrays."""
    return pl.scan_parquet(arrays / IDS, glob=False, hive_partitioning=False).select("id")


def id_batches(arrays: Path) -> Iterator[pa.Array]:
    """Yield the ids in the type that the input had, in the order of the arrays."""
    for batch in pq.ParquetFile(arrays / IDS).iter_batches(_BATCH_SIZE, columns=["original"]):
        yield batch["original"]


def original_ids(arrays: Path) -> pa.Array:
    return pa.concat_arrays(list(id_batches(arrays)))
