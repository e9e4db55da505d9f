"""User ids: matched as text, handed back in the type they had."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seqtab.data import sql
from seqtab.data.scans import read
from seqtab.data.tables import info_of

_FILE = "ids.parquet"


def write_ids(ids: pl.DataFrame, events: Path, users: Path | None, out: Path) -> None:
    """Ids get the events' type, or another table's, if every id survives it. Else they are text."""
    types = [type_ for table in (events, users) if table for type_ in info_of(table).id_types]
    with sql.database(out) as db:
        db.register("ids", ids.to_arrow())
        changed = "SELECT count(*) FROM ids WHERE TRY_CAST(id AS {})::VARCHAR IS DISTINCT FROM id"
        fitting = (type_ for type_ in types if not sql.one_row(db, changed.format(type_))[0])
        query = f"SELECT id, id::{next(fitting, 'VARCHAR')} AS original FROM ids ORDER BY id"
        sql.write_parquet(db, query, out / _FILE)


def write_text_ids(ids: list[str], out: Path) -> None:
    pq.write_table(pa.table({"id": ids, "original": ids}), out / _FILE)


def text_ids(arrays: Path) -> pl.DataFrame:
    return read(arrays / _FILE, ["id"])


def original_ids(arrays: Path) -> pa.Array:
    return pq.ParquetFile(arrays / _FILE).read(["original"])["original"].combine_chunks()
